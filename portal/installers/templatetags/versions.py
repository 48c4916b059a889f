from django import template

from portal.installers.upgrades import is_outdated

register = template.Library()
register.filter("outdated", is_outdated)

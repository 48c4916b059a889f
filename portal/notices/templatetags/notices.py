from typing import Any

from django import template
from django.db.models import Count, Max

from portal.accounts.models import User

register = template.Library()


@register.inclusion_tag("notices/bell.html")
def bell(user: User) -> dict[str, Any]:
    return user.notices.filter(seen=False).aggregate(
        unseen=Count("pk"), newest=Max("pk", default=0)
    )

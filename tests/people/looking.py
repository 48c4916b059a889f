import html
import re

from portal.audit.models import Entry

PASSWORD = "a long walk north"
TWICE = {"new": PASSWORD, "again": PASSWORD}


def link_in(text):
    return re.search(r"https?://[^\s<]+/(?:reset|invitation)/\w+/", html.unescape(text))[0]


def secret_of(link):
    return link.split("/")[-2]


def is_signed_in(client):
    return client.get("/account/").status_code == 200


def logged(*fields, **which):
    return list(Entry.objects.filter(**which).order_by("pk").values_list(*fields))

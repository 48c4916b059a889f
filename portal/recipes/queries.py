"""Templates as the API and the pages show them."""

import msgspec
from django.db.models import Q, QuerySet

from portal.accounts.models import User
from portal.pool.models import UserGroup
from portal.refusals import Refusal
from portal.storage.models import FolderEntry
from roost.submit.source import Source
from roost.template_records import TemplateField, TemplateRow

from .models import Template

FILES_SHOWN = 200
_MAX_ID = 2**31 - 1


def visible(user: User) -> QuerySet[Template]:
    """An admin sees no more than anyone: a template holds its owner's files."""
    shared = Template.objects.filter(groups__members=user).values("pk")
    return Template.objects.filter(Q(owner=user) | Q(pk__in=shared)).select_related("owner")


def usable(user: User, number: int) -> Template:
    found = visible(user).filter(pk=number).first() if number <= _MAX_ID else None
    if found is None:
        message = f"You have no template {number}, and none of that number is shared with you."
        raise Refusal(message, code="no_such_template", status=404)
    return found


def owned(user: User, number: int) -> Template:
    found = usable(user, number)
    if found.owner_id != user.pk:
        message = f"Only {found.owner.username} may change this template."
        raise Refusal(message, code="not_yours", status=403)
    return found


def groups_open_to(user: User) -> QuerySet[UserGroup]:
    return (UserGroup.objects.all() if user.is_admin else user.user_groups.all()).order_by("name")


def fields_of(template: Template) -> list[TemplateField]:
    return msgspec.convert(template.fields, list[TemplateField])


def source_of(template: Template) -> Source:
    return msgspec.json.decode(template.source, type=Source)


def rows(user: User, after: int | None, limit: int) -> tuple[list[TemplateRow], int | None]:
    templates = visible(user).filter(pk__gt=after or 0).defer("source").order_by("pk")
    found = list(templates.prefetch_related("groups")[: limit + 1])
    last = found[limit - 1].pk if len(found) > limit else None
    return [row(user, each) for each in found[:limit]], last


def row(user: User, template: Template) -> TemplateRow:
    groups = template.groups.all() if template.owner_id == user.pk else ()
    return TemplateRow(
        id=template.pk,
        name=template.name,
        owner=template.owner.username,
        about=template.about,
        fields=fields_of(template),
        changed=template.changed,
        groups=sorted(group.name for group in groups),
    )


def detail(user: User, template: Template) -> TemplateRow:
    found = row(user, template)
    if template.owner_id == user.pk:
        files = FolderEntry.objects.filter(folder=template.folder_id, blob__isnull=False)
        found.files = list(files.order_by("id").values_list("path", flat=True)[:FILES_SHOWN])
        found.text = source_of(template).text
    return found

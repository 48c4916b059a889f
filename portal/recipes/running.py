"""Submits a filled-in template, as a batch of the person who filled it in."""

import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from portal.accounts.models import User
from portal.db import write
from portal.jobs import submission
from portal.jobs.models import Batch
from portal.refusals import Refusal
from portal.space import quotas
from portal.storage import blobs, folders
from roost.manifest import Manifest
from roost.submit.findings import DescriptionError, Mistake
from roost.template_records import TemplateField, TemplateRun

from . import filling
from .models import Template
from .queries import fields_of, source_of


def run(user: User, template: Template, asked: TemplateRun, key: str = "") -> Batch:
    """The user comes to hold the files that these jobs get, and no others."""
    fields = fields_of(template)
    _check_names(fields, asked)
    values = {
        each.name: filling.checked(each, asked.values.get(each.name, each.default or ""))
        for each in fields
        if each.kind != "file"
    }
    manifest = _manifest(user, template, fields, asked)
    try:
        source = replace(
            filling.filled(source_of(template), fields, values), seed=secrets.randbits(53)
        )
        planned, needed = filling.needs(source, manifest)
    except DescriptionError as error:
        raise submission.refusal(filling.readable(error.findings)) from None
    except Mistake as mistake:
        raise Refusal(str(mistake), code="bad_value") from None
    manifest = filling.part_of(manifest, needed)
    holder, sizes = blobs.user_holder(user.pk), {file.sha256: file.size for file in manifest.files}
    with write():
        more = sum(sizes.values()) - sum(blobs.held_sizes(holder, sizes).values())
        quotas.check_upload(holder, more, "the template's files")
        blobs.grant(holder, blobs.sizes(sizes))  # some have gone if the template just has
    name = asked.name.strip() or ("" if planned.batch_name else template.name)
    return submission.submit(user, folders.create(user, manifest), planned.source, name, key)


def _check_names(fields: Sequence[TemplateField], asked: TemplateRun) -> None:
    files = {each.name for each in fields if each.kind == "file"}
    typed = {each.name for each in fields} - files
    for name in (*(asked.values.keys() - typed), *(asked.files.keys() - files)):
        known = ", ".join(f"{each.name} ({each.kind})" for each in fields)
        hint = f"Its fields are {known}." if known else "It has no fields."
        raise Refusal(f'The template has no such field as "{name}". {hint}', code="no_such_field")


def _manifest(
    user: User, template: Template, fields: Sequence[TemplateField], asked: TemplateRun
) -> Manifest:
    manifest = folders.manifest_of(template.folder_id)
    for field in fields:
        if folder := asked.files.get(field.name):
            given = folders.manifest_of(folders.owned(user, folder).pk)
            manifest = filling.with_files(manifest, field, given.files)
        elif field.kind == "file" and not field.optional:
            raise filling.BadValue(field, "Give the files." if field.many else "Give a file.")
    return manifest

"""From a template's fields and what a person typed to a description and its files."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from portal.refusals import Refusal
from portal.storage import blobs
from roost.manifest import Entry, Manifest
from roost.submit import rewriting, shielding
from roost.submit.findings import DescriptionError, Finding, shown
from roost.submit.planning import Plan, plan
from roost.submit.review import review
from roost.submit.source import Source
from roost.submit.views import ManifestView, manifest_path
from roost.template_records import TemplateField

MAX_VALUE_LENGTH = 2000
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


class BadValue(Refusal):
    def __init__(self, field: TemplateField, problem: str) -> None:
        message = f"{field.label or field.name}: {problem}"
        super().__init__(message, code="bad_value", extra={"field": field.name})
        self.problem = problem


def checked(field: TemplateField, typed: str) -> str:
    text = typed.strip()
    if not text:
        if field.optional:
            return ""
        raise BadValue(field, "Fill this in.")
    if len(text) > MAX_VALUE_LENGTH or not re.sub(r"[^\S\r\n]", " ", text).isprintable():
        raise BadValue(field, f"It must be one line of at most {MAX_VALUE_LENGTH:,} characters.")
    if field.kind == "number":
        _check_number(field, text)
    elif field.kind == "choice":
        alike = [each for each in field.choices if each.casefold() == text.casefold()]
        if text not in alike and len(alike) != 1:
            raise BadValue(field, f"{shown(text)} is not one of {', '.join(field.choices)}.")
        return text if text in alike else alike[0]
    elif rewriting.key_of(field.name) in rewriting.REQUESTS:
        return "".join(text.split())  # as in "4 GB"
    return text


def _check_number(field: TemplateField, text: str) -> None:
    if not _NUMBER.fullmatch(text) or not math.isfinite(float(text)):
        hint = " Write it with a point and no commas, as in 1200.5." if "," in text else ""
        raise BadValue(field, f"{shown(text)} is not a number.{hint}")
    if field.minimum is not None and float(text) < field.minimum:
        raise BadValue(field, f"It must be at least {field.minimum:.15g}.")
    if field.maximum is not None and float(text) > field.maximum:
        raise BadValue(field, f"It must be at most {field.maximum:.15g}.")


def filled(source: Source, fields: Sequence[TemplateField], values: Mapping[str, str]) -> Source:
    """A choice is in the owner's words, and may be any part of a description. Text never is."""
    chosen = {each.name: values[each.name] for each in fields if each.kind == "choice"}
    typed = {each.name: values[each.name] for each in fields if each.kind in ("text", "number")}
    requests = {name: typed.pop(name) for name in list(typed) if _is_plain_request(name, typed)}
    source = rewriting.with_settings(source, chosen | requests)
    return replace(source, fields=source.fields | typed)


def _is_plain_request(name: str, typed: Mapping[str, str]) -> bool:
    """It goes into the text, which may spell the command in another way."""
    is_plain = shielding.shield(typed[name]) == typed[name]
    return is_plain and rewriting.key_of(name) in rewriting.REQUESTS


def needs(source: Source, manifest: Manifest) -> tuple[Plan, set[str]]:
    """The plan, and the paths that it uses. Raises DescriptionError."""
    view = ManifestView(manifest, blobs.read)
    planned = plan(source, view)
    reviewed = review(planned, view)
    if not reviewed.ok:
        raise DescriptionError(*reviewed.findings)
    return planned, set(map(manifest_path, reviewed.needed))


def part_of(manifest: Manifest, paths: set[str]) -> Manifest:
    files = [file for file in manifest.files if file.path in paths]
    return Manifest(files, sorted(paths - {file.path for file in files} - {""}))


def with_files(manifest: Manifest, field: TemplateField, given: Iterable[Entry]) -> Manifest:
    """In place of the field's file, or of all that its folder holds."""
    given, inside = list(given), f"{field.name}/"
    if not given or (len(given) > 1 and not field.many):
        raise BadValue(field, "Give at least one file." if field.many else "Give one file.")
    placed = [
        replace(each, path=inside + each.path if field.many else field.name) for each in given
    ]
    kept = [file for file in manifest.files if not f"{file.path}/".startswith(inside)]
    directories = [path for path in manifest.directories if not f"{path}/".startswith(inside)]
    return Manifest(kept + placed, directories)


def readable(findings: Iterable[Finding]) -> list[Finding]:
    """For someone who has not seen the description, so with no line of it."""
    return [Finding(each.level, each.code, None, each.message) for each in findings]

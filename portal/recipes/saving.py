"""Makes and changes templates. What is stored is all that sharing gives away."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

import msgspec
from django.db import IntegrityError
from django.utils import timezone
from msgspec.structs import replace

from portal.accounts.models import User
from portal.db import write
from portal.jobs import access, definitions, submission
from portal.pool.models import UserGroup
from portal.refusals import Refusal
from portal.storage import folders
from roost.submit import commands, paths, rewriting
from roost.submit.findings import DescriptionError, Finding, Mistake, shown
from roost.submit.inputs import runs_in_place
from roost.submit.planning import Plan, plan
from roost.submit.source import Answers, Source
from roost.submit.submitter import CLOCK_MACROS
from roost.submit.values import PREDEFINED
from roost.template_records import TemplateChange, TemplateField

from . import filling
from .models import Template
from .queries import fields_of, groups_open_to, source_of

MAX_COMBINATIONS = 64
_GETENV = re.compile(r"^[ \t]*getenv[ \t]*=[ \t]*(?!false\b|no\b|0\b)\S", re.I | re.M)
_MACRO_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]*")


def starting_point(user: User, batch: int) -> tuple[Source, str]:
    """The batch's newest description, with its command line's settings in its text."""
    found = access.owned_batch(user, batch)
    source, folder = definitions.to_repeat(found)
    if source.is_workflow:
        message = f"Batch {batch} is a workflow, which cannot be a template. Resubmit it instead."
        raise Refusal(message, code="not_for_workflows")
    name = paths.last_name(paths.forward(source.name))
    lines = "".join(f"{line}\n" for line in source.overrides)
    return replace(source, text=lines + source.text, name=name, overrides=[]), folder


def save(
    user: User, template: Template | None, change: TemplateChange
) -> tuple[Template, list[Finding]]:
    """A new one, unless the user's own `template` is given."""
    if change.batch:
        source, origin = starting_point(user, change.batch)
    elif template:
        source, origin = source_of(template), template.origin_id
    else:
        raise Refusal("Name the batch that the template is made from.", code="invalid")
    template = template or Template(owner=user)
    template.name = (template.name if change.name is None else change.name).strip()
    if not template.name or template.name.isdecimal():
        raise Refusal("Give the template a name that is not just a number.", code="bad_name")
    template.about = (template.about if change.about is None else change.about).strip()
    groups = None if change.groups is None else _groups(user, template, change.groups)
    findings = []
    if change.batch or change.text is not None or change.fields is not None:
        fields = fields_of(template) if change.fields is None else change.fields
        source = source if change.text is None else replace(source, text=change.text)
        findings = _compile(template, source, origin, fields)
    _store(template, groups)
    return template, findings


def delete(template: Template) -> None:
    with write():
        template.delete()


def _store(template: Template, groups: list[UserGroup] | None) -> None:
    template.changed = timezone.now()
    try:
        with write():
            for folder in sorted({template.origin_id, template.folder_id}):
                folders.pin(folder)
            template.save()
            if groups is not None:
                template.groups.set(groups)
    except IntegrityError:
        message = f'You already have a template "{template.name}". Choose another name.'
        raise Refusal(message, code="name_taken", status=409) from None


def _groups(user: User, template: Template, names: Sequence[str]) -> list[UserGroup]:
    already = template.groups.all() if template.pk else ()
    known = {group.name.casefold(): group for group in (*groups_open_to(user), *already)}
    for name in names:
        if name.casefold() not in known:
            own = ", ".join(group.name for group in known.values())
            hint = f"You can share with {own}." if own else "An admin can add you to one."
            raise Refusal(f'You are in no group "{name}". {hint}', code="no_such_group")
    return [known[name.casefold()] for name in names]


def _compile(
    template: Template, source: Source, origin: str, fields: Sequence[TemplateField]
) -> list[Finding]:
    """Tries the fields' values, and keeps only the files that those need."""
    manifest, needed = folders.manifest_of(origin), set[str]()
    try:
        source = rewriting.lifted(source, [each.name for each in fields if each.kind != "file"])
        fields = _completed(fields, source, origin)
        names = {each.name.lower() for each in fields}
        others = {name: text for name, text in source.fields.items() if name.lower() not in names}
        source, notes = _without_environment(replace(source, fields=others), fields, origin)
        for values in _trials(fields):
            planned, used = filling.needs(filling.filled(source, fields, values), manifest)
            _check_against(planned, fields)
            needed |= used
    except DescriptionError as error:
        raise submission.refusal(list(map(_for_templates, error.findings))) from None
    except Mistake as mistake:
        raise Refusal(str(mistake), code="bad_field") from None
    replaced = tuple(
        f"{each.name}/" for each in fields if each.kind == "file" and not each.optional
    )
    needed = {path for path in needed if not f"{path}/".startswith(replaced)}
    template.folder = folders.create(template.owner, filling.part_of(manifest, needed))
    template.origin_id, template.fields = origin, msgspec.to_builtins(fields)
    template.source = msgspec.json.encode(source).decode()
    return notes


def _without_environment(
    source: Source, fields: Sequence[TemplateField], origin: str
) -> tuple[Source, list[Finding]]:
    """Of what the owner's machine answered, only the names of its system and of files stay."""
    notes, known = [], source.answers
    if _GETENV.search(source.text):
        source = rewriting.with_settings(source, {"getenv": "false"})
        message = (
            "getenv is now false, since a template never holds your environment. List the"
            ' variables that the jobs need under "environment".'
        )
        notes.append(Finding("warning", "getenv", None, message))
    answers = Answers(
        macros={name: text for name, text in known.macros.items() if name not in CLOCK_MACROS},
        matches={} if any(each.kind == "file" for each in fields) else known.matches,
    )
    placed = replace(
        answers, directory=known.directory, file_system_domain=known.file_system_domain
    )
    tried = filling.filled(replace(source, answers=placed), fields, next(_trials(fields)))
    steps = plan(tried, folders.view(origin)).steps
    in_place = any(runs_in_place(step.job(1, step.first)) for step in steps)
    names_it = known.directory and (known.directory in source.text or "$Ff" in source.text)
    return replace(source, answers=placed if in_place or names_it else answers, seed=0), notes


def _for_templates(finding: Finding) -> Finding:
    if finding.code != "needs-command-line":
        return finding
    instead = finding.message.rpartition(". ")[2].partition(", or submit")[0]
    what = finding.message.partition(" on your own machine")[0]
    return replace(
        finding, message=f"{what} on your own machine, which no template holds. {instead}."
    )


def _completed(fields: Sequence[TemplateField], source: Source, origin: str) -> list[TemplateField]:
    present = {name.lower(): text for name, text in rewriting.plain_settings(source).items()}
    done: dict[str, TemplateField] = {}
    for field in fields:
        if field.kind == "file":
            field = _file_field(field, origin)
        else:
            field = _value_field(field, source, present.get(field.name.lower(), ""))
        if done.setdefault(field.name.lower(), field) is not field:
            raise Mistake("field", f"{shown(field.name)} is a field twice.")
    return [replace(each, label=each.label.strip() or each.name) for each in done.values()]


def _file_field(field: TemplateField, origin: str) -> TemplateField:
    name = field.name.replace("\\", "/").removeprefix("./").rstrip("/")
    if not name or not (kind := folders.view(origin).kind(name)):
        raise Mistake("field", f"The batch's folder has no file or folder {shown(field.name)}.")
    folders.check(name)
    return replace(field, name=name, many=kind == "directory", default="", choices=[])


def _value_field(field: TemplateField, source: Source, present: str) -> TemplateField:
    name, key = field.name, rewriting.key_of(field.name)
    if not _MACRO_NAME.fullmatch(name) or key in PREDEFINED:
        raise Mistake("field", f"{shown(name)} cannot be a field: it is no macro of your own.")
    if commands.is_command(key):
        if field.kind == "text" and key not in (*rewriting.REQUESTS, "batch_name"):
            raise Mistake(
                "field",
                f"{name} is a command, so a text field would let anything into it. Make it a"
                f' choice, or use a macro in it, as in "{name} = ... $(word)", and mark that.',
            )
    elif not rewriting.may_read(source, name):
        raise Mistake("field", f"The description does not use $({name}), so it cannot be a field.")
    choices = list(dict.fromkeys(filter(None, map(str.strip, field.choices))))
    if field.kind == "choice" and not choices:
        raise Mistake("field", f"List the choices of {name}.")
    field = replace(field, name=key if commands.is_command(key) else name, many=False)
    field = replace(field, choices=choices if field.kind == "choice" else [])
    if field.default is None:
        is_offered = field.kind != "choice" or present in choices
        field = replace(field, default=present if is_offered else choices[0])
    return replace(field, default=field.default and filling.checked(field, field.default))


def _trials(fields: Sequence[TemplateField]) -> Iterator[dict[str, str]]:
    """The defaults first; then every mix of the choices or, of too many, each choice once."""
    usual = {each.name: each.default or next(iter(each.choices), "1") for each in fields}
    yield usual
    choices = {each.name: each.choices for each in fields if each.choices}
    if prod(map(len, choices.values())) > MAX_COMBINATIONS:
        yield from (usual | {name: one} for name, some in choices.items() for one in some)
    elif choices:
        for mix in product(*choices.values()):
            yield usual | dict(zip(choices, mix, strict=True))


def _check_against(planned: Plan, fields: Sequence[TemplateField]) -> None:
    columns = {name.lower() for step in planned.steps for name in step.context.columns}
    included = {each.file.lower() for step in planned.steps for each in step.record.macros}
    for field in fields:
        if field.kind != "file" and field.name.lower() in columns:
            raise Mistake("field", f"The queue statement sets {field.name}, so it is no field.")
        if field.kind == "file" and any(
            f"{path.removeprefix('./')}/".startswith(f"{field.name.lower()}/") for path in included
        ):
            raise Mistake("field", f"{field.name} is part of the description, so it is no field.")

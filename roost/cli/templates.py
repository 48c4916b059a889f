"""template: list, show, run, save, share and rm."""

import shlex
from collections.abc import Callable
from typing import Any

import click

from roost.template_records import Kind, TemplateField, TemplateRow

from . import output
from .progress import Bar
from .shared import connect, json_option, settings
from .submitting import report, wait_option

_which = click.argument("name", metavar="TEMPLATE")


@click.group()
def template() -> None:
    """Save a batch as a form, share it, and fill it in.

    TEMPLATE is its number, its name, or OWNER/NAME.
    """


@template.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List yours, and those shared with you."""
    rows = connect().templates.all()
    if as_json:
        output.json_value(rows)
    elif not rows:
        output.say('There are no templates. "roost template save BATCH NAME" makes one.')
    else:
        output.table(
            ("ID", "NAME", "OWNER", "FIELDS", "SHARED WITH"),
            (
                (
                    *(str(row.id), row.name, row.owner),
                    ", ".join(field.name for field in row.fields),
                    ", ".join(row.groups),
                )
                for row in rows
            ),
        )


@template.command()
@_which
@json_option
def show(name: str, as_json: bool) -> None:
    """Show a template's fields."""
    _tell(connect().templates.get(name), as_json)


def _tell(row: TemplateRow, as_json: bool) -> None:
    output.findings(row.findings)
    if as_json:
        output.json_value(row)
        return
    output.say(f"Template {row.id}: {row.name}, by {row.owner}. {row.about}".strip())
    if row.fields:
        output.table(
            ("FIELD", "KIND", "DEFAULT", "CHOICES", "LABEL"),
            (
                (
                    *(each.name, "folder" if each.many else each.kind, each.default),
                    ", ".join(each.choices),
                    f"{each.label} {each.help}".strip() if each.label != each.name else each.help,
                )
                for each in row.fields
            ),
        )
    if row.text is not None:
        shared = f"Shared with {', '.join(row.groups)}" if row.groups else "Not shared"
        files = ", ".join(row.files[:10]) + ", ..." * (len(row.files) > 10)
        output.say(f"{shared}. Whoever runs it gets: {files or 'no files'}.")
    pairs = (f"{each.name}={each.default or each.kind.upper()}" for each in row.fields)
    output.say(f"Run it with:\n  {shlex.join(['roost', 'template', 'run', row.name, *pairs])}")


@template.command()
@_which
@click.argument("pairs", nargs=-1, metavar="[FIELD=VALUE]...")
@click.option("--name", "batch_name", default="", metavar="NAME", help="Name the batch.")
@wait_option
@json_option
def run(name: str, pairs: tuple[str, ...], batch_name: str, wait: bool, as_json: bool) -> None:
    """Fill in a template, and queue its jobs as yours.

    The value of a file's field is a path on this computer. A field left out has its default.
    """
    client = connect()
    with Bar() as bar:
        submitted = client.templates.run(
            name, settings(pairs), name=batch_name, progress=bar.transfer
        )
    report(client, submitted, wait, as_json)


def _mark(kind: Kind, metavar: str, help: str) -> Callable[..., Any]:
    return click.option(f"--{kind}", multiple=True, metavar=metavar, help=help)


def _field(kind: Kind, word: str) -> TemplateField:
    name, equals, value = (word, "", "") if kind == "file" else word.partition("=")
    if kind == "choice":
        return TemplateField(name=name.strip(), kind=kind, choices=value.split(","))
    return TemplateField(name=name.strip(), kind=kind, default=value if equals else None)


@template.command()
@click.argument("batch")
@click.argument("name")
@_mark("text", "MACRO[=DEFAULT]", "A field for a line of text.")
@_mark("number", "MACRO[=DEFAULT]", "A field for a number.")
@_mark("choice", "MACRO=A,B", "A field with these choices.")
@_mark("file", "PATH", "A file or folder that each run gives anew.")
@click.option("--about", default="", metavar="TEXT", help="What it is for.")
@click.option("--share", multiple=True, metavar="GROUP", help="Let this group's members run it.")
@click.option("--replace", is_flag=True, help="Update your template of that name.")
@json_option
def save(
    batch: str,
    name: str,
    about: str,
    share: tuple[str, ...],
    replace: bool,
    as_json: bool,
    **marks: tuple[str, ...],
) -> None:
    """Save one of your batches as a template.

    \b
      roost template save 7 fit --number alpha --choice model=small,large --file data.csv
    """
    kinds: tuple[Kind, ...] = ("file", "choice", "text", "number")
    client, fields = connect(), [_field(kind, word) for kind in kinds for word in marks[kind]]
    if replace:
        saved = client.templates.change(
            f"{client.whoami()}/{name}",
            batch=batch,
            about=about or None,
            fields=fields or None,
            groups=share or None,
        )
    else:
        saved = client.templates.save(batch, name, fields, about=about, groups=share)
    _tell(saved, as_json)


@template.command()
@_which
@click.argument("groups", nargs=-1, metavar="[GROUP]...")
@json_option
def share(name: str, groups: tuple[str, ...], as_json: bool) -> None:
    """Share a template with exactly these groups, or with none."""
    _tell(connect().templates.change(name, groups=groups), as_json)


@template.command()
@_which
@json_option
def rm(name: str, as_json: bool) -> None:
    """Delete a template. Batches made from it are kept."""
    connect().templates.delete(name)
    output.json_value({"changed": 1}) if as_json else output.say("Deleted the template.")

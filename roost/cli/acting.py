"""hold, release, rm, edit and rerun."""

from collections.abc import Callable
from typing import Any

import click

from roost.client import Client, RoostError

from . import output
from .shared import connect, json_option, settings

_reason = click.option("--reason", default="", metavar="TEXT", help="Shown with the jobs.")


def _selection(command: Callable[..., None]) -> Any:
    ids = click.argument("ids", nargs=-1, metavar="ID...")
    name = click.option(
        "--name", metavar="NAME", help="All your batches that were given this name."
    )
    return ids(name(json_option(command)))


def _selected(client: Client, ids: tuple[str, ...], name: str | None) -> list[str | int]:
    if not name:
        if not ids:
            raise click.UsageError('Name a batch such as "7", or a job such as "7.3".')
        return list(ids)
    batches = client.batches(all=True, owner=client.whoami(), name=name)
    if not batches:
        raise RoostError(f'You have given no batch the name "{name}".', "no_such_batch")
    return [*ids, *(each.batch for each in batches)]


def _report(changed: int, as_json: bool, verb: str, applies_to: str) -> None:
    if as_json:
        output.json_value({"changed": changed})
    elif changed:
        output.say(f"{verb} {output.counted(changed, 'job')}.")
    else:
        output.say(f"Nothing changed: none of those jobs is {applies_to}.")


@click.command()
@_reason
@_selection
def hold(ids: tuple[str, ...], name: str | None, reason: str, as_json: bool) -> None:
    """Hold batches or jobs, and stop those that run.

    A released job starts again from the beginning, or from its checkpoint.
    """
    client = connect()
    changed = client.hold(*_selected(client, ids, name), reason=reason)
    _report(changed, as_json, "Held", "idle or running")


@click.command()
@_selection
def release(ids: tuple[str, ...], name: str | None, as_json: bool) -> None:
    """Let held batches or jobs run."""
    client = connect()
    _report(client.release(*_selected(client, ids, name)), as_json, "Released", "held")


@click.command()
@_reason
@_selection
def rm(ids: tuple[str, ...], name: str | None, reason: str, as_json: bool) -> None:
    """Remove batches or jobs from the queue. Their results are kept."""
    client = connect()
    changed = client.remove(*_selected(client, ids, name), reason=reason)
    _report(changed, as_json, "Removed", "idle, running or held")


@click.command()
@click.option("--failed", is_flag=True, help="Only the jobs that failed.")
@_selection
def rerun(ids: tuple[str, ...], name: str | None, failed: bool, as_json: bool) -> None:
    """Run finished jobs again, with no new upload."""
    client = connect()
    changed = client.rerun(*_selected(client, ids, name), failed=failed)
    _report(changed, as_json, "Requeued", "failed" if failed else "finished")


@click.command()
@click.argument("id")
@click.argument("pairs", nargs=-1, required=True, metavar="NAME=VALUE...")
@json_option
def edit(id: str, pairs: tuple[str, ...], as_json: bool) -> None:
    """Change what a batch or a job asks for.

    It applies from each job's next attempt. A held job stays held until you release it.

    \b
      roost edit 7 request_memory=4GB priority=10
      roost edit 7.3 'requirements=OpSys == "LINUX"'
    """
    _report(connect().edit(id, settings(pairs)), as_json, "Edited", "waiting for an attempt")

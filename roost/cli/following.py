"""follow."""

import sys

import click

from roost.client import Client

from . import output
from .shared import connect, json_option

_BEHIND = 1


@click.command()
@click.argument("batches", nargs=-1, metavar="[BATCH]...")
@click.option("--to", metavar="DIR", help="Made if missing. By default, where it was submitted.")
@click.option("--stop", is_flag=True, help="Stop following these batches, or all. The jobs go on.")
@click.option("--wait", is_flag=True, help="Wait until all that has happened so far is written.")
@click.option("--all", "ended", is_flag=True, help="Also list what is no longer followed.")
@json_option
def follow(
    batches: tuple[str, ...], to: str | None, stop: bool, wait: bool, ended: bool, as_json: bool
) -> None:
    """Have outputs and the user log appear in the folder.

    A background process writes them as the jobs end. With no BATCH, list what it follows.
    """
    client = connect()
    if to and (stop or not batches):
        raise click.UsageError("--to goes with a batch that is to be followed.")
    if stop:
        _stop(client, batches, as_json)
        return
    added = {(row.portal, row.batch) for row in (client.following.add(b, to) for b in batches)}
    is_current = not wait or client.following.catch_up(*batches)
    rows = client.following.list(all=ended or bool(added))
    rows = [row for row in rows if not added or (row.portal, row.batch) in added]
    if as_json:
        output.json_value(rows)
    elif rows:
        several = len({row.portal for row in rows}) > 1
        output.table(
            ("BATCH", "PORTAL", "NAME", "STATE", "FOLDER", "NOTE"),
            (
                (
                    *(str(row.batch), row.portal if several else "", row.name, row.state),
                    *(row.directory, row.problem or row.remark),
                )
                for row in rows
            ),
        )
    else:
        output.say('No batch is followed. "roost submit --follow" follows a new one.')
    if not is_current:
        sys.exit(_BEHIND)


def _stop(client: Client, batches: tuple[str, ...], as_json: bool) -> None:
    stopped = client.following.stop(*batches)
    if as_json:
        output.json_value({"stopped": stopped})
    else:
        output.say(f"Stopped following {output.counted(stopped, 'batch', 'batches')}.")

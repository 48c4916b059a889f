"""config, machine, pause, drain, retire and resume."""

from typing import TYPE_CHECKING, BinaryIO

import click
from msgspec import UNSET

from roost.client import RoostError
from roost.pool_records import Layer, Standing

from . import output
from .shared import connect, json_option, settings

if TYPE_CHECKING:
    from roost.client.pool import PoolClient


@click.command()
@click.argument("pairs", nargs=-1, metavar="[NAME=VALUE]...")
@click.option("-g", "--group", metavar="NAME", help="The layer of this group of machines.")
@click.option("-m", "--machine", metavar="NAME", help="The layer of this machine.")
@click.option("--file", type=click.File("rb"), help="Replace the layer with this file, or -.")
@click.option("--edit", is_flag=True, help="Change the layer in your editor.")
@click.option("--list", "listing", is_flag=True, help="List the layers that have text.")
@json_option
def config(
    pairs: tuple[str, ...],
    group: str | None,
    machine: str | None,
    file: BinaryIO | None,
    edit: bool,
    listing: bool,
    as_json: bool,
) -> None:
    """Show or change the configuration that machines get.

    The layer is the pool's unless you name a group or a machine. A change applies at once.

    \b
      roost config MAX_JOBS=4 RESERVED_MEMORY=4GB
      roost config --group desktops POLICY=desktop
      roost config --machine node7 MAX_JOBS=        # takes the line away
    """
    if sum(map(bool, (pairs, file, edit, listing))) > 1:
        raise click.UsageError("Give only one of NAME=VALUE, --file, --edit and --list.")
    pool = connect().pool
    if listing:
        _list(pool.layers(), as_json)
        return
    if pairs:
        layer = pool.configure(settings(pairs), group=group, machine=machine)
    else:
        layer = pool.layer(group=group, machine=machine)
    if file:
        from roost.submit.lines import decode

        layer = pool.save_layer(layer, decode(file.read()))
    elif edit:
        layer = _edited(pool, layer)
    output.findings(layer.findings)
    if as_json:
        output.json_value(layer)
    elif pairs or file or edit:
        output.say(f"Saved the layer of the {layer.name}.")
    elif layer.text:
        output.say(layer.text.removesuffix("\n"))
    else:
        output.notice(f"The layer of the {layer.name} is empty.")


def _list(layers: list[Layer], as_json: bool) -> None:
    if as_json:
        output.json_value(layers)
    elif layers:
        output.table(("LAYER", "LINES"), ((each.name, each.text.count("\n")) for each in layers))
    else:
        output.say("No layer has any text.")


def _edited(pool: "PoolClient", layer: Layer) -> Layer:
    import tempfile

    text = click.edit(layer.text, extension=".conf", require_save=False) or ""
    try:
        return pool.save_layer(layer, text)
    except RoostError:
        with tempfile.NamedTemporaryFile("wb", suffix=".conf", delete=False) as kept:
            kept.write(text.encode())
        output.notice(f"What you typed is kept in {kept.name}")
        raise


@click.command()
@click.argument("name")
@click.option("--group", metavar="NAME", help='Move it into this group of machines; "" for none.')
@click.option(
    "--local-jobs/--no-local-jobs",
    default=None,
    help="Whether it is the one machine that runs local and scheduler jobs.",
)
@click.option("--readmit", is_flag=True, help="End its quarantine.")
@json_option
def machine(
    name: str, group: str | None, local_jobs: bool | None, readmit: bool, as_json: bool
) -> None:
    """Show a machine's settings, or change its group or role."""
    pool = connect().pool
    if group is None and local_jobs is None and not readmit:
        _settings(pool, name, as_json)
        return
    row = pool.change_machine(
        name,
        group=UNSET if group is None else group,
        runs_local_jobs=UNSET if local_jobs is None else local_jobs,
        readmit=readmit,
    )
    if as_json:
        output.json_value(row)
    else:
        where = f"the group {row.group}" if row.group else "no group"
        runs = "runs" if row.runs_local_jobs else "runs no"
        output.say(f"{row.name} is {row.state}, in {where}, and {runs} local jobs.")


def _settings(pool: "PoolClient", name: str, as_json: bool) -> None:
    found = pool.settings(name)
    if as_json:
        output.json_value(found)
        return
    if found.state == "refused":
        output.complain(f"{name} refused an edit, and keeps its last good values.", "warning")
    elif found.state != "applied":
        output.complain(f"{name} has not read the current configuration yet.", "warning")
    for problem in found.problems:
        output.complain(problem, "warning")
    if found.settings:
        rows = ((each.name, each.origin, each.value) for each in found.settings)
        output.table(("NAME", "FROM", "VALUE"), rows)


def _standing_command(verb: str, standing: Standing, summary: str) -> click.Command:
    @click.command(verb, help=summary)
    @click.argument("names", nargs=-1, required=True, metavar="MACHINE...")
    @json_option
    def command(names: tuple[str, ...], as_json: bool) -> None:
        pool = connect().pool
        known = [pool.machine(name).name for name in names]  # a typo then changes nothing
        rows = []
        for name in known:
            rows.append(pool.change_machine(name, standing=standing))
            if not as_json:
                output.say(f"{name} is {standing}.")
        if as_json:
            output.json_value(rows)

    return command


pause = _standing_command("pause", "paused", "Suspend machines' jobs, and start no more there.")
drain = _standing_command(
    "drain", "draining", "Let machines' jobs finish, and start no more there."
)
retire = _standing_command("retire", "retired", "Send machines' jobs elsewhere, and start no more.")
resume = _standing_command("resume", "active", "Put machines back to work.")

"""The commands that run a portal. They alone import it, and only once they run."""

import sys
from importlib.util import find_spec
from pathlib import Path

import click


def _require_portal() -> None:
    if not find_spec("portal"):
        message = "This Roost came with the agent, and holds no portal. One from pip does."
        click.echo(message, err=True)
        sys.exit(2)


@click.command()
@click.option(
    "--data",
    type=click.Path(path_type=Path, readable=False),
    metavar="DIR",
    help="Where the portal keeps everything. [default: ROOST_DATA, or the account's data folder]",
)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on. Any but a loopback address serves HTTPS.",
)
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 takes any free port.",
)
@click.option("--no-agent", is_flag=True, help="Run no jobs on this machine.")
@click.option(
    "--https/--plain-http",
    default=None,
    help="Serve HTTPS even on loopback; or plain HTTP on any address, behind a proxy.",
)
@click.option(
    "--cert",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="The site's certificate and its chain, in PEM. [default: one from the portal's own CA]",
)
@click.option(
    "--key",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Its key, unless that is in the same file.",
)
@click.option(
    "--at-boot/--not-at-boot",
    default=None,
    help="Have systemd run this portal, with these options and ROOST_* variables; or no longer.",
)
def up(
    data: Path | None,
    host: str,
    port: int,
    no_agent: bool,
    https: bool | None,
    cert: Path | None,
    key: Path | None,
    at_boot: bool | None,
) -> None:
    """Start a portal, and an agent on this machine."""
    _require_portal()
    from portal.embedded import boot
    from portal.embedded.door import Door
    from portal.embedded.up import run
    from portal.refusals import Refusal

    try:
        door = Door(host, port, https, cert, key)
        if at_boot is None:
            run(data, door, with_agent=not no_agent)
        elif at_boot:
            click.echo(boot.enable(data, door, with_agent=not no_agent))
        else:
            click.echo(boot.disable())
    except Refusal as refusal:
        click.echo(refusal.message, err=True)
        sys.exit(2)


@click.command()
@click.argument("role", type=click.Choice(["web", "dispatcher", "worker", "beat"]))
@click.option(
    "--host",
    default="127.0.0.1",
    envvar="ROOST_HOST",
    help="Where nginx and the other processes reach it. [default: ROOST_HOST, or 127.0.0.1]",
)
@click.option("--port", type=click.IntRange(0, 65535), default=8001, show_default=True)
def serve(role: str, host: str, port: int) -> None:
    """Run one process of a production portal."""
    _require_portal()
    from portal.production.serve import run
    from portal.refusals import Refusal

    try:
        run(role, host, port)
    except Refusal as refusal:
        click.echo(refusal.message, err=True)
        sys.exit(2)


@click.command(
    context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False},
    add_help_option=False,
)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="COMMAND")
def manage(arguments: tuple[str, ...]) -> None:
    """Administer the portal whose data is on this machine."""
    _require_portal()
    from portal.manage import run

    run(["roost manage", *arguments])

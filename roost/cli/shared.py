"""What the client commands have in common."""

import click

from roost.client import Client

from . import output

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")


def connect() -> Client:
    """A client that is closed when the command ends."""
    return click.get_current_context().with_resource(Client(notice=output.notice))


def settings(pairs: tuple[str, ...]) -> dict[str, str]:
    found = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (equals and name.strip()):
            raise click.UsageError(f"{pair!r} is not NAME=VALUE, as in request_memory=4GB.")
        found[name.strip()] = value.strip()
    return found

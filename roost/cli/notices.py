"""notices and webhook."""

import click

from . import output
from .shared import connect, json_option

_ID = click.IntRange(min=1)


@click.command()
@click.option(
    "-n", "--limit", default=20, type=click.IntRange(min=1), help="How many; 20 by default."
)
@json_option
def notices(limit: int, as_json: bool) -> None:
    """List the newest notices of your batches."""
    found = connect().notices.newest(limit)
    if as_json:
        output.json_value(found)
    elif found:
        rows = ((f"{each.created.astimezone():%Y-%m-%d %H:%M}", each.message) for each in found)
        output.table(("WHEN", "NOTICE"), rows)
    else:
        output.say("No notices yet. A batch gets one when it has nothing left to run.")


@click.command()
@click.option("--add", metavar="URL", help="Post your notices there, and print the signing secret.")
@click.option("--remove", type=_ID, metavar="ID", help="Remove one of your webhooks.")
@click.option("--allow", metavar="HOST", help="For admins: let webhooks go to this host.")
@click.option("--disallow", type=_ID, metavar="ID", help="For admins: no longer.")
@json_option
def webhook(
    add: str | None, remove: int | None, allow: str | None, disallow: int | None, as_json: bool
) -> None:
    """List or change your webhooks, and the hosts that they may go to."""
    client = connect().notices
    if allow:
        client.allow_host(allow)
    if disallow:
        client.disallow_host(disallow)
    if remove:
        client.remove_webhook(remove)
    added = client.add_webhook(add) if add else None
    if as_json:
        output.json_value(added or client.webhooks())
    elif added:
        output.say(
            f"Added webhook {added.id}. Its signing secret is not shown again:\n{added.secret}"
        )
    else:
        found = client.webhooks()
        if hooks := [(each.id, each.url, each.last_answer) for each in found.webhooks]:
            output.table(("ID", "WEBHOOK", "LAST ANSWER"), hooks)
        else:
            output.say('You have no webhooks. "roost webhook --add URL" adds one.')
        output.say("")
        if hosts := [(each.id, each.origin) for each in found.hosts]:
            output.table(("ID", "ALLOWED HOST"), hosts)
        else:
            output.say('No host is allowed. An admin allows one with "roost webhook --allow HOST".')

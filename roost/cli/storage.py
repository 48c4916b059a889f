"""storage, keep, delete, quota and retention."""

import sys
from typing import TYPE_CHECKING

import click

from . import output
from .shared import connect, json_option

if TYPE_CHECKING:
    from roost.client.storage import Kind
    from roost.storage_records import Storage, StoredBatch

_batches = click.argument(
    "batches", nargs=-1, required=True, type=click.IntRange(min=1), metavar="BATCH..."
)


@click.command()
@click.option(
    "-n", "--limit", default=20, type=click.IntRange(min=1), help="Batches; 20 by default."
)
@click.option("--oldest", is_flag=True, help="List the next to expire, not the largest.")
@click.option("--drop-unused", is_flag=True, help="First drop uploads that no batch uses.")
@json_option
def storage(limit: int, oldest: bool, drop_unused: bool, as_json: bool) -> None:
    """Show what you store, your quotas, and when batches expire."""
    import msgspec

    client = connect().storage
    if drop_unused:
        client.drop_unused()
    usage, batches = client.usage(), client.batches(limit, oldest)
    if as_json:
        output.json_value({**msgspec.structs.asdict(usage), "batches": batches})
        return
    _say_usage(usage)
    if batches:
        output.say("")
        rows = ((row.batch, output.size(row.bytes), _expiry(row), row.name) for row in batches)
        output.table(("BATCH", "SIZE", "EXPIRES", "NAME"), rows)


def _say_usage(usage: "Storage") -> None:
    output.say(f"You use {_of(usage.used, usage.quota)}.")
    for group in usage.groups:
        output.say(f"The group {group.name} uses {_of(group.used, group.quota)}.")
    if usage.unused:
        output.say(f"Up to {output.size(usage.unused)} is in no batch: --drop-unused frees it.")
    for file in usage.damaged:
        name = file.name or file.sha256
        output.complain(f"The portal's copy of {name} is {file.problem}.", "warning")


def _of(used: int, quota: int | None) -> str:
    return output.size(used) + ("" if quota is None else f" of {output.size(quota)}")


def _expiry(row: "StoredBatch") -> str:
    if row.expires is None:
        return "kept" if row.kept else "never"
    return f"{row.expires.astimezone():%Y-%m-%d}{' (soon)' if row.warned else ''}"


@click.command()
@_batches
@click.option("--no-longer", is_flag=True, help="Let them expire again.")
@json_option
def keep(batches: tuple[int, ...], no_longer: bool, as_json: bool) -> None:
    """Keep batches from expiring."""
    client = connect().storage
    rows = [client.keep(batch, not no_longer) for batch in batches]
    if as_json:
        output.json_value(rows)
    for row in () if as_json else rows:
        told = f"expires on {_expiry(row)}" if row.expires else "has no expiry date"
        output.say(f"Batch {row.batch} {'is kept' if row.kept else told}.")


@click.command()
@_batches
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--force", is_flag=True, help="Even if their results have not reached the share.")
@json_option
def delete(batches: tuple[int, ...], yes: bool, force: bool, as_json: bool) -> None:
    """Delete finished batches for good, with their results."""
    client = connect().storage
    rows = [client.batch(batch) for batch in dict.fromkeys(batches)]
    if not yes:
        if not sys.stdin.isatty():
            raise click.UsageError("Deleting cannot be undone. Add --yes to go ahead.")
        for row in rows:
            output.notice(f"Batch {row.batch}, {output.size(row.bytes)}: {row.name}")
        click.confirm("Delete for good, with results and logs?", abort=True, err=True)
    for row in rows:
        client.delete(row.batch, force)
        if not as_json:
            output.say(f"Deleted batch {row.batch}.")
    if as_json:
        output.json_value({"deleted": [row.batch for row in rows]})


@click.command()
@click.argument("size", required=False)
@click.option("--user", metavar="NAME", help="Set this user's quota.")
@click.option("--group", metavar="NAME", help="Set the quota of this group's members together.")
@click.option("--default", is_flag=True, help="Set that of each user who has none of their own.")
@json_option
def quota(
    size: str | None, user: str | None, group: str | None, default: bool, as_json: bool
) -> None:
    """For admins: list or set storage quotas.

    SIZE is such as 500GB, or "none" for no limit, or "default" to take a quota back.
    """
    if sum(map(bool, (user, group, default))) != bool(size):
        raise click.UsageError("To set a quota, give SIZE and one of --user, --group, --default.")
    client = connect().storage
    kind: Kind = "user" if user else "group"
    if size and default:
        client.set_default_quota(_bytes(size))
    elif size and size.lower() == "default":
        client.clear_quota(kind, user or group or "")
    elif size:
        client.set_quota(kind, user or group or "", _bytes(size))
    found = client.everyone()
    if as_json:
        output.json_value(found)
        return
    rows = [
        (label, use.name, output.size(use.used), _limit(use.quota, use.by_default))
        for label, uses in (("group", found.groups), ("user", found.users))
        for use in uses
    ]
    output.table(("KIND", "NAME", "USED", "QUOTA"), rows)


def _limit(amount: int | None, by_default: bool) -> str:
    return ("none" if amount is None else output.size(amount)) + " (default)" * by_default


def _bytes(text: str) -> int | None:
    from roost.storage_records import parse_size

    try:
        return None if text.lower() == "none" else parse_size(text)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


@click.command()
@click.argument("days", required=False, type=click.IntRange(1, 36_500))
@click.option("--off", is_flag=True, help="Let no batch expire.")
@json_option
def retention(days: int | None, off: bool, as_json: bool) -> None:
    """Show how long finished batches stay. Admins set it."""
    if days and off:
        raise click.UsageError("Give DAYS or --off, not both.")
    client = connect().storage
    if days or off:
        client.set_retention(days)
    days = client.usage().retention_days
    if as_json:
        output.json_value({"retention_days": days})
    elif days:
        after = output.counted(days, "day")
        output.say(f"A batch is deleted {after} after it has finished, unless it is kept.")
    else:
        output.say("A batch stays until somebody deletes it.")

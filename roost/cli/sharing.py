"""share, group and limit."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import click

from roost.client import RoostError
from roost.pool_records import LimitRow, ShareRow

from . import output
from .shared import connect, json_option

Row = TypeVar("Row", bound=ShareRow | LimitRow)
Command = Callable[..., None]
_NONE = "none"
_SHARE = ("WEIGHT", "CAP", "CORES", "WAITING", "CORE-HOURS")


def _number(
    name: str, kind: Callable[[str], float], summary: str, *, bound: bool = True
) -> Callable[[Command], Command]:
    """A bound may also be "none"."""

    def read(_context: click.Context, _option: click.Parameter, text: str | None) -> object:
        if text is None or (bound and text.lower() == _NONE):
            return text and _NONE
        try:
            if math.isfinite(value := kind(text)):
                return value
        except (ValueError, OverflowError):
            pass
        wanted = "a whole number" if kind is int else "a number"
        raise click.BadParameter(f"{text!r} is not {wanted}{' or none' if bound else ''}.")

    return click.option(name, metavar="N|none" if bound else "N", callback=read, help=summary)


_weight = _number("--weight", float, "The share of a busy pool; 1 by default.", bound=False)
_max_cores = _number("--max-cores", int, "The most cores in use at once.")
_delete = click.option("--delete", is_flag=True, help="Delete it.")


def _changes(name: str | None, options: dict[str, Any], delete: bool = False) -> dict[str, Any]:
    given = {key: value for key, value in options.items() if value not in (None, ())}
    if name is None and (given or delete):
        raise click.UsageError("Name the one to change.")
    if given and delete:
        raise click.UsageError("--delete goes with no other change.")
    return {key: None if value == _NONE else value for key, value in given.items()}


def _chosen(rows: Sequence[Row], name: str | None, kind: str) -> list[Row]:
    found = [row for row in rows if name is None or row.name.lower() == name.lower()]
    if name is not None and not found:
        raise RoostError(f'You can see no {kind} "{name}".', "not_found")
    return found


def _print(
    rows: Sequence[Row],
    as_json: bool,
    headings: Sequence[str],
    cells: Callable[[Row], Iterable[str | int | None]],
) -> None:
    if as_json:
        output.json_value(rows)
    elif rows:
        output.table(headings, ((row.name, *cells(row)) for row in rows))
    else:
        output.say(f"There is no {headings[0].lower()} to show.")


def _share(row: ShareRow) -> tuple[str | int | None, ...]:
    return f"{row.weight:g}", row.max_cores, row.cores, row.waiting, f"{row.usage_core_hours:,.2f}"


def _deleted(kind: str, name: str, as_json: bool) -> None:
    if as_json:
        output.json_value([])
    else:
        output.say(f"Deleted the {kind} {name}.")


@click.command()
@click.argument("user", required=False)
@_weight
@_max_cores
@click.option(
    "--local-jobs/--no-local-jobs",
    "may_run_local_jobs",
    default=None,
    help="Whether the user may run local and scheduler jobs.",
)
@json_option
def share(user: str | None, as_json: bool, **options: Any) -> None:
    """Show users' use of the pool, or change a user's share."""
    pool, changes = connect().pool, _changes(user, options)
    if user is not None and changes:
        rows = [pool.change_user(user, **changes)]
    else:
        rows = _chosen(pool.sharing().users, user, "user")
    _print(
        rows,
        as_json,
        ("USER", *_SHARE, "LOCAL JOBS", "GROUPS"),
        lambda row: (*_share(row), "yes" if row.may_run_local_jobs else "no", " ".join(row.groups)),
    )


@click.command()
@click.argument("name", required=False)
@click.option("--add", multiple=True, metavar="USER", help="Make a member. May be repeated.")
@click.option("--remove", multiple=True, metavar="USER", help="Take a member out.")
@_weight
@_max_cores
@_delete
@json_option
def group(name: str | None, delete: bool, as_json: bool, **options: Any) -> None:
    """Show, make or change groups of users.

    \b
      roost group physics --add alice --add bob --weight 2
    """
    pool, changes = connect().pool, _changes(name, options, delete)
    if name is not None and delete:
        pool.delete_group(name)
        _deleted("group", name, as_json)
        return
    if name is not None and changes:
        rows = [pool.change_group(name, **changes)]
    else:
        rows = _chosen(pool.sharing().groups, name, "group")
    headings = ("GROUP", *_SHARE, "MEMBERS")
    _print(rows, as_json, headings, lambda row: (*_share(row), " ".join(row.members)))


@click.command()
@click.argument("name", required=False)
@_number("--max-running", int, "The most in use at once, across the pool.")
@_number("--max-starts-per-second", float, "The most starts a second, across the pool.")
@_delete
@json_option
def limit(name: str | None, delete: bool, as_json: bool, **options: Any) -> None:
    """Show, make or change the limits that jobs name.

    A job comes under one by "concurrency_limits = NAME".

    \b
      roost limit database --max-running 20 --max-starts-per-second 5
    """
    pool, changes = connect().pool, _changes(name, options, delete)
    if name is not None and delete:
        pool.delete_limit(name)
        _deleted("limit", name, as_json)
        return
    if name is not None and changes:
        rows = [pool.change_limit(name, **changes)]
    else:
        rows = _chosen(pool.sharing().limits, name, "limit")
    _print(rows, as_json, ("LIMIT", "IN USE", "AT MOST", "STARTS A SECOND", "WAITING"), _limit)


def _limit(row: LimitRow) -> tuple[str | int | None, ...]:
    rate = row.max_starts_per_second
    return row.running, row.max_running, f"{rate:g}" if rate else None, row.waiting

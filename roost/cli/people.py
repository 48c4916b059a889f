"""user, invite and audit."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import click

from . import output
from .shared import connect, json_option

if TYPE_CHECKING:
    from roost.account_records import Account
    from roost.client.people import PeopleClient

_MOMENT = click.DateTime(["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M", "%Y-%m-%dT%H:%M:%S%z"])


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _when(moment: datetime | None) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}" if moment else "never"


@click.command()
@click.argument("name", required=False)
@click.option("--add", is_flag=True, help="Make the account.")
@click.option("--email", help="Its mail address.")
@click.option("--admin/--no-admin", "is_admin", default=None, help="Give or take admin rights.")
@click.option("--groups", metavar="A,B", help='All its groups; "" for none.')
@click.option("--sign-in-link", is_flag=True, help="Print a link that signs them in once.")
@click.option("--reset-link", is_flag=True, help="Print a link with which they choose a password.")
@click.option("--close", is_flag=True, help="End every way into the account.")
@click.option("--to", metavar="SUCCESSOR", help="With --close: who gets all that it owns.")
@click.option("--reopen", is_flag=True, help="Open a closed account again.")
@json_option
def user(name: str | None, to: str | None, as_json: bool, **asked: Any) -> None:
    """List, add, change or close accounts."""
    _check_user_options(name, to, asked)
    people = connect().people
    if name is None:
        return _show(people.users(), as_json)
    account = _settle(people, name, asked)
    if asked["close"]:
        return _close(people, account.username, to or "", as_json)
    if asked["sign_in_link"] or asked["reset_link"]:
        url = people.reset_link(name) if asked["reset_link"] else people.sign_in_link(name)
        return output.json_value({"url": url}) if as_json else output.say(url)
    return output.json_value(account) if as_json else _show([account], as_json)


def _check_user_options(name: str | None, to: str | None, asked: dict[str, Any]) -> None:
    valued = any(asked[option] is not None for option in ("email", "is_admin", "groups"))
    if not name and (name == "" or valued or any(asked.values())):
        raise click.UsageError("Name the account, as in: roost user ada --admin")
    if to is not None and not (to and asked["close"]):
        raise click.UsageError("--to names the successor, as in: roost user ada --close --to bob")
    if asked["sign_in_link"] and asked["reset_link"]:
        raise click.UsageError("Ask for one link at a time.")
    if asked["close"] and any(asked[each] for each in ("reopen", "sign_in_link", "reset_link")):
        raise click.UsageError("--close goes with neither --reopen nor a link.")


def _settle(people: "PeopleClient", name: str, asked: dict[str, Any]) -> "Account":
    changes = {
        "email": asked["email"],
        "is_admin": asked["is_admin"],
        "is_active": asked["reopen"] or None,
        "groups": None if asked["groups"] is None else _names(asked["groups"]),
    }
    if asked["add"]:
        people.add(name, email=changes.pop("email") or "", is_admin=bool(changes.pop("is_admin")))
    if any(value is not None for value in changes.values()):
        return people.change(name, **changes)
    return people.user(name)


def _close(people: "PeopleClient", name: str, successor: str, as_json: bool) -> None:
    left = people.close(name, successor)
    if as_json:
        output.json_value(left)
    elif successor:
        output.say(f"The account {name} is closed. What it owned now belongs to {successor}.")
    else:
        output.say(
            f"The account {name} is closed. It keeps "
            f"{output.counted(left.batches, 'batch', 'batches')} and "
            f"{output.counted(left.machines, 'machine')}; --close --to NAME hands them on."
        )


def _show(accounts: "list[Account]", as_json: bool) -> None:
    def marks(each: "Account") -> str:
        held = {"admin": each.is_admin, "directory": each.from_directory}
        return " ".join(mark for mark, on in (held | {"closed": not each.is_active}).items() if on)

    if as_json:
        return output.json_value(accounts)
    rows = (
        (each.username, marks(each), each.email, _when(each.last_login), ", ".join(each.groups))
        for each in accounts
    )
    return output.table(("USER", "STANDING", "EMAIL", "LAST SIGN-IN", "GROUPS"), rows)


@click.command()
@click.argument("email", default="")
@click.option("--name", "username", default="", help="The account's name. [default: they choose]")
@click.option("--admin", "is_admin", is_flag=True, help="The account will be an admin.")
@click.option("--groups", metavar="A,B", default="", help="The groups that it will be in.")
@click.option("--days", type=int, default=7, show_default=True, help="How long the link works.")
@click.option("--list", "listing", is_flag=True, help="List the open invitations instead.")
@click.option("--revoke", type=click.IntRange(min=1), metavar="ID", help="End one instead.")
@json_option
def invite(groups: str, listing: bool, revoke: int | None, as_json: bool, **asked: Any) -> None:
    """Invite somebody to make an account."""
    people = connect().people
    if revoke:
        people.revoke_invitation(revoke)
    if listing or revoke:
        return _show_invitations(people, as_json)
    made = people.invite(groups=_names(groups), **asked)
    if as_json:
        return output.json_value(made)
    if made.mail_error:
        output.complain(made.mail_error, "warning")
    how = f"is mailed to {made.email}" if made.mailed else "is yours to pass on"
    return output.say(
        f"Invitation {made.id} {how}. It works once, until {_when(made.expires)}:\n{made.url}"
    )


def _show_invitations(people: "PeopleClient", as_json: bool) -> None:
    found = people.invitations()
    if as_json:
        output.json_value(found)
    elif found:
        rows = (
            (i.id, i.email, i.username, "yes" * i.is_admin, _when(i.expires), ", ".join(i.groups))
            for i in found
        )
        output.table(("ID", "EMAIL", "NAME", "ADMIN", "EXPIRES", "GROUPS"), rows)
    else:
        output.say("No invitation is open.")


@click.command()
@click.argument("search", metavar="[TEXT]", default="")
@click.option("--actor", metavar="NAME", default="", help="Only what this user did.")
@click.option("--action", metavar="KIND", default="", help="Such as user, or sign_in.failed.")
@click.option("--since", type=_MOMENT, metavar="DATE", help="Such as 2026-03-14.")
@click.option("--before", type=_MOMENT, metavar="DATE")
@click.option("-n", "--limit", default=50, show_default=True, type=click.IntRange(1, 10**9))
@json_option
def audit(as_json: bool, **filters: Any) -> None:
    """Show who did what, newest first."""
    found = connect().people.audit(**filters)
    if as_json:
        output.json_value(found)
    elif found:
        rows = (
            (_when(e.at), e.actor, e.address or e.via, e.action, e.target, e.details) for e in found
        )
        output.table(("WHEN", "WHO", "FROM", "ACTION", "TARGET", "DETAILS"), rows)
    else:
        output.say("No entry matches.")

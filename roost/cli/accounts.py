"""login, logout and token."""

import os
import sys
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING

import click

from roost.client import Client, RoostError

from . import output
from .shared import connect, json_option

if TYPE_CHECKING:
    from roost.client.tokens import TokensClient


@click.command()
@click.argument("url")
@click.option(
    "--token",
    default="",
    metavar="TOKEN",
    help="An API token. Others may see it in the list of processes.",
)
@click.option(
    "--user", default="", metavar="NAME", help="Ask for this user's password, not a token."
)
@click.option(
    "--pin", default="", metavar="PIN", help="With --user: the pin of the portal's own CA."
)
@click.option("--same-token", is_flag=True, help="Keep the stored token: the portal has moved.")
@json_option
def login(url: str, token: str, user: str, pin: str, same_token: bool, as_json: bool) -> None:
    """Store a portal's address and a token for the other commands.

    It asks for an API token, which you make on your account's page of the portal. The token, or
    the password, may be piped in instead.
    """
    if bool(user) + bool(token) + same_token > 1:
        raise click.UsageError("Give only one of --token, --user and --same-token.")
    if same_token:
        from roost.login import load

        if not (stored := load()):
            raise click.UsageError("No login is stored. Leave --same-token out.")
        token = stored[1]
    password = _secret(f"Password of {user}") if user else ""
    if not user:
        token = token or os.environ.get("ROOST_TOKEN") or _secret("API token")
    with Client.login(url, token=token, user=user, password=password, pin=pin) as client:
        name = client.whoami()
    if os.environ.get("ROOST_URL", client.url).rstrip("/") not in ("", client.url):
        output.complain("ROOST_URL names another portal, and wins while it is set.", "warning")
    if as_json:
        output.json_value({"url": client.url, "user": name})
    else:
        output.say(f"Logged in to {client.url} as {name}.")


def _secret(prompt: str) -> str:
    if sys.stdin.isatty():
        return str(click.prompt(prompt, hide_input=True, err=True))
    return sys.stdin.buffer.readline(4096).decode("utf-8-sig", "replace").rstrip("\r\n")


@click.command()
@click.option("--revoke", is_flag=True, help="Also revoke the token in use.")
@json_option
def logout(revoke: bool, as_json: bool) -> None:
    """Forget the stored login.

    Without --revoke, its token stays valid. With ROOST_TOKEN set, --revoke ends that token, and
    leaves a stored login that has another.
    """
    from roost.login import load

    stored, variable = load(), os.environ.get("ROOST_TOKEN", "").strip()
    told, revoked = [], None
    if revoke and (variable or stored):
        revoked = "ROOST_TOKEN" if variable else "stored"
        with Client(*stored) if stored and not variable else Client() as client:
            which = "The token in ROOST_TOKEN" if variable else "The stored login's token"
            outcome = "is revoked" if _revoke(client) else "was not valid"
            told.append(f"{which} {outcome} at {client.url}.")
    if revoke and variable and stored and stored[1] != variable:
        forgotten = False
        told.append("The stored login has another, and stays. To end it too, unset ROOST_TOKEN.")
    else:
        forgotten = Client.logout()
        told.append("Logged out." if forgotten else "No login was stored.")
    if variable and not revoke:
        output.complain("ROOST_TOKEN is still set, and commands go on using it.", "warning")
    if as_json:
        output.json_value({"logged_out": forgotten, "revoked": revoked})
    else:
        output.say(" ".join(told))


def _revoke(client: Client) -> bool:
    try:
        client.tokens.revoke()
    except RoostError as error:
        if error.status != 401:
            raise
        return False
    return True


@click.command()
@click.option("--add", metavar="NAME", help="Make a token, and print it.")
@click.option("--scopes", metavar="A,B", help="With --add: some of read, write, account, admin.")
@click.option("--days", type=click.IntRange(1, 36500), help="With --add: how long it lasts.")
@click.option("--revoke", type=click.IntRange(1), metavar="ID", help="Revoke a token.")
@json_option
def token(
    add: str | None, scopes: str | None, days: int | None, revoke: int | None, as_json: bool
) -> None:
    """List, make or revoke your API tokens.

    A new token has the scopes and the expiry of the one in use, unless you name less.
    """
    if add is None and (scopes is not None or days):
        raise click.UsageError('Name the new token, as in: roost token --add "CI" --days 30')
    if add is not None and revoke:
        raise click.UsageError("Give --add or --revoke, not both.")
    own = connect().tokens
    if add is not None:
        named = None if scopes is None else scopes.lower().replace(",", " ").split()
        expires = datetime.now(UTC) + timedelta(days=days) if days else None
        made = own.create(add, scopes=named, expires=expires)
        output.notice(f"Token {made.id} ({', '.join(made.scopes)}) cannot be shown again.")
        return output.json_value(made) if as_json else output.say(made.token or "")
    if revoke:
        own.revoke(revoke)
        told = f"Revoked token {revoke}."
        return output.json_value({"revoked": revoke}) if as_json else output.say(told)
    return output.json_value(own.list()) if as_json else _show(own)


def _show(own: "TokensClient") -> None:
    in_use = own.current().id
    output.table(
        ("ID", "NAME", "SCOPES", "EXPIRES", "NOTE"),
        (
            (
                str(each.id),
                each.name,
                ",".join(each.scopes),
                f"{each.expires.astimezone():%Y-%m-%d %H:%M}" if each.expires else "never",
                "in use" * (each.id == in_use),
            )
            for each in own.list()
        ),
    )

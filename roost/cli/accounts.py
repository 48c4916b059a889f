"""login and logout."""

import os
import sys

import click

from roost.client import Client

from . import output
from .shared import json_option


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
@json_option
def login(url: str, token: str, user: str, pin: str, as_json: bool) -> None:
    """Store a portal's address and a token for the other commands.

    It asks for an API token, which you make on your account's page of the portal. The token, or
    the password, may be piped in instead.
    """
    if user and token:
        raise click.UsageError("Give --token or --user, not both.")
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
@json_option
def logout(as_json: bool) -> None:
    """Forget the stored login.

    Its token stays valid until you revoke it on your account's page.
    """
    forgotten = Client.logout()
    if as_json:
        output.json_value({"logged_out": forgotten})
    else:
        output.say("Logged out." if forgotten else "No login was stored.")

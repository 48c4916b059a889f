"""The `roost-agent` command."""

import argparse
import asyncio
import json
import logging
import math
import sys
import warnings
from contextlib import suppress
from dataclasses import fields
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from agent import desk
from agent.errors import AgentError
from agent.options import Options, tidy_address
from roost import __version__

_VERDICTS = {True: "ok", False: "FAILED", None: "warning"}


def portal_url(text: str) -> str:
    try:
        return tidy_address(text)
    except AgentError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def proxy_url(text: str) -> str:
    url = text.strip() if "://" in text else f"http://{text.strip()}"
    scheme, _, rest = url.partition("://")
    login, at, place = rest.rpartition("@")
    # Unquoted, DOMAIN\user would be taken for the host.
    login = ":".join(quote(unquote(each), safe="") for each in login.split(":", 1))
    try:
        parts = urlsplit(f"{scheme}://{place}")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{login}{at}{parts.netloc}"
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        "write it as http://HOST:PORT, or with USER:PASSWORD@ before HOST"
    )


def seconds(text: str) -> float:
    if not 0 <= float(text) < math.inf:
        raise argparse.ArgumentTypeError(f'"{text}" is not a number of seconds, 0 or more')
    return float(text)


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="roost-agent", description="Runs a Roost pool's jobs here.")
    top.add_argument("--version", action="version", version=f"roost-agent {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    summary = "Join the pool and run its jobs, in the foreground."
    run = commands.add_parser("run", help=summary, description=summary)
    _add_options(run, state_required=True)
    run.set_defaults(act=_run)
    summary = "Explain why this machine cannot join or run jobs. It uses up no token."
    doctor = commands.add_parser("doctor", help=summary, description=summary)
    _add_options(doctor, state_required=False)
    doctor.add_argument("--json", action="store_true", help="print the findings as JSON")
    doctor.set_defaults(act=_doctor)
    desk.add_commands(commands)
    return top


def _add_options(command: argparse.ArgumentParser, *, state_required: bool) -> None:
    add = command.add_argument
    add(
        "--portal", type=portal_url, metavar="URL", help="its address (default: the last one given)"
    )
    add(
        "--token",
        metavar="JOIN_TOKEN",
        help="enrols the machine, once (default: the variable ROOST_JOIN_TOKEN)",
    )
    add(
        "--state",
        required=state_required,
        type=Path,
        metavar="DIR",
        help="holds the machine's credential, its cache and unsent results",
    )
    add("--name", help="the machine's name in the pool (default: the host's)")
    add("--config", type=Path, metavar="FILE", help="settings, in HTCondor's syntax")
    add(
        "--proxy",
        type=proxy_url,
        metavar="URL",
        help="an HTTP proxy (default: the variables https_proxy, http_proxy and no_proxy)",
    )
    add(
        "--exit-when-idle",
        type=seconds,
        metavar="SECONDS",
        help="lend this machine: leave the pool after so long without a job",
    )


def _options(given: argparse.Namespace) -> Options:
    return Options(**{field.name: getattr(given, field.name) for field in fields(Options)})


def _run(given: argparse.Namespace) -> int:
    logging.getLogger("agent").setLevel(logging.INFO)
    if sys.platform == "linux":
        from agent.platforms.linux.command_line import blot_out

        proxys_login = (given.proxy or "").partition("://")[2].rpartition("@")[0]
        blot_out([given.token or "", proxys_login])
    from agent.startup import run_agent

    with suppress(asyncio.CancelledError, KeyboardInterrupt):  # stopped before it took any job
        asyncio.run(run_agent(_options(given)))
    return 0


def _doctor(given: argparse.Namespace) -> int:
    from agent import doctor, installation

    async def report() -> int:
        found = []
        async for name, ok, detail in doctor.examine(_options(given)):
            found.append({"check": name, "ok": ok, "detail": detail})
            if not given.json:
                shown = "".join(each if each.isprintable() else " " for each in detail)
                print(f"{_VERDICTS[ok]:8} {name:16} {shown}".rstrip(), flush=True)
        failed = [str(each["check"]) for each in found if each["ok"] is False]
        summary = f"Mend first: {failed[0]}." if failed else "Nothing keeps it from the pool."
        print(json.dumps(found) if given.json else f"\n{summary}")
        return 1 if failed else 0

    if given.state is None:
        service = installation.native()
        given.state = service.state
        given.config = given.config or (service.config if service.config.exists() else None)
    return asyncio.run(report())


def _do_without_charset_detection() -> None:
    """requests would load 2 MB of tables to guess encodings, and the portal speaks only UTF-8."""
    warnings.filterwarnings("ignore", "Unable to find acceptable character detection")
    sys.modules.setdefault("charset_normalizer", None)  # type: ignore[arg-type]


def main(arguments: list[str] | None = None) -> int:
    given = parser().parse_args(arguments)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    _do_without_charset_detection()
    try:
        return int(given.act(given))
    except (AgentError, OSError) as error:
        print(f"roost-agent: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130

"""The `roost-agent` command."""

import argparse
import asyncio
import logging
import os
import sys
import warnings
from pathlib import Path
from urllib.parse import urlsplit

from agent.errors import AgentError
from roost import __version__


def portal_url(text: str) -> str:
    try:
        parts = urlsplit(text.strip())
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}"
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f'"{text}" is not an address such as http://HOST:8000')


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="roost-agent", description="Runs a Roost pool's jobs here.")
    top.add_argument("--version", action="version", version=f"roost-agent {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    summary = "Join the pool and run its jobs, in the foreground."
    run = commands.add_parser("run", help=summary, description=summary)
    run.add_argument("--portal", required=True, type=portal_url, metavar="URL", help="its address")
    run.add_argument(
        "--token",
        metavar="JOIN_TOKEN",
        help="enrols the machine, once (default: the variable ROOST_JOIN_TOKEN)",
    )
    run.add_argument(
        "--state",
        required=True,
        type=Path,
        metavar="DIR",
        help="holds the machine's credential, its cache and unsent results",
    )
    run.add_argument("--name", help="the machine's name in the pool (default: the host's)")
    run.add_argument("--config", type=Path, metavar="FILE", help="settings, in HTCondor's syntax")
    return top


def _do_without_charset_detection() -> None:
    """requests would load 2 MB of tables to guess encodings, and the portal speaks only UTF-8."""
    warnings.filterwarnings("ignore", "Unable to find acceptable character detection")
    sys.modules.setdefault("charset_normalizer", None)  # type: ignore[arg-type]


def main(arguments: list[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    token = (options.token or os.environ.get("ROOST_JOIN_TOKEN", "")).strip() or None
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("agent").setLevel(logging.INFO)
    _do_without_charset_detection()
    from agent.startup import run_agent

    try:
        asyncio.run(run_agent(options.portal, token, options.state, options.name, options.config))
    except (AgentError, OSError) as error:
        print(f"roost-agent: {error}", file=sys.stderr)
        return 2
    except (asyncio.CancelledError, KeyboardInterrupt):
        pass  # asked to stop before it took any job
    return 0

"""The `roost` command. It is built on roost.Client, and loads what it needs only as it runs."""

import atexit
import gc
import io
import os
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

import click

import roost
from roost import follower
from roost.client import RoostError

from . import output

REFUSED = 2
INTERRUPTED = 130
READER_GONE = 141

# By section of the help: each module, and its commands. Only the one that runs is imported.
_SECTIONS = {
    "Submit": {"submitting": "submit check"},
    "Watch": {
        "looking": "q why status",
        "workflows": "nodes",
        "results": "wait tail fetch",
        "following": "follow",
    },
    "Results": {"answers": "table plot stats files gather grep"},
    "Change": {"acting": "hold release rm edit rerun"},
    "Mend and reuse": {"failures": "failures fix reproduce resubmit", "templates": "template"},
    "Machines": {"machines": "config machine pause drain retire resume"},
    "Sharing": {"overview": "overview", "sharing": "share group limit"},
    "Storage": {"storage": "storage keep delete quota retention"},
    "Notices": {"notices": "notices webhook"},
    "People": {"people": "user invite audit"},
    "Set up": {
        "accounts": "login logout token",
        "shims": "shims",
        "portal_commands": "up serve manage",
    },
}
_MODULES = {
    command: module
    for section in _SECTIONS.values()
    for module, commands in section.items()
    for command in commands.split()
}


class _Commands(UserDict[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return getattr(import_module(f"{__name__}.{self.data[name]}"), name)


class _Roost(click.Group):
    def __call__(self, *args: Any, **options: Any) -> Any:
        """As a program. Imports leave no garbage, and at the exit none needs collecting."""
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
        return super().__call__(*args, **options)

    def main(self, *args: Any, **options: Any) -> Any:
        # On Windows click would expand *, ~ and $ itself, even within quotes: "$$(OpSys)" too.
        return super().main(*args, **options, windows_expand_args=False)

    def invoke(self, ctx: click.Context) -> Any:
        """Ends every failure that a user can cause with a sentence and an exit code."""
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except RoostError as error:
            output.findings(error.findings)
            if error.code not in ("bad_description", "bad_configuration") or not error.findings:
                output.complain(str(error))
            ctx.exit(REFUSED)
        except BrokenPipeError:
            _drop_output()
            ctx.exit(READER_GONE)
        except OSError as error:
            place = f'"{error.filename}": ' if error.filename else ""
            output.complain(f"{place}{error.strerror or error}.")
            _drop_output()
            ctx.exit(REFUSED)
        except (KeyboardInterrupt, click.Abort):
            output.notice("Interrupted.")
            ctx.exit(INTERRUPTED)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            commands = [self.commands[name] for name in " ".join(section.values()).split()]
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{each.name:<9}", each.get_short_help_str(66)) for each in commands]
                )


def _drop_output() -> None:
    """Or else Python would fail on the same bytes again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@click.group(
    "roost",
    cls=_Roost,
    commands=_Commands(_MODULES),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog='A batch is named like "7", and a job like "7.3". The portal is the one in ROOST_URL '
    'and ROOST_TOKEN, or else the one of "roost login".',
)
@click.version_option(roost.__version__, message="roost %(version)s")
def main() -> None:
    """Run batches of jobs on a pool of Windows and Linux machines."""
    follower.resume()

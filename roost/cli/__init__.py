"""The `roost` command. It is built on roost.Client, and loads what it needs only as it runs."""

import io
import os
import sys
from typing import Any

import click

import roost
from roost import follower
from roost.client import RoostError

from . import (
    accounts,
    acting,
    answers,
    failures,
    following,
    looking,
    machines,
    notices,
    output,
    overview,
    people,
    results,
    sharing,
    shims,
    storage,
    submitting,
    templates,
    workflows,
)
from .portal_commands import manage, serve, up

REFUSED = 2
INTERRUPTED = 130
READER_GONE = 141

_SECTIONS: dict[str, list[click.Command]] = {
    "Submit": [submitting.submit, submitting.check],
    "Watch": [
        *(looking.q, looking.why, looking.status, workflows.nodes),
        *(results.wait, results.tail, results.fetch, following.follow),
    ],
    "Results": [
        *(answers.table, answers.plot, answers.stats),
        *(answers.files, answers.gather, answers.grep),
    ],
    "Change": [acting.hold, acting.release, acting.rm, acting.edit, acting.rerun],
    "Mend and reuse": [
        *(failures.failures, failures.fix, failures.reproduce),
        *(failures.resubmit, templates.template),
    ],
    "Machines": [
        *(machines.config, machines.machine),
        *(machines.pause, machines.drain, machines.retire, machines.resume),
    ],
    "Sharing": [overview.overview, sharing.share, sharing.group, sharing.limit],
    "Storage": [storage.storage, storage.keep, storage.delete, storage.quota, storage.retention],
    "Notices": [notices.notices, notices.webhook],
    "People": [people.user, people.invite, people.audit],
    "Set up": [accounts.login, accounts.logout, accounts.tokens, shims.shims, up, serve, manage],
}


class _Roost(click.Group):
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
        for title, commands in _SECTIONS.items():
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
    commands=[command for commands in _SECTIONS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog='A batch is named like "7", and a job like "7.3". The portal is the one in ROOST_URL '
    'and ROOST_TOKEN, or else the one of "roost login".',
)
@click.version_option(roost.__version__, message="roost %(version)s")
def main() -> None:
    """Run batches of jobs on a pool of Windows and Linux machines."""
    follower.resume()

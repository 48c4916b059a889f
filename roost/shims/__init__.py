"""HTCondor's commands, on Roost. Each is a module's `Command`, which loads only when it is run."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

COMMANDS = {
    "condor_submit": "submit.SUBMIT",
    "condor_q": "queue.Q",
    "condor_status": "status.STATUS",
    "condor_rm": "acting.RM",
    "condor_hold": "acting.HOLD",
    "condor_release": "acting.RELEASE",
    "condor_qedit": "editing.QEDIT",
    "condor_prio": "editing.PRIO",
    "condor_history": "history.HISTORY",
    "condor_wait": "wait.WAIT",
    "condor_tail": "files.TAIL",
    "condor_transfer_data": "files.TRANSFER_DATA",
    "condor_submit_dag": "submit_dag.SUBMIT_DAG",
    "condor_version": "version.VERSION",
}
FAILED = 1
_INTERRUPTED = 130
_READER_GONE = 141


def main(name: str, words: Sequence[str] | None = None) -> int:
    """Runs a command, and returns its exit code."""
    from roost import follower
    from roost.client import RoostError

    from .console import Failure, complain

    module, _, command = COMMANDS[name].partition(".")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        follower.resume()
        run = getattr(import_module(f"{__name__}.{module}"), command).main
        code: int = run(name, sys.argv[1:] if words is None else words)
        sys.stdout.flush()
        return code
    except Failure as failure:
        complain(str(failure))
    except RoostError as error:
        complain(f"ERROR: {error}")
    except BrokenPipeError:
        # Or else Python would fail on the same bytes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _READER_GONE
    except OSError as error:
        place = f'"{error.filename}": ' if error.filename else ""
        complain(f"ERROR: {place}{error.strerror or error}.")
    except KeyboardInterrupt:
        return _INTERRUPTED
    return FAILED

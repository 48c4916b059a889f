"""Runs session.txt on HTCondor and writes recorded.json.

Run it in an empty folder, beside a new personal pool with one partitionable slot of 4 cores and
4096 MB. The user's and the host's names need four letters each, or columns would move.
"""

import getpass
import json
import os
import re
import shlex
import subprocess
import time
from pathlib import Path

HERE = Path(__file__).parent
RECORDED = HERE / "recorded.json"
USER, MACHINE = "anna", "node"
_DEPRECATION = re.compile(r"\nWarning: Use of multiple queue statements.*", re.S)
# What differs between any two sittings.
_PASSING = [
    (r"-- Schedd: .*", "-- Schedd:"),
    (r"[ \d]\d/\d[ \d] \d\d:\d\d", "MM/DD hh:mm"),
    (r"0\+00:\d\d:\d\d", "0+00:00:00"),
    (r"(Idle|Busy) +\d+\.\d{3}", r"\1      0.000"),
    (r"(?<= [RC]  0  ) *\d+\.\d", "SIZE"),
    (r"host <.*", "host"),
    # HTCondor spends numbers on a workflow's nodes, and on submits that fail.
    (r"cluster (1[5-9]|[2-9]\d)\.", "cluster N."),
    # It prints this line only for a user who is not the queue's admin.
    (rf"Total for {USER}: .*\n", ""),
]


def read_session():
    """The files to write, and the lines to run."""
    script, *parts = re.split(r"^=== (.*)\n", (HERE / "session.txt").read_text("utf-8"), flags=re.M)
    lines = [line for line in script.splitlines() if line and not line.startswith("#")]
    return dict(zip(parts[::2], parts[1::2], strict=True)), lines


def lay_out(files, folder):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, "utf-8")
        (folder / name).chmod(0o755 if text.startswith("#!") else 0o644)


def perform(line, run, user, wait_until):
    """One line. `run(words, stdin)` gives the exit code, standard output and standard error."""
    words = shlex.split(line.removeprefix("~").replace("$USER", user))
    if words[0] == "@until":
        wait_until(lambda: len(run(words[2:], "")[1].splitlines()) == int(words[1]), line)
        return None
    if words[0] == "cat":
        return [0, Path(words[1]).read_text("utf-8"), ""]
    if words[-2:-1] == ["<"]:
        return list(run(words[:-2], Path(words[-1]).read_text("utf-8")))
    return list(run(words, ""))


def evened(line, answer, folder):
    """Of a line with "~", only whether there is text on each stream."""
    code, *streams = answer
    if line.startswith("~"):
        return [code, *(bool(text.strip()) for text in streams)]
    streams = [text.replace(str(folder), "FOLDER") for text in streams]
    for pattern, stand_in in _PASSING:
        streams = [re.sub(pattern, stand_in, text) for text in streams]
    return [code, *streams]


def _run(words, stdin):
    done = subprocess.run(
        ["timeout", "30", *words], input=stdin, capture_output=True, text=True, errors="replace"
    )
    return done.returncode, done.stdout, done.stderr


def _wait_until(condition, what):
    deadline = time.monotonic() + 40
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit(f"Never true: {what}")
        time.sleep(0.5)


def _record():
    files, lines = read_session()
    lay_out(files, Path())
    user, rows = getpass.getuser(), []
    answers = [(line, perform(line, _run, user, _wait_until)) for line in lines]
    host = _run(["condor_status", "-limit", "1", "-af", "Machine"], "")[1].strip()
    for line, answer in filter(lambda each: each[1], answers):
        code, *streams = answer
        streams = [text.replace(os.getcwd(), "FOLDER") for text in streams]
        for name, stand_in in ((user, USER), (host, MACHINE)):
            streams = [re.sub(rf"\b{name}\b", stand_in, text) for text in streams]
        streams[1] = _DEPRECATION.sub("", streams[1])
        rows.append(json.dumps([line, *evened(line, [code, *streams], os.getcwd())]))
    version = json.dumps(_run(["condor_version"], "")[1].split()[1])
    listed = ",\n".join(rows)
    RECORDED.write_text(f'{{"htcondor": {version}, "answers": [\n{listed}\n]}}\n', "utf-8")


if __name__ == "__main__":
    _record()

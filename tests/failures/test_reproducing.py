"""The folder that `roost reproduce` writes, from a portal that is only its blobs."""

import hashlib
import json
import subprocess
from types import SimpleNamespace

import pytest

from roost.client import RoostError, reproducing
from roost.failure_records import Reproduction
from roost.protocol import InputFile

ARGUMENTS = ["two words", 'a "quote" & more', "%PATH% $HOME", "", "Жук\\"]
REPORT = b"""import json, os, sys
seen = {name: os.environ.get(name) for name in ("MODE", "OMP_NUM_THREADS", "PRIVATE")}
print(json.dumps([sys.argv[1:], seen, sys.stdin.read(), os.path.samefile(os.environ["HOME"], ".")]))
sys.exit(7)
"""
EXPECTED = [ARGUMENTS, {"MODE": "a b", "OMP_NUM_THREADS": "3", "PRIVATE": None}, "state", True]


@pytest.fixture
def lay_out(monkeypatch, tmp_path):
    stored = {}

    def download(self, wanted, place, progress):
        for sha256, _ in wanted:
            place(sha256).write_bytes(stored[sha256])
        return {}

    def inputs(files):
        stored.update({hashlib.sha256(data).hexdigest(): data for data in files.values()})
        return [
            InputFile(path, hashlib.sha256(data).hexdigest(), 0) for path, data in files.items()
        ]

    def lay_out(executable, files):
        found = Reproduction(
            job="7.3",
            attempt=2,
            machine="m",
            system="LINUX",
            cpus=3,
            ad={},
            directory=None,
            image=None,
            directories=["empty"],
            downloads=[],
            executable=executable,
            executable_transferred=True,
            arguments=ARGUMENTS,
            environment={"MODE": "a b"},
            stdin="in/saved",
            files=inputs(files | {"in/saved": b"first"}),
            restored=inputs({"in/saved": b"state"}),
        )
        portal = SimpleNamespace(session=None, url="")
        return reproducing.reproduce(portal, found, tmp_path / "a b", print)

    monkeypatch.setattr(reproducing.Blobs, "download_sound", download)
    monkeypatch.setenv("PRIVATE", "of this computer")
    return lay_out


def test_it_runs_with_the_attempts_arguments_environment_and_checkpoint(lay_out):
    done = subprocess.run(lay_out("a.py", {"a.py": REPORT}).command, capture_output=True)
    assert (done.returncode, json.loads(done.stdout)) == (7, EXPECTED)


def test_it_runs_the_same_on_windows(lay_out, wine):
    script = lay_out("a.py", {"a.py": REPORT}).command[1]
    assert json.loads(wine.python(wine.path(script), status=7).stdout) == EXPECTED


def test_scripts_saved_on_windows_run_as_they_did_on_the_machine(lay_out):
    files = {
        "a.sh": b"#!/bin/sh\r\n./b\r\n",
        "b": b"\xef\xbb\xbf#!/bin/sh\r\ncat c\r\n",
        "c": b"\r\n",
    }
    assert subprocess.check_output(lay_out("a.sh", files).command) == b"\r\n"


def test_a_path_that_leaves_the_folder_is_refused_and_nothing_is_left(lay_out, tmp_path):
    with pytest.raises(RoostError, match="stay inside"):
        lay_out("a.py", {"../../a.py": REPORT})
    assert list(tmp_path.iterdir()) == []

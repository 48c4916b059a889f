"""A description makes the portal read no file, run no command and fetch no URL."""

import ctypes
import os
import select
import socket

import pytest

from portal.jobs import job_queries, submission
from portal.refusals import Refusal
from roost.submit.source import Answers, Source
from tests.dispatch.simulation import Simulation, upload

IN_ALL_EVENTS = 0xFFF
LINES = """\
include : {file}
include ifexist : {up}
include : touch {folder}/ran |
include command into {file} : touch {folder}/ran
include : {url}
queue word from {file}
queue word from {up}
queue word from touch {folder}/ran |
queue word from {url}
queue from table {file}
queue word matching {folder}/*
queue word matching files {up}*
executable = {file}
executable = {url}
input = {file}
output = {file}
log = {file}
initialdir = {folder}
transfer_input_files = {file}
transfer_input_files = {up}
transfer_input_files = {folder}/
transfer_input_files = file://{file}
transfer_input_files = {url}
transfer_output_remaps = "a = {url}"
output_destination = {url}
container_image = {url}
container_image = {file}
x509userproxy = {file}
should_transfer_files = no
arguments = $ENV(PORTALS_OWN)
arguments = $$(PORTALS_OWN:none)
getenv = true
+Home = userHome("root", "{file}")
requirements = eval("userMap(\\"{file}\\", Owner)") =!= 1
""".splitlines()


def watched(folder):
    """It can be read once any process has opened, listed or changed something there."""
    libc = ctypes.CDLL(None)
    events = libc.inotify_init1(os.O_CLOEXEC)
    assert libc.inotify_add_watch(events, bytes(folder), IN_ALL_EVENTS) >= 0
    return open(events, "rb")


def all_that_its_user_gets(sim, machine, folder, source):
    shown = [submission.check(sim.user, folder, source).findings]
    try:
        batch = sim.do(submission.submit, sim.user, folder, source)
    except Refusal as refusal:
        return f"{shown} {refusal.as_json()}"
    shown += [job_queries.job_detail(sim.user, batch, 0), *machine.claims]
    while machine.claims:
        machine.end()
    return str(shown)


@pytest.mark.parametrize("claims_to_be_there", [False, True])
def test_a_description_reaches_nothing_of_the_portals(
    alice, tmp_path, monkeypatch, claims_to_be_there
):
    (private := tmp_path / "private").mkdir()
    (file := private / "file").write_text("arguments = hush7\n")
    (private / "hush7").touch()
    monkeypatch.setenv("PORTALS_OWN", "hush7")
    monkeypatch.chdir(private)
    sim, folder = Simulation(alice), upload(alice)
    machine = sim.machine()
    answers = Answers(directory=str(private) if claims_to_be_there else "")
    with socket.create_server(("127.0.0.1", 0)) as listener, watched(private) as events:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/file"
        for line in LINES:
            typed = line.format(file=file, folder=private, up="../private/file", url=url)
            text = f"executable = run.sh\n{typed}\n" + "queue\n" * ("queue" not in line)
            shown = all_that_its_user_gets(sim, machine, folder, Source(text, answers=answers))
            assert "hush7" not in shown, line
            assert not select.select([listener, events], [], [], 0)[0], line
        file.read_text()
        assert select.select([events], [], [], 0)[0]

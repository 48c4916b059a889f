"""A description makes the portal read no file, run no command and fetch no URL."""

import ctypes
import os
import select
import socket

import pytest

from portal.jobs import job_queries, submission
from portal.refusals import Refusal
from roost.submit.source import Answers, Source
from tests.access.world import TEXT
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
WORKFLOW_LINES = """\
JOB b {file}
JOB b {up}
JOB b file DIR {folder}
JOB b {url}
JOB b includes.sub
INCLUDE {file}
SPLICE b {up}
SUBDAG EXTERNAL b {file}
CONFIG {file}
SCRIPT PRE a /usr/bin/touch {folder}/ran
DOT {file}
NODE_STATUS_FILE {file}
ENV GET PORTALS_OWN
VARS a arguments="$ENV(PORTALS_OWN)"
""".splitlines()


def descriptions(**places):
    for line in LINES:
        end = "" if line.startswith("queue") else "queue\n"
        yield "job.sub", f"executable = run.sh\n{line.format(**places)}\n{end}"
    for line in WORKFLOW_LINES:
        yield "job.dag", f"JOB a a.sub\n{line.format(**places)}\n"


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
    sim = Simulation(alice)
    machine = sim.machine()
    nodes = {"a.sub": TEXT, "includes.sub": f"include : {file}\n{TEXT}"}
    folder = upload(alice, {name: text.encode() for name, text in nodes.items()})
    answers = Answers(directory=str(private) if claims_to_be_there else "")
    with socket.create_server(("127.0.0.1", 0)) as listener, watched(private) as events:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/file"
        for name, text in descriptions(file=file, folder=private, up="../private/file", url=url):
            source = Source(text, name, answers=answers)
            assert "hush7" not in all_that_its_user_gets(sim, machine, folder, source), text
            assert not select.select([listener, events], [], [], 0)[0], text
        file.read_text()
        assert select.select([events], [], [], 0)[0]

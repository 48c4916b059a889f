import asyncio
import os
import uuid

import pytest

from agent.platforms.base import Launch, Sink
from agent.platforms.linux import cgroups, programs
from agent.platforms.linux.job import Job
from agent.platforms.linux.supervisor import Supervisor
from tests.agent.rig import all_gone


def test_a_line_end_that_spans_two_blocks_is_mended(tmp_path):
    script = tmp_path / "script"
    lines = [b"#!/bin/sh", b"#" * (2**20 - 12), b"printf 'a\rb'", b""]
    script.write_bytes(b"\r\n".join(lines))
    assert programs.prepare_input(str(script), b"#!/bin/sh\r\n#", executable=False)
    assert script.read_bytes() == b"\n".join(lines)


def test_a_unix_script_keeps_the_bytes_of_its_payload(tmp_path):
    script = tmp_path / "script"
    script.write_bytes(content := b"#!/bin/sh\nexit\n\x1f\x8b\r\n")
    assert not programs.prepare_input(str(script), content, executable=False)
    assert script.read_bytes() == content


@pytest.mark.parametrize(
    ("line", "own_path", "advertised"),
    [
        ("#!/bin/sh", "", False),
        ("#!/usr/bin/env sh", "/bin", False),
        ("#!/usr/bin/env sh", "", True),
    ],
)
def test_a_python_file_may_pick_an_installed_interpreter(tmp_path, line, own_path, advertised):
    (tmp_path / "a.py").write_text(line)
    argv = programs.command(str(tmp_path / "a.py"), [], own_path, "python")
    assert (argv[0] == "python") is advertised


def test_every_kind_of_cgroup_on_this_host_holds_a_job_and_its_orphans(tmp_path):
    homes = list(cgroups.choices())
    if not homes:
        pytest.skip("needs a cgroup that this account may write")

    async def run(groups, log):
        supervisor, ended = Supervisor(None, groups), asyncio.Event()
        job = Job(supervisor, str(tmp_path), None)
        script = f"(setsid sleep 600 & echo $!); cat {job.cgroup.places[0]}/cgroup.procs"
        launch = Launch(["/bin/sh", "-c", script], {}, str(tmp_path), Sink(str(log)), None)
        job.start(launch, lambda exit: ended.set())
        await ended.wait()
        orphan, *members = log.read_text().split()
        try:
            assert orphan in members
            assert all_gone([orphan])
        finally:
            supervisor.stop_launcher()
            groups.close()

    for home, flavour in homes:
        groups = cgroups.Cgroups(f"roost-test-{uuid.uuid4().hex}", home, flavour)
        asyncio.run(run(groups, tmp_path / flavour.kind))
        assert not any(map(os.path.exists, groups.all_jobs.places))

"""A real portal, a real agent and a real Podman."""

import json

import pytest

import roost
from tests.agent.images import podman, podman_image

DESCRIPTION = """
universe = container
container_image = docker://{image}
executable = run.sh
arguments = $(Process)
transfer_input_files = in.txt
output = log.$(Process)
queue 2
"""
SCRIPT = '#!/bin/sh\ncat /etc/image in.txt "$DATASET_genome/g" >result.$1; id -u\n'


@pytest.fixture
def image(tmp_path):
    with podman_image(tmp_path) as name:
        yield name


def containers(image):
    return json.loads(podman("ps", "--all", "--format=json", f"--filter=ancestor={image}"))


def test_a_batch_runs_in_podman_and_no_container_outlives_its_agent(image, pool, tmp_path):
    data = pool.mailbox()
    (data / "g").write_text("data\n")
    pool.add_agent("bare")
    agent = pool.add_agent("boxed", f"CONTAINER_RUNTIMES = podman\nDATASET_genome = {data}")
    text = DESCRIPTION.format(image=image)
    folder = pool.folder({"job.sub": text, "run.sh": SCRIPT, "in.txt": "input\n"})
    pool.roost("submit", "job.sub", cwd=folder)
    with roost.Client(pool.url, pool.token) as client:
        assert client.wait(1).completed == 2
        assert {job.machine for job in client.jobs(1)} == {"boxed"}
        pool.roost("fetch", "1", cwd=folder)
        assert (folder / "result.1").read_text() == "inside\ninput\ndata\n"
        assert int((folder / "log.0").read_text()) >= 70000
    long_job = f"docker_image = {image}\nexecutable = /bin/sleep\narguments = 600\nqueue"
    pool.roost("submit", "job.sub", cwd=pool.folder({"job.sub": long_job}))
    pool.wait_until(lambda: [each["State"] for each in containers(image)] == ["running"])
    agent.kill()
    pool.wait_until(lambda: not containers(image), "the container's removal")

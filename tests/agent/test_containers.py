import json
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest

from agent.platforms.base import Allowance
from tests.agent.host import Host, stands_still
from tests.agent.images import Fake, make_folder_image, podman, podman_image
from tests.agent.rig import needs_root
from tests.e2e.processes import is_gone

pytestmark = needs_root
TICK = "while :; do echo; sleep 0.01; done"
# With an Apptainer here, the tests of every runtime use it instead of the stand-in.
REAL_APPTAINER = shutil.which("apptainer")


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    with podman_image(tmp_path_factory.mktemp("image")) as name:
        yield f"docker://{name}"


def host_with(runtime, **isolation):
    host = Host("best", runtimes=(str(runtime),), **isolation)
    host.found = host.call(host.platform.find_runtimes)
    return host


@pytest.fixture(scope="module")
def podman_host(image):
    with host_with("podman", job_groups=("4242",)) as host:
        host.image = image
        yield host
    assert podman("ps", "--all", "--quiet", f"--filter=label=roost.agent={host.id}") == ""


@pytest.fixture(scope="module")
def open_folder():
    with tempfile.TemporaryDirectory(prefix="roost-runtimes-") as folder:
        yield Path(folder)


@pytest.fixture(scope="module")
def docker_host(open_folder):
    fake = Fake(open_folder, "docker")
    with host_with(fake.program) as host:
        host.fake, host.image = fake, "docker://python:3.12"
        yield host
    assert fake.containers() == []


@pytest.fixture(scope="module")
def apptainer_host(open_folder):
    fake = Fake(open_folder, "apptainer")
    with host_with(REAL_APPTAINER or fake.program) as host:
        host.image = str(make_folder_image(host.root / "image"))
        yield host


@pytest.fixture(params=["podman", "docker", "apptainer"])
def host(request):
    return request.getfixturevalue(f"{request.param}_host")


def members(run):
    """The processes of the job's own account."""
    uid = run.sandbox.stat().st_uid
    return [each for each in psutil.process_iter(["uids"]) if each.info["uids"].real == uid]


def test_a_job_gets_its_arguments_and_variables_exactly_and_gives_its_exit_code(host):
    variables = {"PLAIN": 'a "b" $(id) #c', "LINES": "1\n2", "LD_PRELOAD": ""}
    script = 'printf "[%s]" "$@" "$PLAIN" "$LINES"; id -u >uid; exit 7'
    argv = ["/bin/sh", "-c", script, "sh", "--privileged", "", "a b; $HOME", "ж"]
    run = host.run(argv, image=host.image, environment=variables)
    assert run.output == '[--privileged][][a b; $HOME][ж][a "b" $(id) #c][1\n2]'
    assert run.exit.code == 7
    assert int((run.sandbox / "uid").read_text()) == run.sandbox.stat().st_uid >= 70000


def test_a_container_is_measured_suspended_resumed_and_asked_to_leave(host):
    script = f"trap 'exit 5' USR1; x=$(seq 1000000); {TICK}"
    run = host.begin(script, image=host.image)
    host.until(lambda: (sample := host.sample(run)) and sample.memory_kb > 6000)
    host.call(run.container.suspend)
    assert any(stands_still(host, run) for _ in range(3))
    host.call(run.container.resume)
    before = run.output
    host.until(lambda: run.output != before)
    host.call(run.container.suspend)
    host.call(run.container.interrupt, "SIGUSR1")
    exit = host.until(lambda: run.exit)
    assert (exit.code, exit.cpu_seconds > 0) == (5, True)


def test_a_killed_container_leaves_no_process(host):
    run = host.begin("(setsid sleep 600 &); echo; sleep 600", image=host.image)
    family = members(run)
    assert not host.end(run).out_of_memory
    assert len(family) >= 2
    assert all(map(is_gone, family))


def test_a_container_that_is_stopped_before_it_runs_ends(host):
    run = host.start("sleep 600", image=host.image)
    host.call(run.container.interrupt, "SIGTERM")
    assert host.until(lambda: run.exit).code != 0


def test_each_runtime_is_advertised_with_the_images_that_it_takes(host):
    apptainer = host.found["ContainerRuntimes"] == "apptainer"
    assert (host.found["HasContainer"], host.found["HasDockerURL"]) == (True, True)
    assert (host.found["HasSIF"], host.found["HasDocker"]) == (apptainer, not apptainer)


def test_a_runtime_that_is_there_but_does_not_work_is_not_advertised(tmp_path, caplog):
    (tmp_path / "docker").write_text("#!/bin/sh\necho Cannot connect to the daemon >&2; exit 1")
    (tmp_path / "podman").write_text(
        "#!/bin/sh\ncase $* in *create*) echo no runc >&2; exit 1; esac"
    )
    for name in ("docker", "podman"):
        (tmp_path / name).chmod(0o755)
        with host_with(tmp_path / name) as host:
            assert not any(host.found.values())
            failure = host.run("true", image="docker://python").exit.failure
            assert "no container runtime" in failure.detail
    assert "Cannot connect" in caplog.text
    assert "no runc" in caplog.text


def test_a_podman_job_has_no_more_rights_than_a_plain_one(podman_host):
    host = podman_host
    data, other = host.root / "data", host.root / "other"
    for folder in (data, other):
        folder.mkdir()
        folder.chmod(0o777)
        (folder / "file").write_text("data\n")
    script = f"""
        cat /etc/image '{data}/file'; id -G; grep -E 'CapBnd|CapEff|NoNewPrivs' /proc/self/status
        exec 2>/dev/null; touch '{data}/new' || echo read-only; cat '{other}/file' || echo absent
    """
    run = host.run(script, image=host.image, folders=[str(data)])
    assert run.output.split() == [
        *("inside", "data", str(run.sandbox.stat().st_gid), "4242"),
        *("CapEff:", "0" * 16, "CapBnd:", "0" * 16, "NoNewPrivs:", "1", "read-only", "absent"),
    ]


def test_a_containers_input_is_opened_with_the_jobs_rights(podman_host):
    host, secret = podman_host, podman_host.root / "secret"
    secret.write_text("text")
    assert host.run(["cat"], image=host.image, stdin=str(secret)).output == "text"
    secret.chmod(0o640)
    assert host.run(["cat"], image=host.image, stdin=str(secret)).exit.failure.step == "stdin"


def test_an_images_entrypoint_and_command_are_used_where_the_job_leaves_them(podman_host):
    host, short_name = podman_host, podman_host.image.replace("localhost/", "")
    assert host.run([], image=short_name).output == "own command\n"
    assert host.run("echo $ENTERED", image=host.image, keeps_entrypoint=True).output == "yes\n"
    assert host.run("echo $ENTERED", image=host.image).output == "\n"


def test_the_kernel_keeps_a_podman_jobs_memory_and_cores(podman_host):
    host = podman_host
    host.call(host.platform.restrain, Allowance(cores=1))
    run = host.run(
        "taskset ff nproc; dd if=/dev/zero of=/dev/null bs=100M count=1", 32, image=host.image
    )
    host.call(host.platform.restrain, Allowance())
    assert (run.output.split()[0], run.exit.out_of_memory) == ("1", True)


@pytest.mark.parametrize(
    "name", ["docker://--privileged", "docker://oci-archive:/root/a.tar", "/etc", "/home/b/a.sif"]
)
def test_podman_is_never_handed_an_option_or_a_file_as_an_image(podman_host, name):
    assert "no container runtime" in podman_host.run("true", image=name).exit.failure.detail


def test_docker_is_asked_for_a_plain_jobs_rights_and_limits(docker_host):
    host = docker_host
    run = host.run("true", 100, image=host.image, environment={"TOKEN": "secret"}, gpus=["1", "3"])
    call = host.fake.calls("create")[-1]
    uid = run.sandbox.stat().st_uid
    expected = {f"--user={uid}:{uid}", "--cap-drop=ALL", "--security-opt=no-new-privileges"}
    assert expected | {"--memory=100m", '--gpus="device=1,3"'} <= set(call["argv"])
    assert [word for word in call["argv"] if word.startswith("--mount")] == [
        f'--mount=type=bind,"src={run.sandbox}","dst={run.sandbox}"'
    ]
    assert call["argv"][-5:-3] == ["--", "python:3.12"]
    assert "secret" not in json.dumps(call)


def test_a_stranger_with_the_pid_that_an_engine_names_is_left_alone(docker_host):
    host = docker_host
    stranger = host.begin("echo $$; exec sleep 600")
    [process] = stranger.processes()
    (host.fake.folder / "wrong-pid").write_text(str(process.pid))
    asked = len(host.fake.calls("inspect"))
    run = host.begin("echo; sleep 600", image=host.image)
    host.until(lambda: len(host.fake.calls("inspect")) > asked + 1)
    host.end(run)
    (host.fake.folder / "wrong-pid").unlink()
    assert not is_gone(process)
    host.end(stranger)


def test_an_image_that_cannot_be_pulled_fails_the_start_with_the_reason(docker_host):
    failure = docker_host.run("true", image="docker://absent").exit.failure
    assert (failure.step, "pull access denied" in failure.detail) == ("image", True)


def test_a_container_goes_with_the_agent_and_a_restart_removes_only_its_own(tmp_path):
    fake = Fake(tmp_path, "docker")
    with host_with(fake.program) as host:
        host.begin("echo; sleep 600", image="docker://python")
        assert len(fake.containers()) == 1
    assert fake.containers() == []
    with Host("best", runtimes=(str(fake.program),)) as host:
        for name, owner in {"mine": host.id, "theirs": "another"}.items():
            facts = {"Pid": 0, "options": {"label": f"roost.agent={owner}"}}
            (tmp_path / f"{name}.container").write_text(json.dumps(facts))
        host.call(host.platform.find_runtimes)
    assert [each.stem for each in fake.containers()] == ["theirs"]


def test_the_name_that_apptainer_needs_is_seen_by_its_job_alone(apptainer_host):
    run = apptainer_host.begin("echo; sleep 600", image=apptainer_host.image)
    assert "roost-job" not in Path("/etc/passwd").read_text()
    apptainer_host.end(run)

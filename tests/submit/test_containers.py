import pytest

from roost.classad import Ad, parse
from roost.protocol import ContainerImage

from .descriptions import finding, refusal
from .folders import JobFolder

ENGINE = {"OpSys": "LINUX", "Arch": "X86_64", "HasDockerURL": True}
APPTAINER = ENGINE | dict.fromkeys(("HasApptainer", "HasSIF", "HasSandboxImage"), True)
MACHINES = {"bare": ENGINE | {"HasDockerURL": False}, "engine": ENGINE, "apptainer": APPTAINER}
BOTH = {"engine", "apptainer"}


@pytest.fixture
def folder(tmp_path):
    return JobFolder(tmp_path / "job")


def machines(submitted, proc=0):
    ad = submitted.job(proc).ad
    demand = parse(ad["PlatformRequirements"])
    return {name for name, its in MACHINES.items() if demand.holds(Ad.from_text(ad), Ad(its))}


@pytest.mark.parametrize(
    ("lines", "name", "fitting"),
    [
        ("universe = container\ncontainer_image = docker://python:3", "docker://python:3", BOTH),
        ("universe = Docker\ndocker_image = debian", "docker://debian", BOTH),
        ('docker_image = "docker://lab.example:5000/a/b"', "docker://lab.example:5000/a/b", BOTH),
        ("container_image = python:3.12", "docker://python:3.12", BOTH),
        ("container_image = oras://lab.example/a:1", "oras://lab.example/a:1", {"apptainer"}),
        ("container_image = /cvmfs/lab/a.sif", "/cvmfs/lab/a.sif", {"apptainer"}),
        ("container_image = /s/a.sif\ntransfer_container = false", "/s/a.sif", {"apptainer"}),
        ("container_image = /share/tree/", "/share/tree/", {"apptainer"}),
    ],
)
def test_an_image_goes_to_the_machines_that_can_run_its_kind(folder, lines, name, fitting):
    submitted = folder.submit(lines)
    assert submitted.review.findings == []
    assert (submitted.staging().image.name, machines(submitted)) == (name, fitting)


def test_an_image_file_travels_with_the_job_and_each_row_may_have_its_own(folder):
    rows = "container_image = $(i)\nqueue i in images/a.sif, docker://python"
    submitted = folder.submit(rows, ["images/a.sif"])
    assert submitted.staging(0).image == ContainerImage(name="a.sif", transferred=True)
    assert [submitted.sandbox(proc) for proc in (0, 1)] == [{"a.sif": "images/a.sif"}, {}]
    assert [machines(submitted, proc) for proc in (0, 1)] == [{"apptainer"}, BOTH]


def test_a_missing_image_file_is_refused_by_name(folder):
    found = folder.finding("container_image = tools.sif")
    assert (found.level, found.line, "tools.sif" in found.message) == ("error", 2, True)


@pytest.mark.parametrize("program", ["/usr/bin/python3", ""])
def test_a_full_path_or_no_executable_means_a_program_of_the_image(folder, program):
    submitted = folder.submit(f"executable = {program}\ndocker_image = python")
    staging = submitted.staging()
    assert (staging.executable, staging.executable_transferred) == (program, False)
    assert (submitted.review.findings, machines(submitted)) == ([], BOTH)


def test_a_python_file_needs_no_python_on_the_machine(folder):
    submitted = folder.submit("executable = a.py\ndocker_image = python", ["a.py"])
    assert machines(submitted) == BOTH


def test_a_windows_program_is_refused_an_image(folder):
    found = folder.finding("executable = a.bat\ndocker_image = python", ["a.bat"])
    assert (found.level, found.code, "Linux" in found.message) == ("error", "wrong-os", True)


@pytest.mark.parametrize(
    ("lines", "says"),
    [
        ("docker_image = --privileged", "not an image's name"),
        ("docker_image = python -v /:/host", "not an image's name"),
        ("docker_image = docker-archive:/home/bob/a.tar", "not an image's name"),
        ("docker_image = Python", "lower case"),
        ("container_image = ftp://lab.example/a", "not an image's name"),
        ("container_image = ubuntu", "docker://"),
        ("container_image = a.sif\ntransfer_container = false", "full path"),
        ("docker_image = a:$$(Arch)", "cannot hold"),
        ("docker_image = a\nshould_transfer_files = NO", "DATASET"),
    ],
)
def test_an_image_that_cannot_run_is_refused_with_its_line(lines, says):
    found = finding(lines)
    assert (found.level, found.code, found.line) == ("error", "bad-image", 2)
    assert says in found.message


def test_a_container_universe_needs_exactly_one_image():
    assert "docker_image = " in refusal("universe = docker").message
    assert refusal("docker_image = a\ncontainer_image = b.sif").code == "contradiction"

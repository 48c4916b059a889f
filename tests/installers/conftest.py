"""The real installers, built once for all test processes."""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from filelock import FileLock

import roost
from portal.installers.building import msi, packages, runtime
from portal.installers.shelf import Shelf
from tests import programs
from tests.installers import systemd
from tests.installers.using import OLD_VERSION, Admin

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The shelf that `build_installers` fills, when Roost is installed from its wheel."""
    for tool in msi.TOOLS:
        programs.require(tool)
    base = tmp_path_factory.getbasetemp()
    work = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "installers"
    work.mkdir(exist_ok=True)
    shelf = Shelf(work / "shelf")
    with FileLock(work / "lock"):
        if not shelf.installers():
            run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", work, cwd=ROOT)
            shutil.unpack_archive(next(work.glob("*.whl")), work / "site", "zip")
            command = ["-c", "from roost.cli import main; main()", "manage", "build_installers"]
            environment = {**os.environ, "DJANGO_SETTINGS_MODULE": "portal.settings"}
            run(sys.executable, *command, "--out", shelf.path, cwd=work / "site", env=environment)
    return shelf


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def older(built, tmp_path):
    """Makes an installer of today's code that gives an earlier version."""

    def make(kind):
        system = "windows" if kind == "msi" else "linux"
        bundle = built.path / built.installers()["zip" if kind == "msi" else "tar.gz"].file
        if system == "windows":
            with zipfile.ZipFile(bundle) as archive:
                archive.extractall(tmp_path / system)
        else:
            with tarfile.open(bundle) as archive:
                archive.extractall(tmp_path / system, filter="data")
        tree = next((tmp_path / system).iterdir())
        source = tree / "runtime" / runtime.SITE[system] / "roost" / "__init__.py"
        source.write_text(source.read_text().replace(roost.__version__, OLD_VERSION))
        write = {"msi": msi.write, "deb": packages.write_deb, "tar.gz": packages.write_bundle}
        write[kind](tree, OLD_VERSION, tmp_path / f"older.{kind}")
        return tmp_path / f"older.{kind}"

    return make


@pytest.fixture
def stocked_pool(unstarted_pool, built):
    shutil.copytree(built.path, unstarted_pool.data / "installers")
    unstarted_pool.start_portal("--https")
    return unstarted_pool


@pytest.fixture
def site(stocked_pool):
    """An admin at the page that adds a machine."""
    with Admin(stocked_pool) as admin:
        yield admin


@pytest.fixture
def debian():
    with systemd.booted() as machine:
        yield machine

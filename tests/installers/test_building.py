"""What goes into the installers, and how a build fails."""

import ast
import functools
import hashlib
import http.server
import re
import subprocess
import sys
import tarfile
import threading
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command
from packaging.utils import canonicalize_name

from portal.installers.building import archives, build, parts
from portal.installers.shelf import Shelf
from portal.refusals import Refusal
from tests.test_pins import pins

ROOT = Path(__file__).parents[2]
SHIPPED = [*(ROOT / "agent").rglob("*.py"), *(ROOT / "roost").rglob("*.py")]
NEEDED_BY_OTHERS = {"certifi", "charset-normalizer", "et-xmlfile", "idna", "urllib3"}
IMPORT_ALL = """
import importlib, pkgutil, sys
import agent, roost
other = "linux" if sys.platform == "win32" else "windows"
for package in (agent, roost):
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        if other not in module.name and not module.name.endswith("__main__"):
            importlib.import_module(module.name)
import bz2, ctypes, decimal, lzma, multiprocessing.pool, openpyxl, pyexpat, sqlite3, ssl, uuid
from rich import console, progress
with progress.Progress(console=console.Console(force_terminal=True)) as bars:
    bars.advance(bars.add_task("drawn without pygments"))
"""


def imported_distributions():
    nodes = [node for path in SHIPPED for node in ast.walk(ast.parse(path.read_bytes()))]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    tops = {name.partition(".")[0] for name in names} - sys.stdlib_module_names
    homes = packages_distributions()
    return {canonicalize_name(homes[top][0]) for top in tops - {"agent", "roost", "portal"}}


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_the_wheels_are_what_the_agent_and_client_import_at_the_tested_versions(system):
    wheels = {part.name: part.version for part in parts.pinned(system) if part.is_wheel}
    wheels.pop("distlib", None)
    assert set(wheels) == imported_distributions() | NEEDED_BY_OTHERS, "See scripts/pin-installers"
    assert wheels.items() <= pins("requirements.txt").items(), "Run scripts/pin-installers"


@pytest.fixture(scope="module")
def bundle(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    with tarfile.open(built.path / built.installers()["tar.gz"].file) as archive:
        assert all(entry.isfile() or entry.isdir() for entry in archive)
        archive.extractall(folder, filter="data")
    return folder / "roost-agent"


def test_every_module_loads_in_the_linux_bundle(bundle):
    subprocess.run([bundle / "runtime/bin/python3", "-I", "-c", IMPORT_ALL], check=True)


def test_every_module_loads_in_the_windows_runtime(wine):
    wine.python("-c", IMPORT_ALL)


def test_the_bundles_python_has_every_system_call_that_the_agent_names(bundle):
    text = "".join(path.read_text() for path in SHIPPED if "windows" not in str(path))
    names = set(re.findall(r"(?<![\w.])(?:os|signal|select|fcntl)\.[A-Za-z_]\w+", text))
    assert "os.posix_spawn" in names
    check = f"import os, signal, select, fcntl; {', '.join(names)}"
    subprocess.run([bundle / "runtime/bin/python3", "-I", "-c", check], check=True)


def test_the_bundles_client_says_that_it_holds_no_portal(bundle):
    done = subprocess.run([bundle / "bin/roost", "up"], capture_output=True, text=True)
    assert (done.returncode, "holds no portal" in done.stderr) == (2, True)


def test_the_list_of_sums_holds_for_every_installer(built):
    assert set(built.installers()) == {"msi", "zip", "deb", "tar.gz", "sh"}
    subprocess.run(["sha256sum", "--check", "--quiet", "SHA256SUMS"], cwd=built.path, check=True)


def test_an_archive_depends_only_on_its_files():
    files = {"a/run": b"#!/bin/sh", "a/text": b"odd"}
    package = archives.deb(files, archives.tar_gz(files))
    assert archives.read_deb(package) == (files, archives.tar_gz(dict(reversed(files.items()))))


@pytest.fixture
def mirror(tmp_path):
    """A channel with one package, and a store that fetches from it."""

    class Quiet(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            pass

    (tmp_path / "linux-64").mkdir()
    (file := tmp_path / "linux-64" / "tiny.conda").write_bytes(b"genuine")
    handler = functools.partial(Quiet, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield file, parts.Store(tmp_path / "cache", f"http://127.0.0.1:{server.server_port}/")
        server.shutdown()


TINY = parts.Part("tiny", "1", "tiny.conda", hashlib.sha256(b"genuine").hexdigest())


def test_a_part_is_fetched_once_and_again_if_its_copy_is_damaged(mirror):
    served, store = mirror
    store.fetch("linux", [TINY])
    store.path("linux", TINY).write_bytes(b"damaged")
    store.fetch("linux", [TINY])
    served.unlink()
    store.fetch("linux", [TINY])
    assert store.path("linux", TINY).read_bytes() == b"genuine"


def test_a_part_that_differs_from_its_pin_or_is_missing_is_refused_by_name(mirror):
    served, store = mirror
    served.write_bytes(b"altered")
    with pytest.raises(Refusal, match=r"tiny\.conda does not have its pinned SHA-256"):
        store.fetch("linux", [TINY])
    served.unlink()
    with pytest.raises(Refusal, match=r"tiny\.conda: 404.*ROOST_CONDA_CHANNEL"):
        store.fetch("linux", [TINY])
    assert not store.path("linux", TINY).exists()


@pytest.fixture
def hollow_build(monkeypatch):
    """Installers with no runtime in them, which take no time."""
    monkeypatch.setattr(parts.Store, "unpack", lambda *arguments: {})
    monkeypatch.setattr(build.trees, "lay_out", lambda *arguments: arguments[-1].mkdir())


def test_without_wixl_the_rest_is_built_and_the_package_is_named(
    hollow_build, monkeypatch, tmp_path
):
    (tmp_path / "msibuild").touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(CommandError, match='"sudo apt install wixl"') as refusal:
        call_command("build_installers", out=tmp_path / "out")
    assert refusal.value.returncode == 2
    assert set(Shelf(tmp_path / "out").installers()) == {"zip", "deb", "tar.gz", "sh"}


def test_a_failed_build_leaves_the_last_one_in_place(hollow_build, monkeypatch, tmp_path):
    shelf = Shelf(tmp_path / "out")
    monkeypatch.setenv("PATH", str(tmp_path))
    earlier = build.build(shelf, parts.Store(), print)
    for tool in ("wixl", "msibuild"):
        (tmp_path / tool).write_text("#!/bin/sh\necho no room >&2; exit 1")
        (tmp_path / tool).chmod(0o755)
    with pytest.raises(CommandError, match="wixl failed on the MSI: no room"):
        call_command("build_installers", out=shelf.path)
    assert list(shelf.installers().values()) == earlier


def test_a_second_build_into_one_folder_and_an_unwritable_folder_are_refused(tmp_path):
    with Shelf(tmp_path).workbench(), pytest.raises(CommandError, match="already being built"):
        call_command("build_installers", out=tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(CommandError, match="Cannot build the installers in"):
        call_command("build_installers", out=tmp_path / "file")

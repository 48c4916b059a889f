"""The Windows installers, under Wine."""

import json
import shutil
import subprocess
import zipfile

import psutil
import pytest

import roost
from tests.installers import using
from tests.installers.using import OLD_VERSION

SETTINGS = "SWITCH_ACCOUNTS = false\nTRUST_ALL_USERS = true\nALLOW_UPGRADES = true\n"
JOB = "import helper, sys; print(sys.platform, helper.WORD)"
ENVIRONMENT_KEY = r"HKLM\System\CurrentControlSet\Control\Session Manager\Environment"


class Desktop:
    def __init__(self, wine):
        self.wine = wine
        self.home = wine.drive_c / "Program Files" / "Roost"
        self.data = wine.drive_c / "ProgramData" / "Roost"

    def msiexec(self, action, package, *properties, status=0):
        """With no pipe, which the service that it starts would keep open."""
        command = ["wine", "msiexec", action, self.wine.path(package), "/qn", *properties]
        silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        done = subprocess.run(command, env=self.wine.environment, timeout=240, **silent)
        assert done.returncode == status % 256

    def processes(self):
        """The command lines of those that run from the installed folder."""
        ours = str(self.wine.prefix)
        return [
            process.info["cmdline"]
            for process in psutil.process_iter(["cmdline", "environ"])
            if (process.info["environ"] or {}).get("WINEPREFIX") == ours
            and "Program Files\\Roost" in "".join((process.info["cmdline"] or [])[:1])
        ]

    def registry(self, key):
        return self.wine.run("reg", "query", key, status=None).stdout

    def service(self):
        return self.registry(r"HKLM\System\CurrentControlSet\Services\RoostAgent")

    def shortcuts(self):
        """Wine puts them in the user's Start menu, and Windows in everyone's."""
        return list(self.wine.drive_c.rglob("Pause Roost*.lnk"))

    def assert_removed(self):
        assert self.processes() == []
        assert not self.home.exists()
        assert "ImagePath" not in self.service()
        assert self.shortcuts() == []
        assert "Roost" not in self.registry(ENVIRONMENT_KEY)


@pytest.fixture
def desktop(wine):
    machine = Desktop(wine)
    yield machine
    for log in machine.data.glob("*.log"):
        print(f"--- {log.name} ---\n{log.read_text(errors='replace')[-6000:]}")
    shutil.rmtree(machine.data, ignore_errors=True)


def test_the_msi_joins_works_beside_linux_is_upgraded_and_is_removed(
    stocked_pool, built, older, desktop
):
    pool, wine = stocked_pool, desktop.wine
    (wine.drive_c / "lab.conf").write_text(SETTINGS)
    old, new = older("msi"), built.path / built.installers()["msi"].file
    assert new.stat().st_size < 20_000_000
    given = [f"PORTAL={pool.url}", f"TOKEN={pool.join_token}", "NAME=desk", r"CONFIG=C:\lab.conf"]
    desktop.msiexec("/i", old, *given)
    pool.add_agent("server")
    row = using.await_machine(pool, "desk", state="idle", version=OLD_VERSION)
    files = [path for path in desktop.data.rglob("*") if path.is_file()]
    assert [path for path in files if pool.join_token.encode() in path.read_bytes()] == []
    assert ["Start", "REG_DWORD", "0x2"] in map(str.split, desktop.service().splitlines())
    (shortcut,) = desktop.shortcuts()
    assert "agent.platforms.windows.pause".encode("utf-16-le") in shortcut.read_bytes()
    assert r"C:\Program Files\Roost\bin" in desktop.registry(ENVIRONMENT_KEY)

    description = (
        "executable = job.py\ntransfer_input_files = helper.py\n"
        'requirements = OpSys == "$(system)"\nqueue system in (WINDOWS, LINUX)'
    )
    folder = pool.folder({"job.sub": description, "job.py": JOB, "helper.py": "WORD = 'hello'"})
    client, login = (
        desktop.home / "bin/roost.exe",
        {"ROOST_URL": pool.url, "ROOST_TOKEN": pool.token},
    )
    submitted = wine.run(client, "submit", "job.sub", "--json", cwd=folder, env=login)
    batch = json.loads(submitted.stdout)["batch"]
    pool.roost("wait", batch)
    printed = [using.output_of(pool, f"{batch}.{proc}").strip() for proc in (0, 1)]
    assert printed == ["win32 hello", "linux hello"]

    using.order_upgrade(pool, row)
    using.await_machine(pool, "desk", state="idle", version=roost.__version__, id=row["id"])
    assert (desktop.data / "agent.conf").read_text() == SETTINGS
    desktop.msiexec("/i", old, status=1603)

    desktop.msiexec("/x", new)
    desktop.assert_removed()
    using.await_machine(pool, "desk", state="offline")
    assert (desktop.data / "state" / "identity.json").exists()


def test_a_downloaded_msi_needs_no_arguments_and_replaces_one_without_a_portal(
    stocked_pool, built, site, desktop, tmp_path
):
    plain = built.path / built.installers()["msi"].file
    desktop.msiexec("/i", plain)
    # Any user may run an installed package again, so that must not make the machine join.
    desktop.msiexec("/i", plain, f"PORTAL={stocked_pool.url}", f"TOKEN={stocked_pool.join_token}")
    assert desktop.processes() == []
    assert not (desktop.data / "state" / "join.json").exists()
    assert roost.__version__ in desktop.wine.run(desktop.home / "bin/roost.exe", "--version").stdout

    package = site.download("msi", tmp_path / "from the page.msi")
    desktop.msiexec("/i", package)
    (name,) = stocked_pool.wait_until(stocked_pool.connected, "the machine")
    assert using.machine(stocked_pool, name)["ad"]["OpSys"] == "WINDOWS"

    desktop.msiexec("/x", package, "PURGE=1")
    desktop.assert_removed()
    assert not desktop.data.exists()


def test_the_zip_lends_a_machine_from_a_share_and_writes_nothing_there(stocked_pool, site, wine):
    pool, share = stocked_pool, stocked_pool.root / "lab share"
    with zipfile.ZipFile(site.download("zip", pool.root / "agent.zip")) as archive:
        archive.extractall(share)
    before = sorted(share.rglob("*"))
    start = wine.path(share / "Roost" / "run-agent.cmd")
    command = wine.command("cmd", "/c", start, "--name", "laptop", "--exit-when-idle", "1")
    batch = using.submit(pool, "executable = job.py\nqueue", **{"job.py": "print('lent')"})
    lent = subprocess.run(
        command, env=wine.environment, input="", capture_output=True, text=True, timeout=240
    )
    assert lent.returncode == 0, lent.stdout
    assert using.output_of(pool, f"{batch}.0").strip() == "lent"
    assert sorted(share.rglob("*")) == before

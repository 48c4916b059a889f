"""Windows programs under Wine, with the runtime that the installers carry.

def test_it_is_windows(wine):
    assert wine.python("-c", "import sys; print(sys.platform)").stdout == "win32\\n"

That Python imports `agent`, `roost` and `tests` from this checkout.
"""

import hashlib
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from portal.installers.building import parts, runtime
from tests import programs

ROOT = Path(__file__).parents[1]
COMMAND_SECONDS = 240
_INHERITED = ("PATH", "HOME")


def windows_path(path):
    return "Z:" + str(Path(path).resolve()).replace("/", "\\")


class Wine:
    path = staticmethod(windows_path)

    def __init__(self, folder):
        self.folder = folder
        self.prefix = folder / "prefix"
        self.drive_c = self.prefix / "drive_c"
        self.python_exe = self.drive_c / "runtime" / "python.exe"
        self.environment = {
            **{name: os.environ[name] for name in _INHERITED if name in os.environ},
            "LANG": "C.UTF-8",
            # Debian's Wine looks for its server here, and would start a second one under another.
            "TMPDIR": tempfile.gettempdir(),
            "WINEPREFIX": str(self.prefix),
            "WINEARCH": "win64",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree=;mshtml=;winemenubuilder.exe=d",
        }

    def boot(self):
        self.prefix.mkdir()
        # The services that these start would hold a pipe open.
        for command in (["wineserver", "-p"], ["wine", "winecfg", "-v", "win10"]):
            self._detached(*command)
        shutil.copytree(_cached_runtime(), self.python_exe.parent)
        site = self.python_exe.parent / runtime.SITE["windows"]
        (site / "checkout.pth").write_text(windows_path(ROOT))

    def _detached(self, *command, check=True):
        silent = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(
            command, env=self.environment, timeout=COMMAND_SECONDS, check=check, **silent
        )

    def run(self, *command, status=0, cwd=None, input="", env=None):
        """Runs a Windows program to its end. `status` is modulo 256; None accepts any."""
        done = subprocess.run(
            ["wine", *map(str, command)],
            cwd=cwd or self.drive_c,
            env={**self.environment, **(env or {})},
            input=input,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=COMMAND_SECONDS,
        )
        report = f"{command} exited {done.returncode}:\n{done.stdout}\n{done.stderr}"
        assert status in (None, done.returncode), report
        return done

    def python(self, *arguments, **options):
        return self.run(self.python_exe, "-X", "utf8", *arguments, **options)

    def command(self, *command):
        """For `pool.spawn(name, wine.command(...), **wine.environment)`.

        Python under Wine cannot write to a Unix file, so its output passes through a pipe.
        """
        return ["bash", "-c", 'exec wine "$@" > >(cat) 2>&1', "wine", *map(str, command)]

    def shut_down(self):
        """Ends every process of this prefix, and of no other."""
        self._detached("wineserver", "-k", check=False)
        self._detached("wineserver", "-w")


@contextmanager
def booted():
    programs.require("wine")
    with tempfile.TemporaryDirectory(prefix="roost-wine-") as folder:
        wine = Wine(Path(folder))
        try:
            wine.boot()
            yield wine
        finally:
            wine.shut_down()


def _cached_runtime():
    store = parts.Store()
    recipe = (parts.PACKAGING / "parts.toml").read_bytes() + Path(runtime.__file__).read_bytes()
    folder = store.cache.with_name("tests") / f"windows-{hashlib.sha256(recipe).hexdigest()[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"), tempfile.TemporaryDirectory(dir=folder.parent) as work:
        if not folder.exists():
            compiler = runtime.Compiler(store.unpack("linux", Path(work, "linux")))
            unpacked = store.unpack("windows", Path(work, "windows"))
            runtime.lay_out("windows", unpacked, compiler, Path(work, "runtime"))
            Path(work, "runtime").rename(folder)
    return folder

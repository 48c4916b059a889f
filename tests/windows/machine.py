"""A Windows agent under Wine in a real pool, and Windows programs for it to run."""

import io
import zipfile
from importlib import resources

import psutil

from tests.e2e.processes import is_gone

NO_ACCOUNTS = "SWITCH_ACCOUNTS = false\nTRUST_ALL_USERS = true\n"
PYTHON = r"C:\runtime\python.exe"


def executable(source):
    """A real .exe: pip's launcher, which hands its command line to Python as it got it."""
    launcher = resources.files("pip._vendor.distlib").joinpath("t64.exe").read_bytes()
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("__main__.py", source)
    return launcher + f"#!{PYTHON}\n".encode() + archive.getvalue()


def arguments(words):
    """As a description writes them."""
    quoted = ("'" + word.replace("'", "''").replace('"', '""') + "'" for word in words)
    return f'arguments = "{" ".join(quoted)}"'


class Machine:
    """Its folders have a space, an ampersand and Cyrillic in their names."""

    def __init__(self, pool, wine, name, config=""):
        self.name, self._pool, self._wine = name, pool, wine
        self.home = wine.drive_c / f"R&D стол {name}"
        self.home.mkdir()
        self.notes = self.home / "desk"
        self.notes.mkdir()
        home = f"C:\\{self.home.name}"
        settings = f"{NO_ACCOUNTS}NUM_CPUS = 4\nEXECUTE = {home}\\jobs\n{config}"
        (self.home / "agent.conf").write_text(settings)
        command = [wine.python_exe, "-m", "agent", "run", "--portal", pool.url, "--name", name]
        command += ["--state", rf"{home}\state", "--config", rf"{home}\agent.conf"]
        self.variables = {"ROOST_DESK": rf"{home}\desk", "ROOST_JOIN_TOKEN": pool.join_token}
        self.process = pool.spawn(
            name, wine.command(*command), **wine.environment, **self.variables
        )
        pool.wait_until(lambda: name in pool.connected(), f"the machine {name}")

    def sandboxes(self):
        return list(self.home.glob("jobs/*/dir_*"))

    def processes(self, mark):
        """Those of its prefix that have this word on their command line."""
        return [
            process
            for process in psutil.process_iter(["cmdline", "environ"])
            if (process.info["environ"] or {}).get("WINEPREFIX") == str(self._wine.prefix)
            and mark in (process.info["cmdline"] or ())
            and not is_gone(process)
        ]

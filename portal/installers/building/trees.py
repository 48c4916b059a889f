"""The folder that each installer carries: bin/, runtime/ and licenses/."""

import io
import shutil
import zipfile
from pathlib import Path

import roost
from portal.installers.building import runtime
from portal.installers.building.parts import PACKAGING, System
from portal.installers.building.runtime import Compiler, Unpacked

COMMANDS = {
    "roost": 'from roost.cli import main; main(prog_name="roost")',
    "roost-agent": "from agent.cli import main; raise SystemExit(main())",
    "roost-agent-setup": "from agent.installation.setup import main; raise SystemExit(main())",
}
# Read as files, since the portal imports nothing of the agent's.
_SOURCES = Path(roost.__file__).resolve().parents[1]


def filled(template: str, **values: object) -> str:
    """A file of packaging/, with each @NAME@ replaced."""
    text = (PACKAGING / template).read_text()
    for name, value in values.items():
        text = text.replace(f"@{name}@", str(value))
    return text


def lay_out(system: System, parts: Unpacked, compiler: Compiler, tree: Path) -> None:
    runtime.lay_out(system, parts, compiler, tree / "runtime")
    for package in ("roost", "agent"):
        copy = tree / "runtime" / runtime.SITE[system] / package
        shutil.copytree(_SOURCES / package, copy, ignore=shutil.ignore_patterns("__pycache__"))
        compiler.compile(copy, keep_sources=True)
    (tree / "bin").mkdir()
    for name, code in COMMANDS.items():
        if system == "linux":
            (tree / "bin" / name).write_text(filled("linux/command.sh", CODE=code))
        else:
            (tree / "bin" / f"{name}.exe").write_bytes(_launcher(parts, code))
    _copy_licences(parts, tree / "licenses")


def _launcher(parts: Unpacked, code: str) -> bytes:
    """As pip makes them. A .cmd would pass the arguments through cmd.exe's parser."""
    distlib = next(folder for part, folder in parts.items() if part.name == runtime.LAUNCHER_PART)
    script = io.BytesIO()
    with zipfile.ZipFile(script, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), code)
    interpreter = b"#!<launcher_dir>\\..\\runtime\\python.exe -I -B\n"
    return (distlib / "distlib" / "t64.exe").read_bytes() + interpreter + script.getvalue()


def _copy_licences(parts: Unpacked, target: Path) -> None:
    target.mkdir()
    for part, folder in parts.items():
        found = [*folder.glob("info/licenses/**/*"), *folder.glob("*.dist-info/**/LICEN[CS]E*")]
        for licence in found:
            if licence.is_file() and licence.suffix.lower() not in (".docx", ".rtf"):
                shutil.copyfile(licence, target / f"{part.name}-{licence.name}")

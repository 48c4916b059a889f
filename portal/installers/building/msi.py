"""The Windows installer, made by wixl and finished by msibuild."""

import hashlib
import re
import shutil
import subprocess
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

from portal.installers.building.parts import PACKAGING
from portal.refusals import Refusal
from roost.versions import release

TOOLS = {"wixl": "wixl", "msibuild": "msitools"}  # and Debian's package of each
_IN_THE_PRODUCT = ("runtime/python.exe", "runtime/pythonw.exe")
_COMPONENTS = uuid.UUID("b2b0a4de-5f0c-4f0b-8a59-0d1c7be6a7c1")


def missing_packages() -> list[str]:
    return [package for tool, package in TOOLS.items() if not shutil.which(tool)]


def how_to_install(packages: list[str]) -> str:
    return f"sudo apt install {' '.join(packages)}"


def write(tree: Path, version: str, target: Path) -> None:
    with tempfile.TemporaryDirectory() as work:
        (marker := Path(work, "installed-by")).write_text("msi\n")
        ElementTree(_fragment(tree, marker)).write(Path(work, "files.wxs"), "utf-8", True)
        (Path(work) / "tree").symlink_to(tree)  # wixl takes only relative sources
        major, minor, patch = release(version)
        command = ["wixl", "--arch", "x64", "-D", f"Version={major}.{minor}.{patch}"]
        command += ["-D", f"Next={major}.{minor}.{patch + 1}", "-D", "Tree=tree"]
        _run(*command, "-o", target, PACKAGING / "windows" / "roost.wxs", "files.wxs", cwd=work)
    statements = re.findall(r"^([A-Z].*);$", (PACKAGING / "windows/roost.sql").read_text(), re.M)
    _run("msibuild", target, "-q", *statements)


def personalise(package: Path, properties: Mapping[str, str]) -> None:
    """Windows would take a package that it knows for a repair, and use the copy that it kept."""
    statements = [
        f"INSERT INTO Property (Property, Value) VALUES ('{name}', '{value}')"
        for name, value in properties.items()
    ]
    statements.append(f"UPDATE Property SET Value='{_guid()}' WHERE Property='ProductCode'")
    _run("msibuild", package, "-q", *statements)
    _run("msibuild", package, "-s", "Roost", "Roost", "x64;1033", _guid())


def _guid() -> str:
    return f"{{{str(uuid.uuid4()).upper()}}}"


def _fragment(tree: Path, marker: Path) -> Element:
    """A component for each folder: with one for each file, installing takes much longer."""
    top = Element("Wix", xmlns="http://schemas.microsoft.com/wix/2006/wi")
    fragment = SubElement(top, "Fragment")
    group = SubElement(fragment, "ComponentGroup", Id="Files")

    def describe(folder: Path, element: Element, sources: list[str]) -> None:
        for path in sorted((tree / folder).iterdir()):
            inner = folder / path.name
            if path.is_dir():
                key = "RUNTIME" if inner == Path("runtime") else _key("Folder", inner)
                describe(inner, SubElement(element, "Directory", Id=key, Name=path.name), [])
            elif str(inner) not in _IN_THE_PRODUCT:
                sources.append(f"tree/{inner}")
        if sources:
            key, guid = _key("Files", folder), str(uuid.uuid5(_COMPONENTS, str(folder))).upper()
            component = SubElement(element, "Component", Id=key, Guid=guid, Win64="yes")
            SubElement(group, "ComponentRef", Id=key)
            for source in sources:
                SubElement(component, "File", Id=_key("File", source), Source=source)
            component[0].set("KeyPath", "yes")

    describe(Path(), SubElement(fragment, "DirectoryRef", Id="INSTALLDIR"), [marker.name])
    return top


def _key(kind: str, path: Path | str) -> str:
    return kind + hashlib.sha256(str(path).encode()).hexdigest()[:20]


def _run(*command: str | Path, cwd: str | None = None) -> None:
    tool = str(command[0])
    if not shutil.which(tool):
        raise Refusal(
            f"The MSI needs the program {tool} on the portal's machine. Install it with "
            f'"{how_to_install([TOOLS[tool]])}".',
            code="missing_tool",
            status=409,
        )
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Refusal(f"{tool} failed on the MSI: {done.stderr[-1500:]}", code="tool_failed")

"""Wraps a system's folder as each of its installers."""

import hashlib
from pathlib import Path

from portal.installers.building import archives, trees
from portal.installers.building.archives import Link
from portal.installers.building.parts import PACKAGING

BUNDLE_FOLDER, ZIP_FOLDER = "roost-agent", "Roost"
_HOME = f"opt/{BUNDLE_FOLDER}"
_UNIT = "roost-agent.service"


def write_bundle(tree: Path, version: str, target: Path) -> None:
    files = archives.read_tree(tree, f"{BUNDLE_FOLDER}/")
    for name in ("run-agent", _UNIT):
        files[f"{BUNDLE_FOLDER}/{name}"] = (PACKAGING / "linux" / name).read_bytes()
    target.write_bytes(archives.tar_gz(files))


def write_deb(tree: Path, version: str, target: Path) -> None:
    files = archives.read_tree(tree, f"{_HOME}/")
    files[f"{_HOME}/installed-by"] = b"deb\n"
    files[f"lib/systemd/system/{_UNIT}"] = (PACKAGING / "linux" / _UNIT).read_bytes()
    links = {f"usr/bin/{name}": Link(f"/{_HOME}/bin/{name}") for name in trees.COMMANDS}
    size_kb = sum(map(len, files.values())) // 1024
    control = {
        name: trees.filled(f"linux/debian/{name}", VERSION=version, KB=size_kb).encode()
        for name in ("control", "postinst", "prerm", "postrm")
    }
    control["md5sums"] = "".join(
        f"{hashlib.md5(data, usedforsecurity=False).hexdigest()}  {name}\n"
        for name, data in sorted(files.items())
    ).encode()
    target.write_bytes(archives.deb(control, archives.tar_gz({**files, **links})))


def write_zip(tree: Path, version: str, target: Path) -> None:
    files = archives.read_tree(tree, f"{ZIP_FOLDER}/")
    for name in ("run-agent.cmd", "agent.conf"):
        text = (PACKAGING / "windows" / name).read_text()
        files[f"{ZIP_FOLDER}/{name}"] = text.replace("\n", "\r\n").encode()
    archives.add_to_zip(target, files)

"""Tar, zip and Debian archives, whose bytes depend only on their files' names and contents."""

import gzip
import io
import tarfile
import zipfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

_EPOCH = 1_577_836_800  # 2020: some tools warn of a time near 0
_AR_MAGIC, _AR_HEADER_BYTES = b"!<arch>\n", 60


class Link(NamedTuple):
    target: str


class Secret(NamedTuple):
    data: bytes


Files = Mapping[str, bytes | Link | Secret]


def read_tree(tree: Path, prefix: str) -> dict[str, bytes]:
    found = (path for path in tree.rglob("*") if path.is_file())
    return {f"{prefix}{path.relative_to(tree)}": path.read_bytes() for path in found}


def tar_gz(files: Files, *, ends: bool = True) -> bytes:
    """Without its end, it may stand before another .tar.gz, and the two are read as one."""
    folders = {str(parent) for name in files for parent in PurePosixPath(name).parents} - {"."}
    blocks = io.BytesIO()
    with tarfile.open(fileobj=blocks, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for name in sorted({*folders, *files}):
            entry, data = _entry(name, files.get(name))
            archive.addfile(entry, io.BytesIO(data))
        length = archive.offset
    return gzip.compress(blocks.getbuffer()[: None if ends else length], 6, mtime=0)


def _entry(name: str, content: bytes | Link | Secret | None) -> tuple[tarfile.TarInfo, bytes]:
    entry, data = tarfile.TarInfo(name), b""
    entry.mtime, entry.uname, entry.gname, entry.mode = _EPOCH, "root", "root", 0o755
    match content:
        case None:
            entry.type = tarfile.DIRTYPE
        case Link(target):
            entry.type, entry.linkname = tarfile.SYMTYPE, target
        case Secret(data):
            entry.mode = 0o600
        case bytes(data) if not data.startswith((b"#!", b"\x7fELF")):
            entry.mode = 0o644
        case bytes(data):
            pass
    entry.size = len(data)
    return entry, data


def add_to_zip(target: Path, files: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(target, "a") as archive:
        for name, data in sorted(files.items()):
            entry = zipfile.ZipInfo(name, (2020, 1, 1, 0, 0, 0))
            entry.external_attr = (0o100755 if name.endswith(".exe") else 0o100644) << 16
            archive.writestr(entry, data, zipfile.ZIP_DEFLATED)


def deb(control: Files, data_tar_gz: bytes) -> bytes:
    members = {
        "debian-binary": b"2.0\n",
        "control.tar.gz": tar_gz(control),
        "data.tar.gz": data_tar_gz,
    }
    return _AR_MAGIC + b"".join(
        f"{name:<16}{_EPOCH:<12}{0:<6}{0:<6}{100644:<8}{len(data):<10}`\n".encode()
        + data
        + b"\n" * (len(data) % 2)
        for name, data in members.items()
    )


def read_deb(package: bytes) -> tuple[dict[str, bytes], bytes]:
    """The arguments from which `deb` made it."""
    members, stream = [], io.BytesIO(package[len(_AR_MAGIC) :])
    while header := stream.read(_AR_HEADER_BYTES):
        members.append(stream.read(size := int(header[48:58])))
        stream.read(size % 2)
    with tarfile.open(fileobj=io.BytesIO(members[1])) as control:
        opened = {entry.name: control.extractfile(entry) for entry in control}
        return {name: file.read() for name, file in opened.items() if file}, members[2]

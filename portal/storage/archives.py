"""Unpacks an uploaded zip into a manifest."""

import posixpath
import stat
import zipfile
import zlib
from typing import IO, cast

import msgspec

from portal.refusals import Refusal
from portal.space import quotas
from portal.storage import blobs, folders, integrity
from portal.storage.intake import Intake, taking_in
from portal.storage.store import check_room
from roost.manifest import Entry, Manifest

# A zip may expand to the larger of these.
MAX_EXPANDED_BYTES = 2 * 2**30
MAX_EXPANSION = 100
MAX_MEMBERS = 50_000
MAX_INDEX_BYTES = 16 * 2**20
_MAX_LINK_HOPS = 8
_ENCRYPTED = 0x1
_MEMBER = b"PK\x01\x02"  # starts each entry of the index
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OverflowError, ValueError)

Members = dict[str, zipfile.ZipInfo]


class _BoundedReader:
    """zipfile reads an index whole and makes an object of each entry. This looks first."""

    def __init__(self, file: IO[bytes], size: int, name: str) -> None:
        self._file, self._size, self._name = file, size, name
        self.tell, self.seekable = file.tell, file.seekable
        self.reading_index = True

    def seek(self, offset: int, whence: int = 0) -> int:
        if whence == 0 and not 0 <= offset <= self._size:
            raise zipfile.BadZipFile("an offset lies outside the file")
        return self._file.seek(offset, whence)

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(min(size, MAX_INDEX_BYTES))
        if self.reading_index and (size > MAX_INDEX_BYTES or data.count(_MEMBER) > MAX_MEMBERS):
            raise _refusal(
                self._name,
                f"has more than {MAX_MEMBERS:,} members, or an index of over "
                f"{MAX_INDEX_BYTES:,} bytes. Unzip it, and upload the folder.",
                "too_large",
            )
        return data


def unpack(holder: str, sha256: str, name: str) -> Manifest:
    """Stores the members of a zip that the holder has uploaded."""
    if not blobs.reserve(holder, [sha256]):
        raise _refusal(name, "has not been uploaded. Upload it first.", "missing_content")
    try:
        return _unpack(holder, sha256, name)
    except Refusal as refusal:
        if refusal.code == "bad_zip" and (problem := integrity.check(sha256)):
            raise blobs.Damaged(sha256, problem, name) from None
        raise


def _unpack(holder: str, sha256: str, name: str) -> Manifest:
    file, size = blobs.open_blob(sha256)
    with file, _open(_BoundedReader(file, size, name), name) as archive:
        members = _members(archive, name)
        _check_expansion(members, size, name)
        expanded = sum(member.file_size for member in members.values())
        quotas.check_upload(holder, expanded, f'the contents of "{name}"')
        with taking_in(holder, f'the contents of "{name}"') as intake:
            return _without_top_directory(_extract(archive, members, intake, name))


def _open(reader: _BoundedReader, name: str) -> zipfile.ZipFile:
    try:
        archive = zipfile.ZipFile(cast(IO[bytes], reader), metadata_encoding="utf-8")
    except UnicodeDecodeError:
        raise _refusal(
            name, "has file names that are not in UTF-8. Unzip it, and upload the folder."
        ) from None
    except _DAMAGE:
        raise _refusal(name, "is not a zip file, or is cut short. Make the zip again.") from None
    reader.reading_index = False
    return archive


def _members(archive: zipfile.ZipFile, name: str) -> Members:
    """By path; a directory's ends with a slash."""
    members: Members = {}
    for member in archive.infolist():
        path = member.orig_filename.replace("\\", "/")
        parts = [part for part in path.split("/") if part not in ("", ".")]
        if not parts or "__MACOSX" in parts:
            continue
        tidy = "/".join(parts)
        folders.check(path if path.startswith("/") else tidy)
        if path.endswith("/") or stat.S_ISDIR(_mode(member)):
            tidy += "/"
        elif tidy in members:
            raise _refusal(name, f'holds "{tidy}" twice. Make the zip again.')
        else:
            _check_readable(member, tidy, name)
        members[tidy] = member
    if not members:
        raise _refusal(name, "is empty.")
    return members


def _check_readable(member: zipfile.ZipInfo, path: str, name: str) -> None:
    if member.flag_bits & _ENCRYPTED:
        raise _refusal(name, f'needs a password for "{path}". Unzip it, and upload the folder.')
    # zipfile expands the other methods without a bound on memory, or not at all.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise _refusal(
            name,
            f'compresses "{path}" by a method other than Deflate. Unzip it, and upload the folder.',
        )


def _check_expansion(members: Members, zip_size: int, name: str) -> None:
    expanded = sum(member.file_size for member in members.values())
    allowed = max(MAX_EXPANDED_BYTES, MAX_EXPANSION * zip_size)
    if expanded > allowed:
        raise _refusal(
            name,
            f"expands to {expanded:,} bytes; a zip of its size may expand to {allowed:,}. "
            "Unzip it, and upload the folder.",
            "too_large",
        )
    check_room(expanded, f'the contents of "{name}"')


def _extract(archive: zipfile.ZipFile, members: Members, intake: Intake, name: str) -> Manifest:
    files: dict[str, Entry] = {}
    links: dict[str, str] = {}
    for path, member in members.items():
        if path.endswith("/"):
            continue
        try:
            with archive.open(member) as source:
                if stat.S_ISLNK(_mode(member)):
                    links[path] = source.read(folders.MAX_PATH_BYTES).decode()
                    continue
                sha256 = intake.add_unnamed(source, member.file_size)
        except _DAMAGE:
            raise _refusal(name, f'is damaged at "{path}". Make the zip again.') from None
        files[path] = Entry(path, sha256, member.file_size, bool(_mode(member) & stat.S_IXUSR))
    copies = [_followed(path, links, files, name) for path in links]
    return Manifest([*files.values(), *copies], [p[:-1] for p in members if p.endswith("/")])


def _followed(path: str, links: dict[str, str], files: dict[str, Entry], name: str) -> Entry:
    """A folder has no links, so a link becomes a copy of the file that it leads to."""
    target = path
    for _ in range(_MAX_LINK_HOPS):
        target = posixpath.normpath(posixpath.join(posixpath.dirname(target), links[target]))
        if target in files:
            return msgspec.structs.replace(files[target], path=path)
        if target not in links:
            break
    raise _refusal(
        name,
        f'holds the link "{path}", which does not lead to a file in the zip. '
        "Make the zip again, with links followed.",
    )


def _without_top_directory(manifest: Manifest) -> Manifest:
    paths = [file.path for file in manifest.files] + [f"{path}/" for path in manifest.directories]
    top = paths[0].partition("/")[0] + "/"
    if not all(path.startswith(top) for path in paths):
        return manifest
    return Manifest(
        [msgspec.structs.replace(file, path=file.path[len(top) :]) for file in manifest.files],
        [path[len(top) :] for path in manifest.directories if path.startswith(top)],
    )


def _mode(member: zipfile.ZipInfo) -> int:
    return member.external_attr >> 16


def _refusal(name: str, problem: str, code: str = "bad_zip") -> Refusal:
    return Refusal(f'"{name}" {problem}', code=code, status=413 if code == "too_large" else 400)

"""Uploads files from this machine as a folder."""

import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
import requests

from roost.hash_cache import HashCache
from roost.manifest import BadPath, Entry, Manifest, check_path
from roost.transfer import (
    PATIENCE_SECONDS,
    Blobs,
    LocalFile,
    Progress,
    TransferError,
    hash_file,
    using_file,
)
from roost.transfer_link import Link


class _Folder(msgspec.Struct):
    id: str


def upload_folder(
    session: requests.Session,
    portal_url: str,
    files: Mapping[str, Path],
    progress: Progress | None = None,
    hashing: Progress | None = None,
) -> tuple[str, Manifest]:
    """`files` maps each path in the folder to a file, or to a directory that stays empty.

    `hashing` follows the reading of new and changed files, and then `progress` the sending.
    """
    api = f"{portal_url.rstrip('/')}/api/v1"
    # A portal that is down is reported at once; one that goes down later is waited for.
    Link(session, api, patience=0).ask("blobs/missing", {"sha256s": []}, dict)
    with HashCache() as cache:
        manifest = _describe(files, cache, hashing)
        try:
            Blobs(session, f"{api}/blobs").upload(
                (LocalFile(files[file.path], file.sha256, file.size) for file in manifest.files),
                progress,
                ask_for_room=True,
            )
        except TransferError as error:
            if error.code == "wrong_hash":
                cache.forget(files.values())
            raise
    return Link(session, api, PATIENCE_SECONDS).ask("folders/", manifest, _Folder).id, manifest


def _describe(files: Mapping[str, Path], cache: HashCache, hashing: Progress | None) -> Manifest:
    found = {path: _look_at(path, source) for path, source in files.items()}
    regular = {path: info for path, info in found.items() if stat.S_ISREG(info.st_mode)}
    known = {path: cache.get(files[path], info) for path, info in regular.items()}
    count = _counter(sum(info.st_size for p, info in regular.items() if not known[p]), hashing)
    manifest = Manifest(directories=[path for path in found if path not in regular])
    for path, info in regular.items():
        sha256 = known[path]
        if sha256 is None:
            with using_file(files[path], "read"):
                sha256 = hash_file(files[path], count)
            cache.put(files[path], info, sha256)
        # Windows has no such bit: Python makes one up from the name's ending.
        executable = os.name != "nt" and bool(info.st_mode & stat.S_IXUSR)
        manifest.files.append(Entry(path, sha256, info.st_size, executable))
    return manifest


def _look_at(path: str, source: Path) -> os.stat_result:
    try:
        check_path(path)
        path.encode()
    except BadPath as error:
        raise TransferError(str(error), code="bad_path") from None
    except UnicodeEncodeError:
        message = f"The name {path!a} is not valid Unicode. Rename the file."
        raise TransferError(message, code="bad_path") from None
    with using_file(source, "read"):
        info = os.stat(source)
    if not (stat.S_ISREG(info.st_mode) or stat.S_ISDIR(info.st_mode)):
        message = f'"{source}" is a pipe, socket or device. Only files can be uploaded.'
        raise TransferError(message, code="cannot_read")
    return info


def _counter(total: int, progress: Progress | None) -> Callable[[int], None] | None:
    if progress is None:
        return None
    done = 0

    def count(length: int) -> None:
        nonlocal done
        done += length
        progress(done, total)

    return count

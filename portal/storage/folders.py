"""Folders: checked manifests of blobs that their owner holds."""

import hashlib
import itertools
import re
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from threading import Lock

import msgspec

from portal import db
from portal.accounts.models import User
from portal.prepared import Lookup
from portal.refusals import Refusal
from portal.storage import blobs, bulk, clock, locks
from portal.storage.models import Folder, FolderEntry
from portal.storage.store import SHA256, reporting_full_disk
from roost.manifest import BadPath, Entry, Manifest, check_path
from roost.submit.views import ManifestView

MAX_ENTRIES = 100_000
MAX_PATH_BYTES = 1024
_ENTRIES_AT_A_TIME = 5000
_MAX_CACHED_ENTRIES = 100_000
_VIEW_COST = 20  # of an empty view, in entries

# A machine may be a Windows one, where these leave the folder too.
_ESCAPES_ON_WINDOWS = re.compile(r"^\\|^[A-Za-z]:[/\\]|(^|[/\\])\.\.($|[/\\])")
_OWNED = Lookup(Folder, "id = %s AND owner_id = %s AND complete")


def owned(owner: User, folder_id: str) -> Folder:
    """Another user's folder is refused exactly as one that does not exist."""
    folder = _OWNED.first(folder_id, owner.pk) if folder_id.isalnum() else None
    if folder is None:
        raise _no_folder()
    return folder


def pin(folder_id: str) -> None:
    """For the transaction that names a folder. From then on it lasts as long as its names do."""
    locks.referring()
    taken_up = "UPDATE storage_folder SET wanted = NULL WHERE complete AND id IN"
    if not bulk.change_in(taken_up, [folder_id]):
        raise _no_folder()


def _no_folder() -> Refusal:
    return Refusal("You have no such folder. Upload it again.", code="not_found", status=404)


def create(owner: User, manifest: Manifest) -> Folder:
    """The owner's folder with this content, which is made unless it exists."""
    manifest = _tidied(manifest)
    _check_held(owner, manifest.files)
    digest = hashlib.sha256(msgspec.json.encode(manifest)).hexdigest()
    same = Folder.objects.filter(owner=owner, digest=digest, complete=True)
    with reporting_full_disk("the folder's list of files"), bulk.with_room(len(manifest.files)):
        if folder := same.first():
            with db.write():
                locks.referring()
                if same.filter(pk=folder.pk).update(wanted=clock.in_query()):
                    _take_up(owner, manifest.files)
                    return folder
        return _write(owner, manifest, digest)


def extended(base: Manifest, further: Manifest, at: str = "") -> Manifest:
    """`base` with `further` laid over it, in the directory `at`."""
    prefix = f"{at.removesuffix('/')}/" if at else ""
    if at:
        check(prefix[:-1])
        further = Manifest(
            [msgspec.structs.replace(file, path=prefix + file.path) for file in further.files],
            [prefix[:-1], *(prefix + path for path in further.directories)],
        )
    replaced = {file.path for file in further.files}
    kept = [file for file in base.files if file.path not in replaced]
    return Manifest(kept + further.files, base.directories + further.directories)


def rows(folder_id: str) -> Iterator[tuple[str, str | None, int, bool]]:
    """Each entry's path, hash, size and exec bit. No cursor stays open for a slow reader."""
    entries = FolderEntry.objects.filter(folder_id=folder_id).order_by("id")
    columns = entries.values_list("id", "path", "blob_id", "size", "executable")
    last = 0
    while some := list(columns.filter(id__gt=last)[:_ENTRIES_AT_A_TIME]):
        yield from (row[1:] for row in some)
        last = some[-1][0]
    if not Folder.objects.filter(pk=folder_id, complete=True).exists():  # or a part looks whole
        raise _no_folder()


def manifest_of(folder_id: str) -> Manifest:
    manifest = Manifest()
    for path, sha256, size, executable in rows(folder_id):
        if sha256 is None:
            manifest.directories.append(path)
        else:
            manifest.files.append(Entry(path, sha256, size, executable))
    return manifest


class _Views:
    """The views last used, up to a total number of entries."""

    def __init__(self) -> None:
        self._views: OrderedDict[str, tuple[ManifestView, int]] = OrderedDict()
        self._total = 0
        self._lock = Lock()

    def get(self, folder_id: str) -> ManifestView:
        with self._lock:
            if folder_id in self._views:
                self._views.move_to_end(folder_id)
                return self._views[folder_id][0]
        manifest = manifest_of(folder_id)
        made = ManifestView(manifest, blobs.read)
        cost = len(manifest.files) + len(manifest.directories) + _VIEW_COST
        with self._lock:
            if folder_id not in self._views:
                self._views[folder_id] = made, cost
                self._total += cost
            while self._total > _MAX_CACHED_ENTRIES and len(self._views) > 2:
                self._total -= self._views.popitem(last=False)[1][1]
        return made


view = _Views().get


def check(path: str) -> None:
    """Refuses a path that would not stay inside a folder on every machine."""
    if len(path.encode(errors="replace")) > MAX_PATH_BYTES:
        raise _bad_path(
            path[:100], f'The path "{path[:100]}..." is longer than {MAX_PATH_BYTES:,} bytes.'
        )
    try:
        check_path(path)
    except BadPath as error:
        raise _bad_path(path, str(error)) from None
    if _ESCAPES_ON_WINDOWS.search(path):
        raise _bad_path(path, f'The path "{path}" would leave its folder on Windows. Rename it.')


def check_count(count: int) -> None:
    if count > MAX_ENTRIES:
        raise Refusal(
            f"The folder has {count:,} entries; it may have {MAX_ENTRIES:,}. "
            "Pack small files into an archive that the job unpacks.",
            code="too_many_files",
            status=413,
        )


def _tidied(manifest: Manifest) -> Manifest:
    """Checked and sorted, with only those directories that nothing else implies."""
    check_count(len(manifest.files) + len(manifest.directories))
    entries: list[tuple[str, Entry | None]] = [(file.path, file) for file in manifest.files]
    entries += [(path, None) for path in set(manifest.directories)]
    for path, _ in entries:
        check(path)
    # In this order, whatever lies inside a path comes right after it.
    entries.sort(key=lambda entry: (entry[0].replace("/", "\0"), entry[1] is None))
    _check_directory_count(path for path, _ in entries)
    tidy = Manifest()
    for (path, file), (following, _) in itertools.pairwise([*entries, ("", None)]):
        holds_more = following.startswith(f"{path}/")
        if file is None:
            if not holds_more:
                tidy.directories.append(path)
        elif following == path:
            raise _bad_path(path, f'The path "{path}" appears twice in the folder.')
        elif holds_more:
            raise _bad_path(path, f'"{path}" is both a file and the directory of "{following}".')
        else:
            tidy.files.append(file)
    return tidy


def _check_directory_count(sorted_paths: Iterable[str]) -> None:
    """A few deep paths can imply very many directories, and a view keeps each in memory."""
    count, previous = 0, ""
    for path in sorted_paths:
        end = path.rfind("/")
        while end > 0 and not previous.startswith(path[: end + 1]):
            count += 1
            end = path.rfind("/", 0, end)
        previous = path
        if count > MAX_ENTRIES:
            raise Refusal(
                f"The folder has more than {MAX_ENTRIES:,} directories. "
                "Pack some into an archive that the job unpacks.",
                code="too_many_files",
                status=413,
            )


def _check_held(owner: User, files: Sequence[Entry]) -> None:
    held = blobs.held_sizes(
        blobs.user_holder(owner.pk), (f.sha256 for f in files if SHA256.fullmatch(f.sha256))
    )
    for file in files:
        if file.sha256 not in held:
            raise Refusal(
                f'You have not uploaded the content of "{file.path}" '
                f"(SHA-256 {file.sha256[:64]}). Upload it first.",
                code="missing_content",
                extra={"path": file.path},
            )
        if held[file.sha256] != file.size:
            raise Refusal(
                f'"{file.path}" is listed with {file.size:,} bytes, '
                f"but its content has {held[file.sha256]:,}.",
                code="wrong_size",
                extra={"path": file.path},
            )


def _take_up(owner: User, files: Sequence[Entry]) -> None:
    """These holdings now last as long as a folder names them. Refuses if one has just gone."""
    locks.referring(holder := blobs.user_holder(owner.pk))
    sha256s = sorted({file.sha256 for file in files})
    taken_up = "UPDATE storage_holding SET wanted = NULL WHERE holder = %s AND blob_id IN"
    if bulk.change_in(taken_up, sha256s, holder) < len(sha256s):
        _check_held(owner, files)


def _write(owner: User, manifest: Manifest, digest: str) -> Folder:
    """Commits in chunks, so that other writers get in between. The last one reveals the folder."""
    folder = Folder(
        owner=owner,
        digest=digest,
        files=len(manifest.files),
        bytes=sum(file.size for file in manifest.files),
        wanted=clock.now(),
    )
    values: list[tuple[object, ...]] = [
        *((folder.id, f.path, f.sha256, f.size, f.executable) for f in manifest.files),
        *((folder.id, path, None, 0, False) for path in manifest.directories),
    ]
    commits = list(bulk.slices(values, _ENTRIES_AT_A_TIME)) or [[]]
    for number, some in enumerate(commits):
        with db.write():
            _take_up(owner, manifest.files[number * _ENTRIES_AT_A_TIME :][:_ENTRIES_AT_A_TIME])
            folder.complete = some is commits[-1]
            unharmed = Folder.objects.filter(pk=folder.pk, digest=digest)
            if not number:
                folder.save(force_insert=True)
            elif not unharmed.update(complete=folder.complete):  # its owner has dropped it
                raise _no_folder()
            bulk.insert("storage_folderentry (folder_id, path, blob_id, size, executable)", some)
    return folder


def _bad_path(path: str, message: str) -> Refusal:
    return Refusal(message, code="bad_path", extra={"path": path})

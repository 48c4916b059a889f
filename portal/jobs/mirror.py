"""Copies results to a share as plain folders, USER/BATCH NAME/, for people who use Explorer."""

import hashlib
import logging
import os
import secrets
import stat
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from django.conf import settings
from msgspec.structs import replace

from portal import housekeeping
from portal.accounts.models import User
from portal.data_folder import DataFolder
from portal.refusals import Refusal
from portal.storage import blobs
from roost.layout import Layout, spelled_for_windows
from roost.records import Result
from roost.submit import paths

from . import results
from .models import Batch

log = logging.getLogger(__name__)
_MAX_NAME_BYTES = 80
_PROBLEM = "mirror_problem"
_DIRECTORY = os.O_RDONLY | getattr(os, "O_DIRECTORY", 0)
_NO_LINK = getattr(os, "O_NOFOLLOW", 0)


class _Health:
    """In the data folder, since a worker mirrors and a web process tells the admins."""

    @property
    def problem(self) -> str:
        """Of the last round."""
        return DataFolder(settings.ROOST_DATA).recall(_PROBLEM) if settings.ROOST_MIRROR else ""

    def note(self, problem: str) -> None:
        if problem != self.problem:
            DataFolder(settings.ROOST_DATA).store(_PROBLEM, problem)
            if problem:
                log.warning("%s", problem)


health = _Health()


def mirror_due() -> None:
    """A batch is copied when it has nothing left to run: only then is each name's place known."""
    if not settings.ROOST_MIRROR:
        return
    problem = ""
    due = Batch.objects.filter(unmirrored=True, idle=0, running=0).defer("source")
    for batch in due.select_related("owner").order_by("-pk")[:1000]:
        try:
            _copy(batch)
        except (OSError, Refusal) as error:
            problem = (
                problem or f"Batch {batch.pk} is not mirrored to {settings.ROOST_MIRROR}: {error}"
            )
            continue
        if housekeeping.stopping.is_set():
            return
        due.filter(pk=batch.pk, revision=batch.revision, finished=batch.finished).update(
            unmirrored=False
        )
    health.note(problem.strip())


def _copy(batch: Batch) -> None:
    def of_batch() -> Iterator[Result]:
        for result in results.laid_out(batch):
            place = result.destination and spelled_for_windows(result.destination)
            yield replace(result, path=spelled_for_windows(result.path), destination=place)

    top = [_folder_of(batch.owner), _one_name(f"{batch.pk} {batch.name}")]
    layout = Layout(batch.pk, of_batch(), paths.fold)
    for result in of_batch():
        if housekeeping.stopping.is_set():
            return
        *above, name = spelled_for_windows(layout.place(result)).split("/")
        is_directory = result.kind == "directory"
        with _directory([*top, *above, *([name] if is_directory else [])]) as directory:
            if not is_directory and not _is_current(directory, name, result):
                _write(directory, name, result)


def _folder_of(user: User) -> str:
    """A name that Windows cannot hold is respelled, and must not become another user's."""
    name = _one_name(user.username)
    return name if name == user.username else f"{name} ({user.pk})"


def _one_name(text: str) -> str:
    short = text.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return spelled_for_windows(short.replace("/", "_").replace(":", "_").strip())


@contextmanager
def _directory(names: Sequence[str]) -> Iterator[int]:
    """Users may write to the share, so no link in it is followed. Rights come from the parent."""
    with ExitStack() as opened:
        # The root is never made: if it is missing, the share is not mounted.
        parent = os.open(settings.ROOST_MIRROR, _DIRECTORY)
        opened.callback(os.close, parent)
        for name in names:
            made = False
            with suppress(FileExistsError):
                os.mkdir(name, dir_fd=parent)
                made = True
            child = os.open(name, _DIRECTORY | _NO_LINK, dir_fd=parent)
            opened.callback(os.close, child)
            if made:
                _set_mode(child, stat.S_IMODE(os.fstat(parent).st_mode))
            parent = child
        yield parent


def _set_mode(descriptor: int, mode: int) -> None:
    with suppress(PermissionError):  # a Windows share keeps its own rights
        os.fchmod(descriptor, mode)


def _is_current(directory: int, name: str, result: Result) -> bool:
    try:
        found = os.stat(name, dir_fd=directory, follow_symlinks=False)
    except FileNotFoundError:
        return False
    if not stat.S_ISREG(found.st_mode) or found.st_size != result.size:
        return False
    with open(
        os.open(name, os.O_RDONLY | os.O_NONBLOCK | _NO_LINK, dir_fd=directory), "rb"
    ) as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == result.sha256


def _write(directory: int, name: str, result: Result) -> None:
    partial = f".roost-{secrets.token_hex(8)}"
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, dir_fd=directory)
    try:
        with open(descriptor, "wb") as file:
            file.writelines(blobs.chunks(result.sha256))
            _set_mode(
                descriptor, os.fstat(directory).st_mode & (0o777 if result.executable else 0o666)
            )
        os.replace(partial, name, src_dir_fd=directory, dst_dir_fd=directory)
    except BaseException:
        os.unlink(partial, dir_fd=directory)
        raise

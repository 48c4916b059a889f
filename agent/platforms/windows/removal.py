"""Removes what a job has left, with more rights than the job had, and so never through a link."""

import contextlib
import ctypes
import errno
import ntpath
import os
import stat
import sys
from ctypes import byref, sizeof
from ctypes.wintypes import BOOLEAN, DWORD

from agent.files import look
from agent.platforms.windows import api, paths
from agent.platforms.windows.structures import FILE_BASIC_INFO

assert sys.platform == "win32"

DELETE, FILE_READ_ATTRIBUTES, FILE_WRITE_ATTRIBUTES = 0x10000, 0x80, 0x100
SHARE_ALL, OPEN_EXISTING = 7, 3
FILE_FLAG_BACKUP_SEMANTICS, FILE_FLAG_OPEN_REPARSE_POINT = 0x2000000, 0x200000
BASIC_INFO, NAME_INFO, DISPOSITION_INFO = 0, 2, 4
ERROR_MORE_DATA = 234
MAX_PATH_CHARACTERS = 2**15 + 8


def _open(path: str, access: int) -> api.Handle:
    flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT
    handle: api.Handle = api.CreateFileW(path, access, SHARE_ALL, None, OPEN_EXISTING, flags, None)
    return handle


def check_inside(file: api.Handle | int, folder: str) -> None:
    """Raises unless the open file really lies in the folder, whatever path it was opened by."""
    text = ctypes.create_unicode_buffer(MAX_PATH_CHARACTERS)
    try:
        api.GetFinalPathNameByHandleW(file, text, len(text), 0)
        path = text.value
    except OSError as error:
        if error.winerror != ERROR_MORE_DATA:  # Wine, past 260 characters
            raise
        api.GetFileInformationByHandleEx(file, NAME_INFO, text, sizeof(text))
        path = ntpath.splitdrive(folder)[0] + ctypes.wstring_at(byref(text, sizeof(DWORD)))
    if not paths.is_inside(path, folder):
        raise OSError(errno.EXDEV, "a link that leads to no file in the job's folder")


def remove_tree(path: str) -> bool:
    """Whether it is gone. A file that something holds open stays, and all else goes."""
    try:
        parent = paths.extended(os.path.realpath(ntpath.dirname(path), strict=True))
    except OSError:
        return not os.path.lexists(path)
    root = ntpath.join(parent, ntpath.basename(path))
    pending, folders = [root], []
    while pending:
        place = pending.pop()
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(look(place).st_mode):
                folders.append(place)
                pending += [f"{place}\\{name}" for name in os.listdir(place)]
            else:
                _delete(place, root)
    for folder in reversed(folders):
        with contextlib.suppress(OSError):
            _delete(folder, root)
    return not os.path.lexists(root)


def _delete(path: str, root: str) -> None:
    """Another job may swap a folder for a junction meanwhile, so only the open file counts."""
    with _open(path, DELETE | FILE_READ_ATTRIBUTES) as file:
        check_inside(file, root)
        facts = FILE_BASIC_INFO()
        api.GetFileInformationByHandleEx(file, BASIC_INFO, byref(facts), sizeof(facts))
        if facts.FileAttributes & stat.FILE_ATTRIBUTE_READONLY:
            _make_writable(path, root)
        api.SetFileInformationByHandle(file, DISPOSITION_INFO, byref(BOOLEAN(True)), 1)


def _make_writable(path: str, root: str) -> None:
    with _open(path, FILE_WRITE_ATTRIBUTES | FILE_READ_ATTRIBUTES) as file:
        check_inside(file, root)
        facts = FILE_BASIC_INFO(FileAttributes=stat.FILE_ATTRIBUTE_NORMAL)
        api.SetFileInformationByHandle(file, BASIC_INFO, byref(facts), sizeof(facts))

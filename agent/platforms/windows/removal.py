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
BASIC_INFO, DISPOSITION_INFO = 0, 4


def _open(path: str, access: int) -> api.Handle:
    flags = FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT
    handle: api.Handle = api.CreateFileW(path, access, SHARE_ALL, None, OPEN_EXISTING, flags, None)
    return handle


def true_path(handle: api.Handle | int) -> str:
    size = DWORD(api.GetFinalPathNameByHandleW(handle, None, 0, 0) + 1)
    text = ctypes.create_unicode_buffer(size.value)
    api.GetFinalPathNameByHandleW(handle, text, size, 0)
    return text.value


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
        _check_inside(file, root)
        facts = FILE_BASIC_INFO()
        api.GetFileInformationByHandleEx(file, BASIC_INFO, byref(facts), sizeof(facts))
        if facts.FileAttributes & stat.FILE_ATTRIBUTE_READONLY:
            _make_writable(path, root)
        api.SetFileInformationByHandle(file, DISPOSITION_INFO, byref(BOOLEAN(True)), 1)


def _make_writable(path: str, root: str) -> None:
    with _open(path, FILE_WRITE_ATTRIBUTES | FILE_READ_ATTRIBUTES) as file:
        _check_inside(file, root)
        facts = FILE_BASIC_INFO(FileAttributes=stat.FILE_ATTRIBUTE_NORMAL)
        api.SetFileInformationByHandle(file, BASIC_INFO, byref(facts), sizeof(facts))


def _check_inside(file: api.Handle, root: str) -> None:
    if not paths.is_inside(true_path(file), root):
        raise OSError(errno.EXDEV, "it lies outside the folder")

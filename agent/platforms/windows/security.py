"""Who this process is, who may open a folder, and acting with a job's rights."""

import contextlib
import ctypes
import os
import stat
import sys
from collections.abc import Iterator
from ctypes import byref, c_void_p
from ctypes.wintypes import BOOL, DWORD
from functools import cache
from pathlib import Path

from agent.errors import AgentError
from agent.files import look
from agent.platforms.windows import api, paths
from agent.platforms.windows.structures import SECURITY_ATTRIBUTES, TOKEN_PRIVILEGES

assert sys.platform == "win32"

SYSTEM, ADMINISTRATORS = "S-1-5-18", "S-1-5-32-544"
SERVICES = "S-1-5-6"
DISABLE_MAX_PRIVILEGE = 0x1
TOKEN_QUERY, TOKEN_ADJUST_PRIVILEGES = 0x8, 0x20
TOKEN_USER = 1
SE_PRIVILEGE_ENABLED = 2
SE_FILE_OBJECT = 1
OWNER_SECURITY_INFORMATION, DACL_SECURITY_INFORMATION = 1, 4
PROTECTED_DACL_SECURITY_INFORMATION = 0x80000000

# PowerShell and many C libraries list every folder above their own. This is not inherited.
PASSABLE = "(A;;FRFX;;;AU)"
# People at a desktop may list the folder and add files, which are then theirs. Jobs may not.
DROP_BOX = "(A;;0x1200ab;;;IU)(A;OIIO;FA;;;CO)(A;OIIO;SD;;;IU)"


def sandbox_entries(sid: str) -> str:
    """All rights within the folder, but not to rename it or to change who may enter it."""
    return f"(A;;0x1201ff;;;{sid})(A;OICIIO;FA;;;{sid})"


def sid_text(sid: object) -> str:
    text = ctypes.c_wchar_p()
    api.ConvertSidToStringSidW(sid, byref(text))
    try:
        return text.value or ""
    finally:
        api.LocalFree(text)


@contextlib.contextmanager
def binary_sid(text: str) -> Iterator[c_void_p]:
    sid = c_void_p()
    api.ConvertStringSidToSidW(text, byref(sid))
    try:
        yield sid
    finally:
        api.LocalFree(sid)


def _own_token(access: int) -> api.Handle:
    return api.new_handle(api.OpenProcessToken, api.GetCurrentProcess(), access)


def user_of(token: api.Handle) -> str:
    buffer = (c_void_p * 32)()
    api.GetTokenInformation(token, TOKEN_USER, buffer, ctypes.sizeof(buffer), byref(DWORD()))
    return sid_text(buffer[0])


@cache
def own_sid() -> str:
    with _own_token(TOKEN_QUERY) as token:
        return user_of(token)


def is_administrator() -> bool:
    """Whether this thread has an administrator's rights now: elevated, or a service."""
    member = BOOL()
    with binary_sid(ADMINISTRATORS) as sid:
        api.CheckTokenMembership(None, sid, byref(member))
    return bool(member)


def enable_privilege(name: str) -> None:
    """It has no effect in a process that does not hold the privilege."""
    wanted = TOKEN_PRIVILEGES(1, 0, 0, SE_PRIVILEGE_ENABLED)
    api.LookupPrivilegeValueW(None, name, byref(wanted, TOKEN_PRIVILEGES.LowPart.offset))
    with _own_token(TOKEN_ADJUST_PRIVILEGES) as token:
        api.AdjustTokenPrivileges(token, False, byref(wanted), 0, None, None)


def stripped(token: api.Handle) -> api.Handle:
    """A copy with no privileges. A service's logon may impersonate, which is a way to SYSTEM."""
    with binary_sid(SERVICES) as services, binary_sid(ADMINISTRATORS) as administrators:
        groups = (c_void_p * 4)(services, None, administrators, None)  # two SID_AND_ATTRIBUTES
        changes = (DISABLE_MAX_PRIVILEGE, 2, groups, 0, None, 0, None)
        return api.new_handle(api.CreateRestrictedToken, token, *changes)


@contextlib.contextmanager
def acting_as(token: api.Handle | None) -> Iterator[None]:
    """This thread has the token's rights for the while; with None it keeps its own."""
    if token:
        api.ImpersonateLoggedOnUser(token)
    try:
        yield
    finally:
        if token and not api.RevertToSelf():
            os.abort()  # as Microsoft advises: the thread would go on as someone else


@contextlib.contextmanager
def descriptor(entries: str = "") -> Iterator[c_void_p]:
    """Full rights for this account and the system's own, these SDDL entries, and no others."""
    trusted = "".join(f"(A;OICI;FA;;;{sid})" for sid in sorted(_trusted()))
    made = c_void_p()
    api.ConvertStringSecurityDescriptorToSecurityDescriptorW(
        f"D:P{trusted}{entries}", 1, byref(made), None
    )
    try:
        yield made
    finally:
        api.LocalFree(made)


def _trusted() -> set[str]:
    return {SYSTEM, ADMINISTRATORS, own_sid()}


def attributes(made: c_void_p) -> SECURITY_ATTRIBUTES:
    return SECURITY_ATTRIBUTES(ctypes.sizeof(SECURITY_ATTRIBUTES), made, False)


def set_access(folder: str, entries: str = "") -> None:
    """What the folder already holds inherits the change."""
    acl = c_void_p()
    parts = DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION
    with descriptor(entries) as made:
        api.GetSecurityDescriptorDacl(made, byref(BOOL()), byref(acl), byref(BOOL()))
        api.SetNamedSecurityInfoW(folder, SE_FILE_OBJECT, parts, None, None, acl, None)


def _owner_of(path: str) -> str:
    owner, whole = c_void_p(), c_void_p()
    asked = (path, SE_FILE_OBJECT, OWNER_SECURITY_INFORMATION)
    api.GetNamedSecurityInfoW(*asked, byref(owner), None, None, None, byref(whole))
    try:
        return sid_text(owner)
    finally:
        api.LocalFree(whole)


_closed: set[Path] = set()


def make_own_folder(path: Path, entries: str = "") -> None:
    """Anyone may create a folder in ProgramData, so one that is there already is checked."""
    if path in _closed and path.is_dir():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with descriptor(entries) as made:
            api.CreateDirectoryW(paths.extended(str(path)), byref(attributes(made)))
    except FileExistsError:
        if not stat.S_ISDIR(look(str(path)).st_mode) or _owner_of(str(path)) not in _trusted():
            raise AgentError(
                f"{path} belongs to another account, or is a link. Remove it, or run as its owner."
            ) from None
        set_access(str(path), entries)
    _closed.add(path)

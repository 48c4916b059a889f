"""The accounts that jobs run under. A password is random, and is only ever in this process."""

import contextlib
import ctypes
import errno
import logging
import os
import re
import secrets
import sys
import threading
from collections.abc import Iterator
from ctypes import byref, c_void_p
from ctypes.wintypes import DWORD
from dataclasses import dataclass, field

from agent.platforms.windows import api, security
from agent.platforms.windows.structures import LSA_OBJECT_ATTRIBUTES, UNICODE_STRING, USER_INFO_1

assert sys.platform == "win32"

log = logging.getLogger(__name__)
NAME = re.compile(r"roost-([0-9a-f]{6})-[0-9a-f]{6}")  # Windows allows 20 characters
COMMENT = "Runs one Roost job at a time. The Roost agent makes and removes it."
MAX_SPARE = 32
USER_PRIV_USER = 1
VER_NT_DOMAIN_CONTROLLER = 2
UF_SCRIPT, UF_PASSWD_CANT_CHANGE, UF_NORMAL_ACCOUNT, UF_DONT_EXPIRE_PASSWD = 1, 0x40, 0x200, 0x10000
FILTER_NORMAL_ACCOUNT = 2
POLICY_CREATE_ACCOUNT, POLICY_LOOKUP_NAMES = 0x10, 0x800
LOGON32_LOGON_BATCH, LOGON32_LOGON_SERVICE = 4, 5
# Not a secret: this word from lmaccess.h asks Windows to fetch a managed account's password.
SERVICE_ACCOUNT_PASSWORD = "_SA_{262E99C9-6160-4871-ACEC-4E61736B6F21}"
RIGHTS = (
    "SeBatchLogonRight",
    "SeDenyInteractiveLogonRight",
    "SeDenyRemoteInteractiveLogonRight",
    "SeDenyNetworkLogonRight",
)


@dataclass
class Account:
    name: str
    sid: str
    owner: str  # the one user whose jobs it runs
    password: str = field(repr=False)


@dataclass
class Logon:
    token: api.Handle
    name: str
    sid: str
    account: Account | None  # None: the site's managed account, which all jobs share


class Accounts:
    """A local account serves one job at a time, and only ever the jobs of one owner."""

    def __init__(self, agent_id: str, managed: str) -> None:
        self._tag, self.managed = agent_id[:6], managed
        self._spare: list[Account] = []
        self._lock = threading.Lock()  # the service's checks run on a thread

    def log_on(self, owner: str) -> Logon:
        if self.managed:
            return _log_on_managed(self.managed)
        account = self._take_spare(owner) or _create(self._new_name(), owner)
        try:
            _grant(account.sid, RIGHTS)  # each time, since a group policy may have taken them
            token = _log_on(account.name, ".", account.password, LOGON32_LOGON_BATCH)
        except OSError:
            remove(account.name)
            raise
        return Logon(token, account.name, account.sid, account)

    def _take_spare(self, owner: str) -> Account | None:
        with self._lock:
            for account in self._spare:
                if account.owner == owner:
                    self._spare.remove(account)
                    return account
            if len(self._spare) >= MAX_SPARE:
                remove(self._spare.pop(0).name)
        return None

    def _new_name(self) -> str:
        return f"roost-{self._tag}-{secrets.token_hex(3)}"

    def log_off(self, logon: Logon) -> None:
        logon.token.close()
        if logon.account:
            with self._lock:
                self._spare.append(logon.account)

    def remove_spare(self, *, but_one_of: str | None = None) -> None:
        with self._lock:
            kept = [each for each in self._spare if each.owner == but_one_of][:1]
            for account in self._spare:
                if account not in kept:
                    remove(account.name)
            self._spare = kept

    def remove_all(self) -> None:
        """This agent's accounts, also those that it had when it was killed."""
        self._spare.clear()
        for name in existing(self._tag):
            remove(name)


def _log_on(name: str, domain: str | None, password: str, kind: int) -> api.Handle:
    return api.new_handle(api.LogonUserW, name, domain, password, kind, 0)


def _log_on_managed(account: str) -> Logon:
    domain, _, name = account.rpartition("\\")
    if not domain and "@" not in name:
        raise OSError(errno.EINVAL, "JOB_ACCOUNT must name its domain, as in LAB\\roost$")
    sid = _sid_of(account)
    _grant(sid, ("SeServiceLogonRight",))
    with _log_on(name, domain or None, SERVICE_ACCOUNT_PASSWORD, LOGON32_LOGON_SERVICE) as token:
        return Logon(security.stripped(token), account, sid, None)


def _create(name: str, owner: str) -> Account:
    if sys.getwindowsversion().product_type == VER_NT_DOMAIN_CONTROLLER:
        raise OSError(errno.EPERM, "On a domain controller a new account would be the domain's")
    password = f"aA1!{secrets.token_urlsafe(32)}"  # every kind of character that a policy may want
    flags = UF_SCRIPT | UF_NORMAL_ACCOUNT | UF_PASSWD_CANT_CHANGE | UF_DONT_EXPIRE_PASSWD
    user = USER_INFO_1(name, password, 0, USER_PRIV_USER, None, COMMENT, flags, None)
    api.NetUserAdd(None, 1, byref(user), None)
    try:
        return Account(name, _local_sid(name), owner, password)
    except OSError:
        remove(name)
        raise


def remove(name: str) -> None:
    with contextlib.suppress(OSError), _policy(_local_sid(name)) as (policy, sid):
        api.LsaRemoveAccountRights(policy, sid, True, None, 0)
    try:
        api.NetUserDel(None, name)
    except OSError as error:
        log.warning("Cannot remove the account %s: %s.", name, error.strerror)


def existing(tag: str | None = None) -> list[str]:
    """The job accounts on this machine: one agent's, or all."""
    names, count = ctypes.POINTER(ctypes.c_wchar_p)(), DWORD()
    found = (byref(names), api.INFINITE, byref(count), byref(DWORD()), None)
    api.NetUserEnum(None, 0, FILTER_NORMAL_ACCOUNT, *found)
    try:
        matches = [NAME.fullmatch(name) for name in names[: count.value]]
    finally:
        api.NetApiBufferFree(names)
    return [match[0] for match in matches if match and tag in (None, match[1])]


def _local_sid(name: str) -> str:
    """A bare name that is not found would be looked for in the domain."""
    return _sid_of(f"{os.environ['COMPUTERNAME']}\\{name}")


def _sid_of(account: str) -> str:
    sid, domain = ctypes.create_string_buffer(68), ctypes.create_unicode_buffer(256)
    sizes = DWORD(len(sid)), DWORD(len(domain))
    api.LookupAccountNameW(
        None, account, sid, byref(sizes[0]), domain, byref(sizes[1]), byref(DWORD())
    )
    return security.sid_text(sid)


@contextlib.contextmanager
def _policy(sid: str) -> Iterator[tuple[c_void_p, c_void_p]]:
    policy, access = c_void_p(), POLICY_CREATE_ACCOUNT | POLICY_LOOKUP_NAMES
    api.LsaOpenPolicy(None, byref(LSA_OBJECT_ATTRIBUTES()), access, byref(policy))
    try:
        with security.binary_sid(sid) as binary:
            yield policy, binary
    finally:
        api.LsaClose(policy)


def _grant(sid: str, rights: tuple[str, ...]) -> None:
    names = [UNICODE_STRING(2 * len(right), 2 * len(right) + 2, right) for right in rights]
    with _policy(sid) as (policy, binary):
        api.LsaAddAccountRights(policy, binary, (UNICODE_STRING * len(names))(*names), len(names))

"""The portal's certificate authority, in the data folder. It is made when first needed."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

import filelock
import msgspec
from django.conf import settings

from portal.data_folder import DataFolder
from portal.refusals import Refusal
from roost.addresses import pin_of

FILE = "authority.json"
IN_USE = "serves_own_ca"  # a value in the data folder, which each `roost up` writes


class Predecessor(msgspec.Struct, frozen=True):
    """An authority whose key is gone. Those who trust it follow its link to its successor."""

    certificate: str
    link: str


class Authority(msgspec.Struct, frozen=True):
    key: str
    certificate: str
    made: float
    predecessors: list[Predecessor] = []  # the newest first

    @property
    def pin(self) -> str:
        return pin_of(self.certificate)

    def by_pin(self) -> dict[str, str]:
        """Every certificate under which the portal can prove itself, the current one first."""
        known = [self.certificate, *(each.certificate for each in self.predecessors)]
        return {pin_of(certificate): certificate for certificate in known}


def current() -> Authority:
    if found := _stored():
        return found
    with _lock():
        return _stored() or _store(_new())


def in_use() -> bool:
    """Whether the portal last served HTTPS under this authority."""
    return bool(_folder().recall(IN_USE))


def replace() -> Authority:
    """A new authority, which the old one vouches for before its key is dropped."""
    from . import certificates

    def successor(old: Authority) -> Authority:
        new = _new()
        link = certificates.link(new.certificate, old.key, old.certificate)
        predecessors = [Predecessor(old.certificate, link), *old.predecessors]
        return msgspec.structs.replace(new, predecessors=predecessors)

    return _change(successor)


def forget_predecessors() -> Authority:
    return _change(lambda old: msgspec.structs.replace(old, predecessors=[]))


def _change(change: Callable[[Authority], Authority]) -> Authority:
    with _lock():
        return _store(change(_stored() or _new()))


def _new() -> Authority:
    from . import certificates  # most commands need only the pin, and cryptography is slow to load

    return Authority(*certificates.new_authority(), made=time.time())


def _folder() -> DataFolder:
    return DataFolder(settings.ROOST_DATA)


def _lock() -> AbstractContextManager[object]:
    with _folder().explaining_errors():
        return filelock.FileLock(_folder().path / "authority.lock", mode=0o600).acquire()


def _stored() -> Authority | None:
    try:
        text = _folder().recall(FILE)
        return msgspec.json.decode(text, type=Authority) if text else None
    except (msgspec.DecodeError, ValueError):
        raise Refusal(
            f"{_folder().path / FILE} is damaged. Restore it from a backup. If you delete it, "
            "the portal makes a new authority, and every user and machine needs a new token.",
            code="damaged_authority",
            status=503,
        ) from None


def _store(authority: Authority) -> Authority:
    _folder().store(FILE, msgspec.json.encode(authority).decode())
    return authority

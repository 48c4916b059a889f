"""Checks stored blobs against their hashes."""

import hashlib
from concurrent.futures import Future

from portal.storage import blobs
from portal.storage.errands import Errands
from portal.storage.models import Damage

_RECHECKS_PER_ROUND = 200
_checks = Errands[str](2)


def check(sha256: str) -> str:
    """Reads the whole blob. Returns what is wrong with it, which is also recorded, or "".

    A blob that the database does not name has nothing wrong with it. Raises Unavailable.
    """
    try:
        file, size = blobs.open_unchecked(sha256)
        with file, blobs.noting_read_errors(sha256):
            digest, length = hashlib.sha256(), 0
            while chunk := file.read(blobs.READ_BYTES):
                digest.update(chunk)
                length += len(chunk)
        if length != size:
            raise blobs.found_damaged(sha256, blobs.WRONG_SIZE)
        if digest.hexdigest() != sha256:
            raise blobs.found_damaged(sha256, blobs.CORRUPT)
    except blobs.Damaged as damaged:
        return damaged.problem
    except blobs.Gone:
        return ""
    if (marked := Damage.objects.filter(blob=sha256)).exists():
        marked.delete()
    return ""


def check_soon(sha256: str) -> Future[str]:
    return _checks.run(sha256, lambda: check(sha256))


def recheck_missing() -> None:
    """A share that was not mounted for a while has lost nothing."""
    missing = Damage.objects.filter(problem=blobs.MISSING).order_by("?")
    for sha256 in list(missing.values_list("blob", flat=True)[:_RECHECKS_PER_ROUND]):
        check(sha256)

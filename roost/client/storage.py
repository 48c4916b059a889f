"""`Client.storage`: what is stored, quotas, and keeping or deleting batches."""

from itertools import islice
from typing import Literal
from urllib.parse import quote

from roost import storage_records as records

from .connection import Connection

Kind = Literal["user", "group"]


class StorageClient:
    def __init__(self, portal: Connection) -> None:
        self._portal = portal

    def usage(self) -> records.Storage:
        return self._portal.get("storage/", records.Storage)

    def batches(self, limit: int = 20, oldest: bool = False) -> list[records.StoredBatch]:
        """One's own finished batches, the largest or the oldest first."""
        query = {"limit": min(limit, 1000), "order": "oldest" if oldest else "largest"}
        return list(
            islice(self._portal.rows("storage/batches/", records.StoredBatch, **query), limit)
        )

    def batch(self, batch: int) -> records.StoredBatch:
        return self._portal.get(f"batches/{batch}/storage/", records.StoredBatch)

    def keep(self, batch: int, kept: bool = True) -> records.StoredBatch:
        asked = records.Keeping(kept)
        return self._portal.send("PATCH", f"batches/{batch}/storage/", asked, records.StoredBatch)

    def delete(self, batch: int, force: bool = False) -> None:
        """For good. `force`: even if its results have not reached the mirror."""
        self._portal.post(f"batches/{batch}/delete/", records.Deleting(force), type(None))

    def drop_unused(self) -> None:
        self._portal.delete("storage/unused/")

    def everyone(self) -> records.Everyone:
        """This and the following are for admins."""
        return self._portal.get("storage/all/", records.Everyone)

    def set_default_quota(self, size: int | None) -> None:
        self._set(records.Policy(default_quota=size))

    def set_retention(self, days: int | None) -> None:
        self._set(records.Policy(retention_days=days))

    def set_quota(self, kind: Kind, name: str, size: int | None) -> None:
        """None: no limit, whatever the default."""
        self._portal.send("PUT", _quota(kind, name), records.Quota(size), type(None))

    def clear_quota(self, kind: Kind, name: str) -> None:
        self._portal.delete(_quota(kind, name))

    def _set(self, policy: records.Policy) -> None:
        self._portal.send("PATCH", "storage/all/", policy, records.Everyone)


def _quota(kind: Kind, name: str) -> str:
    return f"storage/{kind}s/{quote(name, safe='')}/quota/"

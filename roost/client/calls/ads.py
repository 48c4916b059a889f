"""Jobs and slots as HTCondor's ClassAds. The condor_* commands are built on these calls."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any, Literal

from roost.client.errors import RoostError

from .acting import ActingCalls
from .base import Id, parsed

if TYPE_CHECKING:
    from roost.ad_records import JobAds

Place = Literal["queue", "history", "oldest history"]
_ID_CHARACTERS = 3000  # of one request's address


class AdCalls(ActingCalls):
    def job_ads(
        self,
        ids: Iterable[Id] = (),
        *,
        owners: Collection[str] = (),
        mine: bool = False,
        constraint: str = "",
        attributes: Iterable[str] = (),
        place: Place = "queue",
        page: int = 10_000,
    ) -> Iterator["JobAds"]:
        """The jobs that `ids`, `owners` or `mine` names, or all; read page by page.

        `attributes` narrows each ad to those names and what they refer to.
        """
        from roost.ad_records import JobAds

        route = "ads/queue/" if place == "queue" else "ads/history/"
        query: dict[str, Any] = {"oldest_first": True} if place == "oldest history" else {}
        query |= {"constraint": constraint, "attributes": ",".join(attributes), "limit": page}
        parts = list(_parts(ids))
        if len(parts) > 1 and (owners or mine):
            raise RoostError("Name fewer jobs, or leave the users out.", "invalid")
        for part in parts[:: -1 if place == "history" else 1]:
            whose = {"ids": part, "owners": ",".join(owners), "mine": mine}
            yield from self._portal.rows(route, JobAds, **whose, **query)

    def slot_ads(
        self, constraint: str = "", attributes: Iterable[str] = ()
    ) -> Iterator[dict[str, str]]:
        """The connected machines' slots, and the share that each running job holds."""
        from roost.ad_records import SlotAd

        query: dict[str, Any] = {"constraint": constraint, "attributes": ",".join(attributes)}
        return (slot.ad for slot in self._portal.rows("ads/slots/", SlotAd, **query))

    def is_admin(self) -> bool:
        """Whether the token may see and change other users' jobs."""
        return bool(self._portal.get("me/", dict[str, Any])["is_admin"])

    def set_attributes(self, ids: Iterable[Id], attributes: Mapping[str, str]) -> int:
        """Gives jobs in any state these attributes, each as expression text."""
        return self._act("set", ids, attributes=dict(attributes))


def _parts(ids: Iterable[Id]) -> Iterator[str]:
    """Lists of IDs that each fit in an address, in order and with no job twice."""
    part = ""
    ordered = sorted({parsed(id) for id in ids}, key=lambda each: (each[0], each[1] or 0))
    for batch, named in groupby(ordered, lambda each: each[0]):
        procs = [proc for _, proc in named]
        for id in [str(batch)] if None in procs else (f"{batch}.{proc}" for proc in procs):
            if len(part) > _ID_CHARACTERS:
                yield part
                part = ""
            part += f"{id},"
    yield part

"""Acting on batches and jobs. Each call returns how many jobs it changed."""

from collections.abc import Iterable, Mapping

from roost import ids as identifiers
from roost.records import Changed

from .base import Calls, Id, parsed, texts


class ActingCalls(Calls):
    def hold(self, *ids: Id, reason: str = "", subcode: int = 0) -> int:
        """Holds idle and running jobs. A running job is stopped."""
        return self._act("hold", ids, reason=reason, subcode=subcode)

    def release(self, *ids: Id) -> int:
        """Lets held jobs run."""
        return self._act("release", ids)

    def remove(self, *ids: Id, reason: str = "") -> int:
        """Removes idle, running and held jobs. Their results are kept."""
        return self._act("remove", ids, reason=reason)

    def rerun(self, *ids: Id, failed: bool = False) -> int:
        """Runs finished jobs again, or only the `failed` ones, with no new upload."""
        return self._act("rerun", ids, failed_only=failed)

    def edit(self, id: Id, settings: Mapping[str, object]) -> int:
        """Changes what the next attempts ask for, as in {"request_memory": "4GB"}."""
        return self._act("edit", [id], settings=texts(settings))

    def _act(self, verb: str, ids: Iterable[Id], **details: object) -> int:
        named = [".".join(str(part) for part in parsed(id) if part is not None) for id in ids]
        step = identifiers.MAX_AT_ONCE
        return sum(
            self._portal.post(
                f"{verb}/", {"ids": named[at : at + step], **details}, Changed
            ).changed
            for at in range(0, len(named), step)
        )

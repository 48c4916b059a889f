"""Lays a job's inputs out as in its sandbox, to find names that collide or do not suit Windows."""

from typing import NamedTuple

from roost.submit import paths
from roost.submit.views import FolderView

from . import windows_names
from .remarks import SHOWN_OF_A_KIND, Remarks
from .uploads import Arrival, Parcel

_LARGE = 1000
_KEPT_LAYOUTS = 8


class Objection(NamedTuple):
    """A reason to keep a job off Windows."""

    code: str
    command: str
    subject: str
    reason: str
    certain: bool = True


def objection_to(path: str, command: str) -> Objection | None:
    """What Windows has against the last name of a sandbox path, or against its length."""
    if reason := windows_names.objection(path.rpartition("/")[2]):
        return Objection("windows-name", command, path, f'"{path}" cannot be created: {reason}')
    if len(path) > windows_names.LONG_PATH:
        reason = (
            f'"{path[:40]}...{path[-40:]}" has {len(path)} characters, and with the sandbox\'s '
            "path before it passes the 260 that many Windows programs take"
        )
        return Objection("long-path", command, "", reason, certain=False)
    return None


class _Layout:
    """The names taken so far, on top of those that `below` has."""

    def __init__(self, below: "_Layout | None" = None) -> None:
        self.exact: dict[str, Arrival] = {}
        self.folded: dict[str, str] = {}
        self.below = below
        self.objections: list[Objection] = list(below.objections) if below else []

    def take(self, arrival: Arrival, command: str) -> Arrival | None:
        """Take a name. Returns what had it first, if anything did."""
        target, below = arrival.target, self.below
        if earlier := self.exact.get(target) or (below and below.exact.get(target)):
            return earlier
        self.exact[target] = arrival
        key = paths.fold(target)
        twin = (below and below.folded.get(key)) or self.folded.setdefault(key, target)
        if len(self.objections) > SHOWN_OF_A_KIND and self.objections[-1].certain:
            return None
        if twin != target and twin.lower() == target.lower():
            reason = f'"{twin}" and "{target}" differ only in letter case, which Windows ignores'
            self.objections.append(Objection("case-clash", command, key, reason))
        elif (objection := objection_to(target, command)) and (
            objection.certain or not self.objections
        ):
            self.objections.append(objection)
        return None


class ClashCheck:
    """Checks job after job. What most of them share is laid out only once."""

    def __init__(self, files: FolderView, remarks: Remarks) -> None:
        self._files = files
        self._remarks = remarks
        self._in_every_job: set[Parcel] | None = None
        self._shared: dict[tuple[Parcel, ...], _Layout] = {}

    def check(self, parcels: list[Parcel]) -> list[Objection]:
        common = self._in_every_job
        common = self._in_every_job = set(parcels) if common is None else common & set(parcels)
        shared = tuple(each for each in parcels if each in common or len(each.arrivals) > _LARGE)
        if shared not in self._shared:
            if len(self._shared) >= _KEPT_LAYOUTS:
                del self._shared[next(iter(self._shared))]
            self._shared[shared] = self._lay(_Layout(), list(shared))
        own = [each for each in parcels if each not in common and len(each.arrivals) <= _LARGE]
        return self._lay(_Layout(self._shared[shared]), own).objections

    def _lay(self, layout: _Layout, parcels: list[Parcel]) -> _Layout:
        for parcel in parcels:
            for arrival in parcel.arrivals:
                earlier = layout.take(arrival, parcel.named.command)
                if earlier and not self._are_one(earlier, arrival):
                    self._report(earlier, arrival, parcel)
        return layout

    def _are_one(self, first: Arrival, second: Arrival) -> bool:
        if first.is_directory or second.is_directory:
            return first.is_directory and second.is_directory
        sources = (first.source, second.source)
        # A file of the job folder may be named a second time by its absolute path.
        return first.source == second.source or (
            any(map(paths.is_outside, sources))
            and not any(map(paths.url_scheme, sources))
            and self._files.is_same_file(*sources)
        )

    def _report(self, first: Arrival, second: Arrival, parcel: Parcel) -> None:
        names = [each.source or f"{each.target}/" for each in (first, second)]
        fix = "Rename one of them"
        if not parcel.named.keeps_path and not any(map(paths.url_scheme, names)):
            fix += ", or keep their folders with preserve_relative_paths = true"
        message = f'"{names[0]}" and "{names[1]}" would both arrive as "{second.target}". {fix}.'
        self._remarks.add("error", "name-clash", parcel.named.command, second.target, message)

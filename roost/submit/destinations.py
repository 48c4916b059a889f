"""Where a job's results belong, relative to the job folder.

Give these functions a job that has been through `staging.bind`.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import filterfalse
from typing import TYPE_CHECKING

from roost.protocol import Stream

from . import paths, placeholders
from .inputs import runs_in_place
from .job import Job

if TYPE_CHECKING:
    from .planning import Plan
    from .step import Step
    from .values import Values

OUTPUT_COMMANDS = [
    "output",
    "error",
    "initialdir",
    "transfer_output_files",
    "transfer_output_remaps",
    "preserve_relative_paths",
    "my.out",
    "my.err",
    "my.transferoutput",
    "my.transferoutputremaps",
]
_LOG_COMMANDS = ["log", "my.userlog", "dagman_log"]
# How many different jobs show what a step does with its outputs.
SAMPLE_JOBS = 500
_SAMPLE_OF_A_COUNT = 50  # jobs that differ only in their number
_MAX_REMAP_STEPS = 20
_NOWHERE = "/dev/null"


def sandbox_path(listed: str) -> str:
    """The place that an entry of transfer_output_files names. Raises ValueError."""
    path = paths.normalise(paths.forward(listed))
    if paths.is_outside(path) or paths.url_scheme(listed):
        raise ValueError(
            f'The output "{listed}" lies outside the folder in which the job runs. List the name '
            "that the job writes there, and say where it goes with transfer_output_remaps."
        )
    return path


def is_discarded(place: str) -> bool:
    """Whether a remap sends a result, or the folder that holds it, to the null device."""
    return f"{place}/".startswith(f"{_NOWHERE}/")


class Destinations:
    """One job's rules. Build it once to place many files."""

    def __init__(self, job: Job) -> None:
        self._base = paths.normalise(paths.forward(job.initialdir))
        self._remaps = {
            paths.normalise(paths.forward(name)): (
                _NOWHERE if place.upper() == "NUL" else paths.forward(place)
            )
            for name, place in job.transfer_output_remaps.items()
        }
        # From a listed sandbox path to the names that it comes back under.
        self._listed: dict[str, list[str]] = {}
        self._takes_what_is_new = job.transfer_output_files is None
        self._new_folders = job.transfer_new_folders
        for listed in job.transfer_output_files or ():
            path = paths.normalise(paths.forward(listed))
            if job.preserve_relative_paths:
                name = path
            else:
                name = "" if listed.endswith(("/", "\\")) else paths.last_name(path)
            self._listed.setdefault(path, []).append(name)

    def is_asked_for(self, path: str) -> bool:
        """Whether an honest machine could send it back."""
        if self._takes_what_is_new:
            return self._new_folders or "/" not in path
        is_listed = any(above in self._listed for above, _ in _splits(path))
        return is_listed or any(placeholders.MARK in each for each in self._listed)

    def of(self, path: str) -> list[str]:
        """The places of a sandbox path: several if it is listed both alone and in a folder."""
        names = [
            paths.normalise(rest, name) or paths.last_name(path)
            for above, rest in _splits(path)
            for name in self._listed.get(above, ())
        ]
        return list(dict.fromkeys(map(self.of_name, names or [path])))

    def of_all(
        self, files: Iterable[str], directories: Iterable[str] = ()
    ) -> list[tuple[str, str]]:
        """Pairs of sandbox path and place. Files that would share a place keep their own paths."""
        pairs = list(self._kept(files))
        claims: dict[str, list[int]] = {}
        for index, (_, place) in enumerate(pairs):
            claims.setdefault(place, []).append(index)
        contested = [place for place, indexes in claims.items() if len(indexes) > 1]
        # A file that falls back to its own path may in turn displace one that was sent there.
        while contested:
            for index in claims.pop(contested.pop(), ()):
                path = pairs[index][0]
                pairs[index] = (path, paths.normalise(path, self._base))
                contested.append(pairs[index][1])
        # An empty directory that is listed for its contents adds nothing.
        wanted = (path for path in directories if self._listed.get(path) != [""])
        return list(dict.fromkeys([*pairs, *self._kept(wanted)]))

    def _kept(self, returned: Iterable[str]) -> Iterator[tuple[str, str]]:
        for path in returned:
            yield from ((path, place) for place in self.of(path) if not is_discarded(place))

    def of_name(self, name: str) -> str:
        """The place of a result that comes back under `name`, once it is remapped."""
        return paths.normalise(self._remap(name, ()) if self._remaps else name, self._base)

    def _remap(self, name: str, used: tuple[str, ...]) -> str:
        """As in HTCondor, a folder's remap moves what is in it, and a new name is remapped too."""
        for key, rest in _splits(name):
            if key in self._remaps and key not in used and len(used) < _MAX_REMAP_STEPS:
                place = self._remaps[key]
                if place.endswith("/") and not rest:
                    place += paths.last_name(name)
                return paths.normalise(rest, self._remap(paths.normalise(place), (*used, key)))
        return name

    def named_places(self) -> Iterator[str]:
        """The places that the description itself names, standard output and error apart."""
        named = [name for names in self._listed.values() for name in names if name]
        named += (name for name, to in self._remaps.items() if not self._listed or to.endswith("/"))
        return filterfalse(is_discarded, map(self.of_name, named))

    def roots(self) -> Iterator[str]:
        """Every file that comes back goes to one of these places, or below it."""
        yield self._base
        for place in filterfalse(is_discarded, self._remaps.values()):
            yield paths.normalise(place, self._base)


def _splits(path: str) -> Iterator[tuple[str, str]]:
    """Each way to cut a path into a leading part and the rest, the longest lead first."""
    yield path, ""
    end = len(path)
    while (end := path.rfind("/", 0, end)) > 0:
        yield path[:end], path[end + 1 :]
    if path:
        yield "", path


def destination(job: Job, sandbox_path: str) -> str:
    """Where a returned file or directory goes. It may lie outside the job folder."""
    return Destinations(job).of(sandbox_path)[0]


def log_destination(job: Job, stream: Stream) -> str | None:
    typed = job.output if stream == "stdout" else job.error
    if not typed:
        return None
    name = paths.normalise(paths.forward(typed))
    if name.upper() == "NUL":
        return None
    if job.transfer_output_remaps and not runs_in_place(job):
        place = Destinations(job).of_name(name)
        return None if is_discarded(place) else place
    return paths.normalise(name, job.initialdir and paths.forward(job.initialdir))


def user_logs(step: "Step", values: "Values") -> tuple[str, ...]:
    """The files that a job's events go to. `values` notes whether other jobs' may differ."""
    if not any(map(values.get, _LOG_COMMANDS)):
        return ()
    for command in (*_LOG_COMMANDS, "initialdir"):
        values.get(command)
    job = step.job(values.batch, values.proc)
    typed = (job.log, values.get("dagman_log"))
    named = (each for each in typed if each and each.lower() not in ("/dev/null", "nul"))
    base = paths.forward(job.initialdir)
    return tuple(dict.fromkeys(paths.normalise(paths.forward(each), base) for each in named))


def outside_destinations(plan: "Plan", batch: int = 1) -> set[str]:
    """The files and directories outside the job folder that results and logs may go to.

    Where a step has very many, their directories stand for them. A step's later jobs are left
    unread once a long run of them has added nothing.
    """
    found: set[str] = set()
    for step in plan.steps:
        places: set[str] = set()
        quiet = 0
        for number, job in enumerate(step.distinct(batch, OUTPUT_COMMANDS + _LOG_COMMANDS)):
            known, logs = len(places), user_logs(step, step.values(batch, job.proc))
            for place in (*_outside_places(job), *filter(paths.is_outside, logs)):
                if not is_recorded(place, places):
                    places.add(place if number < SAMPLE_JOBS else paths.parent(place))
            quiet = quiet + 1 if len(places) == known else 0
            if quiet >= (SAMPLE_JOBS if step.record.items.rows > 1 else _SAMPLE_OF_A_COUNT):
                break
        found |= places
    return found


def _outside_places(job: Job) -> Iterator[str]:
    if runs_in_place(job):
        return
    logs = (log_destination(job, "stdout"), log_destination(job, "stderr"))
    for place in (*Destinations(job).roots(), *logs):
        if place and paths.is_outside(place):
            fixed, mark, _ = place.partition(placeholders.MARK)
            yield paths.parent(fixed + "x") if mark else place


def is_recorded(place: str, recorded: Collection[str]) -> bool:
    """Whether a destination is one of `outside_destinations`, or lies below one."""
    while place not in recorded:
        if not paths.last_name(place):
            return False
        place = paths.parent(place)
    return True

"""Where a batch's results go in a folder or a zip, so that none is lost and none escapes."""

import re
from collections.abc import Callable, Iterable, Iterator
from itertools import count, groupby
from operator import attrgetter

from roost.records import Result
from roost.submit import paths

_SHARED = -1
_NOT_ON_WINDOWS = re.compile(
    r'[<>:"|?*\\\x00-\x1f]|[. ]+(?=/|$)'
    r"|(?<![^/])(?=(?:con(?:in\$|out\$)?|prn|aux|nul|(?:com|lpt)[\d¹²³]) *(?:[./]|$))",
    re.IGNORECASE,
)


def spelled_for_windows(path: str) -> str:
    anchor, names = paths.split_anchor(path)
    return anchor + _NOT_ON_WINDOWS.sub("_", names)


class Layout:
    """It keeps names and no results, so a caller may stream the results past it twice.

    `results` come job by job. `fold` gives one spelling to names that are the same file.
    """

    def __init__(
        self, batch: int, results: Iterable[Result], fold: Callable[[str], str] = str
    ) -> None:
        self._batch = batch
        self._fold = fold
        self._files: dict[str, int] = {}  # the job that writes each
        self._directories: set[str] = set()
        self._twice_in_a_job: set[str] = set()
        for proc, of_job in groupby(results, attrgetter("proc")):
            own: set[str] = set()
            for result in of_job:
                if result.destination:
                    name = fold(result.destination)
                    if name in own:
                        self._twice_in_a_job.add(name)
                    own.add(name)
                    self._take(name, proc, result.kind == "directory")

    def is_shared(self, result: Result) -> bool:
        """Whether another result wants its name, or wants a file where it needs a directory."""
        name = self._fold(result.destination or "")
        if any(above in self._files for above in _parents(name)):
            return True
        if result.kind == "directory":
            return name in self._files
        return self._files.get(name) != result.proc or name in self._directories

    def place(self, result: Result) -> str:
        """The result's path in an empty folder. Ask once for each result."""
        destination = result.destination
        if destination and not paths.is_outside(destination) and not self.is_shared(result):
            return destination
        return self.set_aside(result)

    def set_aside(self, result: Result, usable: Callable[[str], bool] = bool) -> str:
        """A path of its own under "7.3/" or, where that is taken too, "7.3_2/" and so on."""
        is_directory = result.kind == "directory"
        for path in self._spare_paths(result):
            name = self._fold(path)
            taken = name in self._files or (name in self._directories and not is_directory)
            if (
                not taken
                and not any(map(self._files.__contains__, _parents(name)))
                and usable(path)
            ):
                break
        self._take(name, _SHARED, is_directory)
        return path

    def _take(self, name: str, proc: int, is_directory: bool) -> None:
        if is_directory:
            self._directories.add(name)
        else:
            self._files[name] = _SHARED if name in self._files else proc
        for above in _parents(name):
            if above in self._directories:
                break
            self._directories.add(above)

    def _spare_paths(self, result: Result) -> Iterator[str]:
        own_name = _names(result.path) or ["result"]
        names = _names(result.destination or "")
        if not names or self._fold(result.destination or "") in self._twice_in_a_job:
            names = own_name
        elif paths.is_outside(result.destination or ""):
            names = names[-len(own_name) :]
        for number in count(1):
            suffix = f"_{number}" if number > 1 else ""
            yield "/".join([f"{self._batch}.{result.proc}{suffix}", *names])


def _names(path: str) -> list[str]:
    return [name for name in paths.split_anchor(path)[1].split("/") if name not in ("", ".", "..")]


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path

"""`Client.answers(batch)`: a batch's results table, charts, files and logs."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from roost import answer_records as records

from .connection import Connection
from .errors import RoostError

File = str | os.PathLike[str]
T = TypeVar("T", records.Table, records.Charts)

_PAGE_ROWS = 10_000


class Answers:
    """A call returns once the portal has read every job. `progress` hears how far it has."""

    def __init__(
        self, portal: Connection, batch: int, progress: Callable[[int, int], None]
    ) -> None:
        self._portal, self._batch, self._progress = portal, batch, progress
        self._route = f"batches/{batch}/"

    def table(
        self,
        *,
        where: str = "",
        sort: str = "",
        columns: Sequence[str] = (),
        limit: int | None = None,
    ) -> records.Table:
        """`where` is as "loss < 0.5 and state = completed"; `sort` is as "loss" or "-loss"."""
        self._read_all()

        def page(offset: int, names: Sequence[str]) -> records.Table:
            size = _PAGE_ROWS if limit is None else min(_PAGE_ROWS, limit - offset)
            asked = {"where": where, "sort": sort, "column": names, "offset": offset, "limit": size}
            return self._complete("table/", records.Table, **asked)

        found = page(0, columns)
        while len(found.rows) < min(found.matching, found.matching if limit is None else limit):
            further = page(len(found.rows), columns)
            if (further.columns, further.matching) != (found.columns, found.matching):
                raise RoostError(
                    "The table changed while it was read. Ask again, or export it.", "changed"
                )
            found.rows += further.rows
        return found

    def export(
        self, to: File, *, where: str = "", sort: str = "", columns: Sequence[str] = ()
    ) -> None:
        """Saves the table, as CSV or as a workbook by the ending of `to`."""
        kind = Path(to).suffix.lower().removeprefix(".")
        if kind not in ("csv", "xlsx"):
            raise RoostError(f'The name "{os.fspath(to)}" must end in .csv or .xlsx.', "invalid")
        self._save_complete(f"table/{kind}/", to, where=where, sort=sort, column=columns)

    def plot(
        self,
        x: str,
        y: str,
        to: File,
        *,
        where: str = "",
        colour: str = "",
        log_x: bool = False,
        log_y: bool = False,
    ) -> None:
        """Saves a plot of column `y` against column `x`, as SVG."""
        options = {"where": where, "colour": colour, "log_x": log_x, "log_y": log_y}
        self._save_complete("table/plot/", to, x=x, y=y, **options)

    def sources(self) -> records.Sources:
        """The files that the table reads, and those that the first results suggest."""
        return self._portal.get(f"{self._route}table/sources/", records.Sources)

    def choose_sources(self, sources: Sequence[str] | None) -> records.Sources:
        """As ["result-$(name).json", "stdout"]. None leaves the choice to the portal."""
        named = [sources] if isinstance(sources, str) else sources
        chosen = records.SourceChoice(None if named is None else list(named))
        return self._portal.send("PUT", f"{self._route}table/sources/", chosen, records.Sources)

    def charts(self) -> records.Charts:
        return self._complete("charts/", records.Charts)

    def inputs(self, directory: str = "") -> Iterator[records.InputEntry]:
        """One directory of the submitted folder."""
        return self._portal.rows(f"{self._route}inputs/", records.InputEntry, directory=directory)

    def preview(self, path: str, proc: int | None = None) -> records.Preview:
        """The start of an input or, with `proc`, of that job's result."""
        owner = self._route if proc is None else f"jobs/{self._batch}.{proc}/"
        return self._portal.get(f"{owner}preview/{quote(path, safe='')}", records.Preview)

    def gather(self, file: str, to: File) -> None:
        """Saves a zip with this one file from every job. It is named as a source is."""
        self._portal.save(f"{self._route}gather/", Path(to), file=file)

    def search(self, text: str, stream: str = "") -> Iterator[records.Search]:
        """Looks for text in "stdout", "stderr" or both, a stretch of jobs at a time."""
        after, route = None, f"{self._route}search/"
        while True:
            found = self._portal.get(route, records.Search, text=text, stream=stream, after=after)
            yield found
            if (after := found.after) is None:
                return

    def _read_all(self) -> None:
        self._complete("table/", records.Table, limit=0)

    def _complete(self, route: str, shape: type[T], **query: Any) -> T:
        while True:
            found = self._portal.get(self._route + route, shape, **query)
            if found.progress.is_complete:
                return found
            self._progress(found.progress.read, found.progress.jobs)

    def _save_complete(self, route: str, to: File, **query: Any) -> None:
        while True:
            self._read_all()
            try:
                return self._portal.save(self._route + route, Path(to), **query)
            except RoostError as error:
                if error.code != "still_reading":
                    raise

"""Gets a queue statement's items: from the description, a file, a table, a command or a glob."""

import re
from collections.abc import Callable, Mapping
from itertools import islice

from msgspec.structs import replace

from . import globs, limits, paths, queues, rewriting
from .files import FileView
from .findings import Mistake, shown
from .limits import Budget, TooLarge
from .lines import decode, physical_lines
from .queues import Statement
from .reader import check_readable
from .submitter import Submitter
from .values import Items

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_PATTERN = re.compile(r"\*\.[A-Za-z]|/\*")


def _about_hidden(rows: list[int]) -> str:
    if len(rows) == 1:
        return f"1 hidden row makes a job: row {rows[0]}. To leave it out, delete it."
    return (
        f"{len(rows):,} hidden rows make jobs, starting with row {rows[0]}. To leave out rows that "
        f"are hidden or filtered out, delete them, or copy the others to a new sheet."
    )


class Sources:
    """What a description reads besides itself."""

    def __init__(
        self,
        files: FileView,
        submitter: Submitter,
        budget: Budget,
        warn: Callable[[str, str], None],
        note: Callable[[str, str], None],
    ) -> None:
        self.files_read: dict[str, None] = {}
        self._files = files
        self._submitter = submitter
        self._budget = budget
        self._warn, self._note = warn, note
        self._bytes = self._rows_read = 0
        self.unmatched: list[str] = []  # the patterns of the last `matching` that found nothing

    def read(self, typed: str) -> bytes | None:
        path = paths.resolve(self._files, typed)
        if path is None or self._files.kind(path) != "file":
            return None
        if path != paths.normalise(typed):
            self._warn("path-mended", f"{shown(typed)} is taken to mean {shown(path)}.")
        self._count_bytes(self._files.size(path))
        self.files_read[path] = None
        try:
            return self._files.read(path, limits.ITEM_BYTES)
        except OSError as error:
            raise Mistake(
                "unreadable", f"{shown(typed)} cannot be read: {error.strerror}."
            ) from None

    def output(self, command: str, cache: str | None = None) -> str:
        text, status = self._submitter.output(command, cache)
        if status:
            self._warn("command-failed", f"The command {shown(command)} exited with {status}.")
        self._count_bytes(len(text))
        return text

    def _count_bytes(self, size: int) -> None:
        self._bytes += size
        if self._bytes > limits.ITEM_BYTES:
            raise TooLarge(
                f"A description may read at most {limits.ITEM_BYTES // limits.MB} MB of lists, "
                f"tables and includes. Split it into several batches."
            )

    def items(self, statement: Statement) -> Items:
        if not statement.keyword:
            return Items()
        names = statement.names
        if statement.keyword == "in":
            items = queues.split_rows(queues.words(statement.lines or []), names)
            self._doubt_words(items)
        elif statement.keyword == "matching":
            items = queues.split_rows(self._matches(statement), names, literal=True)
        elif statement.keyword == "table" or statement.target.lower().endswith(_WORKBOOKS):
            items = self._table(statement)
        else:
            items = queues.split_rows(self._rows(statement), names)
        self._rows_read += items.rows
        queues.check_size(self._rows_read, 1)
        items = queues.select(items, statement.selection)
        if statement.keyword == "from" and not items.literal:
            self._doubt_header(items)
        return items

    def overwritten(self, items: Items, variables: Mapping[str, str]) -> Items:
        """With one value in all rows, for each of these variables that it has."""
        columns = list(items.columns)
        for place, name in enumerate(items.names):
            if (value := variables.get(rewriting.key_of(items.prefix + name))) is not None:
                check_readable(value)
                self._count_bytes(len(value) * items.rows)  # each row is stored
                columns[place] = [value] * items.rows
        return replace(items, columns=columns)

    def _data(self, statement: Statement) -> bytes:
        if statement.lines is not None:
            return "\n".join(statement.lines).encode()
        if statement.target.endswith("|"):
            return self.output(statement.target[:-1].strip()).encode()
        data = self.read(statement.target)
        if data is None:
            hint = " Leave out the quotes." if statement.target.startswith('"') else ""
            if statement.target.lower() == "table":
                hint = ' Name the table, as in "from table runs.csv".'
            message = f"The file of items {shown(statement.target)} does not exist.{hint}"
            raise Mistake("missing-items", message)
        return data

    def _rows(self, statement: Statement) -> list[str]:
        lines = filter(None, physical_lines(decode(self._data(statement))))
        rows = list(islice(lines, limits.ITEMS + 1))
        for row in rows:
            check_readable(row)
        return rows

    def _doubt_words(self, items: Items) -> None:
        for word in islice(filter(_PATTERN.search, items.columns[0][:100]), 1):
            message = f'"in" takes {shown(word)} as it stands. For the files, write "matching".'
            self._warn("queue-form", message)
        if len(items.names) > 1 and items.rows and not any(items.columns[1]):
            message = (
                f'"in" makes a job of each word, so {items.names[1][:60]} stays empty. For several '
                f'variables, write "from (", a line for each job, and ")".'
            )
            self._warn("queue-form", message)

    def _doubt_header(self, items: Items) -> None:
        first = [column[0].lower() for column in items.columns if column]
        if first == [name.lower() for name in items.names] and len(first) > 1:
            message = 'The header row becomes a job. To skip it, write "queue from table FILE".'
            self._warn("header-row", message)

    def _table(self, statement: Statement) -> Items:
        from . import tables

        options = tables.parse_options(statement.options)
        name = statement.target or "The table"
        table = tables.read_table(self._data(statement), name, options)
        for warning in table.warnings:
            self._warn("table", warning)
        names = list(statement.names) or table.names
        columns = [table.column(name) for name in names]
        chosen = range(len(columns[0]))[statement.selection]
        if hidden := [number for place, number in table.hidden.items() if place in chosen]:
            self._note("hidden-rows", f"{name}: {_about_hidden(hidden)}")
        return Items(names, columns, len(columns[0]), options.prefix, literal=True)

    def _matches(self, statement: Statement) -> list[str]:
        patterns = queues.words(statement.lines or [])
        if any("**" in pattern for pattern in patterns):
            message = '** reaches no deeper than *. Give a pattern for each depth: "*.a */*.a".'
            self._warn("queue-form", message)
        key = " ".join((statement.options or "any", *patterns))
        known = self._submitter.answers.matches
        # The command line uploads only the files that jobs need, so its matches are replayed.
        if key not in known:
            kind = {"files": "file", "dirs": "directory"}.get(statement.options)
            exact = globs.find(self._files, patterns, kind, self._budget, any_case=False)
            loose = globs.find(self._files, patterns, kind, self._budget, any_case=True)
            if others := sorted(set(loose) - set(exact)):
                fate = "is left out" if exact else "is taken, as nothing matches exactly"
                message = f"{shown(others[0])} matches only in another letter case, and {fate}."
                self._warn("letter-case", message)
            for name in exact or loose:
                if not name.isascii() and name.encode(errors="replace").decode() != name:
                    raise Mistake("encoding", f"The name {shown(name)} is not UTF-8. Rename it.")
            known[key] = exact or loose
        if not known[key]:
            self.unmatched = patterns
        return known[key]

"""What the REST API and the Python client say about a batch's table, charts, files and logs."""

from typing import Literal

from msgspec import Struct

_SHOWN_ROWS = 50
Value = int | float | str | None
Origin = Literal["job", "parameter", "output"]


class Progress(Struct):
    """How far the portal has read the batch. Each request for a table or a chart reads further."""

    read: int
    jobs: int

    @property
    def is_complete(self) -> bool:
        return self.read == self.jobs


class Column(Struct, kw_only=True):
    name: str
    origin: Origin
    source: str = ""  # of an output: the file that it is read from
    numeric: bool = False


class TableRow(Struct, gc=False):
    """`values` follow the columns. `gaps` says, by column, why an output's cell is empty."""

    job: str
    values: list[Value]
    gaps: dict[str, str] = {}


class Table(Struct, kw_only=True):
    """Rows of the results table. `matching` counts all that pass the filter."""

    columns: list[Column]
    rows: list[TableRow]
    matching: int
    sources: list[str]
    progress: Progress

    def records(self) -> list[dict[str, Value]]:
        """A dict for each row, as pandas.DataFrame takes them."""
        names = [column.name for column in self.columns]
        return [dict(zip(names, row.values, strict=True)) for row in self.rows]

    def __repr__(self) -> str:
        return f"<Table of {len(self.rows):,} rows: {', '.join(c.name for c in self.columns)}>"

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        from html import escape

        def line(tag: str, cells: list[Value]) -> str:
            texts = (escape("" if cell is None else str(cell)) for cell in cells)
            return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

        shown = [line("td", row.values) for row in self.rows[:_SHOWN_ROWS]]
        head = line("th", [column.name for column in self.columns])
        return f"<table>{head}{''.join(shown)}</table><p>{len(shown)} of {self.matching:,} rows</p>"


class Suggestion(Struct):
    """A file that the first results have, and the values in it."""

    source: str
    names: list[str]


class Sources(Struct, kw_only=True):
    """The files that values are read from. `automatic`: the portal chooses them."""

    sources: list[str]
    automatic: bool
    suggestions: list[Suggestion]


class SourceChoice(Struct, forbid_unknown_fields=True):
    """Null lets the portal choose."""

    sources: list[str] | None


class Bin(Struct):
    low: float
    high: float
    jobs: int


class Spread(Struct, kw_only=True):
    """How one measure is spread over the jobs that have it."""

    jobs: int
    least: float
    median: float
    p95: float
    most: float
    total: float
    bins: list[Bin]


class Charts(Struct, kw_only=True):
    ended: list[tuple[float, int]]  # seconds since the submit, and the jobs that had ended by then
    seconds_left: float | None
    run_seconds: Spread | None
    memory_mb: Spread | None
    requested_mb: Spread | None  # of the jobs in `memory_mb`; null if the description asks for none
    advice: str
    progress: Progress


class InputEntry(Struct, kw_only=True):
    path: str
    kind: Literal["file", "directory"]
    size: int = 0


class Preview(Struct, kw_only=True):
    """The start of a file. A table also has its `text`."""

    kind: Literal["text", "table", "image", "binary"]
    size: int
    text: str = ""
    rows: list[list[str]] = []
    cut: bool = False


class Hit(Struct, gc=False):
    """A line of a log. It has no number if the log's start was not searched."""

    job: str
    stream: Literal["stdout", "stderr"]
    line: int | None
    text: str


class Search(Struct, kw_only=True):
    """One stretch of a search. Ask again with `after`, until that is null."""

    hits: list[Hit]
    after: int | None
    partly_searched: int  # logs so long that only their end was searched

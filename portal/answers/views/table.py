"""The Results page."""

from collections.abc import Sequence
from html import escape
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect
from django.utils.safestring import mark_safe
from django.views.decorators.http import require_POST

from portal.accounts.models import User
from portal.answers import exports, plots, sheets
from portal.answers.cells import Cell
from portal.answers.drawing import cut
from portal.answers.table import JOB, PROCESS, Field, Row, Table
from portal.jobs import access
from portal.jobs.models import Batch
from portal.jobs.views.batch import BatchTab
from portal.live.feeds import Part, Regions
from portal.pages import query
from portal.pages.access import visitor
from portal.pages.templatetags.ui import badge
from portal.refusals import Refusal

ROWS_PER_PAGE = 50
MAX_COLUMNS = 30
READING_SECONDS = 0.04
_LONG_NUMBER = 10  # characters
_LONG_TEXT = 60


class TableScreen(BatchTab):
    template, tab = "answers/table.html", "table"

    def __init__(self, asked: QueryDict, batch: int) -> None:
        super().__init__(asked, batch)
        self.where, self.sort = query.text(asked, "where"), query.text(asked, "sort")
        self.offset = query.number(asked, "offset") or 0
        x, y, colour = (query.text(asked, name) for name in ("x", "y", "colour"))
        self.plot = plots.Plot(x, y, colour, "log_x" in asked, "log_y" in asked)

    def kept_by_filter(self) -> list[tuple[str, str]]:
        return self._kept("where", "offset")

    def _kept(self, *replaced: str) -> list[tuple[str, str]]:
        """The hidden fields by which a form leaves the rest of the view as it is."""
        asked = self.query.lists()
        return [(name, each) for name, values in asked if name not in replaced for each in values]

    def contents(self, user: User, batch: Batch) -> Regions:
        table, problem = Table(batch, READING_SECONDS), ""
        try:
            procs = table.select(self.where, self.sort)
            fields = self._shown(table)
        except Refusal as refusal:
            procs, fields, problem = [], [], refusal.message
        reading = {"progress": table.progress, "problem": problem}
        return {
            "sources": [Part("table-sources", "answers/sources.html", _sources(table))],
            "tools": [Part("table-tools", "answers/tools.html", self._tools(table, procs, fields))],
            "notes": [Part("reading", "answers/reading.html", reading)],
            "plot": [Part("table-plot", "answers/plot.html", self._plot(table, procs))],
            "rows": [Part("table-rows", "answers/rows.html", self._rows(table, procs, fields))],
        }

    def _shown(self, table: Table) -> list[Field]:
        if names := self.query.getlist("column"):
            return [JOB, *(field for field in table.chosen(names) if field != JOB)][:MAX_COLUMNS]
        own = [field for field in table.fields if field.origin != "job"]
        hidden = {PROCESS, *own[MAX_COLUMNS - 6 :]}
        return [field for field in table.fields if field not in hidden]

    def _tools(self, table: Table, procs: Sequence[int], shown: list[Field]) -> dict[str, Any]:
        return {
            "matching": len(procs),
            "total": table.batch.total,
            "filtered": bool(self.where),
            "columns": [(field.name, field in shown) for field in table.fields if field != JOB],
            "kept": self._kept("column"),
            "export": query.changed(self.query) if table.progress.is_complete and shown else "",
        }

    def _plot(self, table: Table, procs: Sequence[int]) -> dict[str, Any]:
        context: dict[str, Any] = {"open": bool(self.plot.x and self.plot.y)}
        if context["open"] and procs:
            try:
                context["figure"] = plots.draw(table, procs, self.plot)
            except Refusal as refusal:
                context["problem"] = refusal.message if table.progress.is_complete else ""
        numeric = [field for field in table.fields if field.tally.is_numeric]
        measures = [each for each in numeric if each.tally.exports_numbers]
        x = next((each.name for each in measures if each.origin == "parameter"), PROCESS.name)
        outputs = (each for each in measures if each.source and each.name == each.key)
        y = next((each.name for each in outputs), "seconds")
        return context | {
            "plot": self.plot._replace(x=self.plot.x or x, y=self.plot.y or y),
            "names": [field.name for field in table.fields if field != JOB],
            "numeric": [field.name for field in numeric],
            "kept": self._kept(*plots.Plot._fields),
            "close": query.changed(self.query, **dict.fromkeys(plots.Plot._fields)),
            "save": query.changed(self.query),
        }

    def _rows(self, table: Table, procs: Sequence[int], fields: list[Field]) -> dict[str, Any]:
        shown = procs[self.offset : self.offset + ROWS_PER_PAGE]
        rows = list(table.rows(shown, fields)) if shown else []
        end = self.offset + len(rows)
        earlier = max(0, min(self.offset, len(procs)) - ROWS_PER_PAGE)
        return {
            "headings": [self._heading(field) for field in fields],
            "rows": [_row(table.batch.pk, row, fields) for row in rows],
            "first": self.offset + 1,
            "last": end,
            "matching": len(procs),
            "is_read": table.progress.is_complete,
            "previous": query.changed(self.query, offset=earlier or None) if self.offset else "",
            "next": query.changed(self.query, offset=end) if end < len(procs) else "",
        }

    def _heading(self, field: Field) -> dict[str, Any]:
        order = {field.name: "ascending", f"-{field.name}": "descending"}.get(self.sort, "")
        sort = f"-{field.name}" if order == "ascending" else field.name
        link = query.changed(self.query, sort=sort, offset=None)
        return {"column": field.described(), "order": order, "link": link}


def _sources(table: Table) -> dict[str, Any]:
    sheet, giving = table.sheet, {field.source for field in table.fields}
    silent = [each for each in sheet.sources if each not in giving and table.progress.is_complete]
    suggested = sheets.described(sheet).suggestions
    return {
        "sources": sheet.sources,
        "suggestions": [each for each in suggested if each.source not in sheet.sources],
        "silent": [(source, table.why_empty(source)) for source in silent],
        "crowded": table.crowded,
        "has_results": bool(table.batch.completed or table.batch.failed),
    }


def _row(batch: int, row: Row, fields: list[Field]) -> str:
    """Here and not in a template, which would take ten times as long over 1,500 cells."""
    cells, place = list[str](), 1
    while place < len(fields):
        field, span = fields[place], 1
        if reason := row.gaps.get(field.name):
            while place + span < len(fields) and row.gaps.get(fields[place + span].name) == reason:
                span += 1
            cells.append(f'<td class="gap" colspan="{span}">{escape(reason)}</td>')
        else:
            cells.append(_cell(field, row.cells[place]))
        place += span
    job = f"{batch}.{row.proc}"
    return mark_safe(f'<th scope="row"><a href="/jobs/{job}/">{job}</a></th>{"".join(cells)}')


def _cell(field: Field, cell: Cell) -> str:
    text, number = cell[0] or "", cell[1]
    if field.origin == "job" and field.key == "state":
        return f"<td>{badge(text)}</td>"
    shown = cut(text, _LONG_TEXT)
    if len(text) > _LONG_NUMBER and number is not None and isinstance(field.value(cell), float):
        shown = f"{number:.6g}"
    kind = "number" if field.tally.is_numeric else "text"
    title = "" if shown == text else f' title="{escape(text)}"'
    return f'<td class="{kind}"{title}>{escape(shown)}</td>'


def page(request: HttpRequest, batch: int) -> HttpResponse:
    return TableScreen(request.GET, batch).page(request)


@require_POST
def change_sources(request: HttpRequest, batch: int) -> HttpResponse:
    found = access.owned_batch(visitor(request), batch)
    chosen = [each for each in sheets.of(found).sources if each != request.POST.get("drop")]
    sheets.choose(found, chosen + request.POST.getlist("add"))
    return redirect(f"/batches/{batch}/table/")


def download(request: HttpRequest, batch: int, kind: str) -> HttpResponseBase:
    screen = TableScreen(request.GET, batch)
    table = Table(screen.found(visitor(request)), 1.0)
    procs = table.select(screen.where, screen.sort)
    if kind == "svg":
        return plots.response(table, procs, screen.plot)
    names = request.GET.getlist("column")
    return exports.response(table, procs, table.chosen(names and [JOB.name, *names]), kind)

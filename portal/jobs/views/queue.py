"""The live queue."""

from functools import lru_cache

import msgspec
from django.http import HttpRequest, HttpResponse, QueryDict
from msgspec.structs import asdict

from portal.accounts.models import User
from portal.jobs import batch_queries
from portal.jobs.notify import Change
from portal.live.feeds import Part, Regions, Screen
from portal.pages import query
from portal.pages.access import visitor
from portal.pool.models import Machine, Standing
from roost.records import STATES, QueueRow

ROWS_PER_PAGE = 50
_TABS = ("", "active", "running", "idle", "held", "failed")


class _Row(Part):
    """Many open pages show the same row, and drawing it is half of their cost."""

    def html(self) -> str:
        row = msgspec.json.encode(self.context["row"])
        return _draw(self.id, self.template, row, self.context["show_owner"])


@lru_cache(maxsize=10 * ROWS_PER_PAGE)
def _draw(id: str, template: str, row: bytes, show_owner: bool) -> str:
    context = {"row": msgspec.json.decode(row, type=QueueRow), "show_owner": show_owner}
    return Part(id, template, context).html()


class QueueScreen(Screen):
    template = "jobs/queue.html"

    def __init__(self, asked: QueryDict) -> None:
        super().__init__(asked)
        self.state = query.text(asked, "state")
        self.wanted = batch_queries.BatchFilter(
            active=self.state == "active",
            state=self.state if self.state in STATES else "",
            owner=query.text(asked, "owner"),
            name=asked.get("name", ""),
            search=query.text(asked, "search"),
        )

    def follows(self, change: Change) -> bool:
        return change.kind in ("batch", "pool_order")

    def tabs(self) -> list[tuple[str, str, bool]]:
        return [
            (
                state.title() or "All",
                query.changed(self.query, state=state or None, after=None),
                state == self.state,
            )
            for state in _TABS
        ]

    def regions(self, user: User) -> Regions:
        rows, last = self._rows(user)
        shared = {"show_owner": user.is_admin}
        end = Part("pager", "parts/pager.html", query.pager(self.query, last))
        return {
            "totals": [Part("queue-totals", "jobs/queue_totals.html", batch_queries.totals(user))],
            "rows": [
                _Row(f"batch-{row.batch}", "jobs/queue_row.html", {"row": row, **shared})
                for row in rows
            ],
            "end": [end if rows else self._empty()],
        }

    def _rows(self, user: User) -> tuple[list[QueueRow], int | None]:
        asked = user, self.wanted, query.number(self.query, "after"), ROWS_PER_PAGE
        if not self.wanted.name:
            return batch_queries.queue_rows(*asked)
        members, last = batch_queries.batch_rows(*asked)
        return [QueueRow(**asdict(row), batches=1, latest=row.batch) for row in members], last

    def _empty(self) -> Part:
        context = {
            "filtered": self.wanted != batch_queries.EVERY_BATCH or "after" in self.query,
            "has_machines": Machine.objects.exclude(standing=Standing.REVOKED).exists(),
        }
        return Part("queue-empty", "jobs/queue_empty.html", context)


def page(request: HttpRequest) -> HttpResponse:
    user = visitor(request)
    owners = User.objects.order_by("username").values_list("username", flat=True)
    return QueueScreen(request.GET).page(request, owners=owners if user.is_admin else [])

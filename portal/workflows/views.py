"""The tab of a workflow's batch that lists its nodes below the graph."""

from django.http import HttpRequest, HttpResponse, QueryDict
from django.urls import path

from portal.accounts.models import User
from portal.jobs.models import Batch
from portal.jobs.views.batch import BatchTab
from portal.live.feeds import Part, Regions
from portal.pages import query
from roost.workflow_records import NODE_STATES

from . import graph, queries
from .store import Nodes

NODES_PER_PAGE = 50


class NodesScreen(BatchTab):
    template = "workflows/nodes.html"
    tab = "nodes"
    for_owner = False

    def __init__(self, asked: QueryDict, batch: int) -> None:
        super().__init__(asked, batch)
        self.state = next((state for state in NODE_STATES if state == asked.get("state")), "")
        self.search, self.box = query.text(asked, "search"), query.number(asked, "box")
        self.after = query.number(asked, "after") or 0

    def found(self, user: User) -> Batch:
        return queries.require(super().found(user))

    def contents(self, user: User, batch: Batch) -> Regions:
        drawn, states = graph.current(batch.pk), queries.states(batch.pk)
        among = next((box.nodes for box in drawn.boxes if box.nodes[0] == self.box), states)
        wanted = [
            number
            for number in sorted(among)
            if number > self.after
            and number in states
            and self.state in ("", states[number])
            and self.search.lower() in drawn.names.get(number, "").lower()
        ]
        rows = []
        for run in Nodes(batch.pk).some(wanted[:NODES_PER_PAGE]):
            state = states[run.number]
            context = {
                "batch": batch.pk,
                "row": queries.node_row(run, state),
                "look": (graph.TONES[state], graph.words(state)),
                "file": run.spec.file or "inline",
            }
            rows.append(Part(f"node-{run.number}", "workflows/node_row.html", context))
        last = wanted[NODES_PER_PAGE - 1] if len(wanted) > NODES_PER_PAGE else None
        end = Part("pager", "parts/pager.html", query.pager(self.query, last))
        nothing = Part("nothing", "parts/remark.html", {"message": "No such nodes here."})
        top = [graph.part(batch, drawn, states)]
        return {"top": top, "rows": rows, "end": [end if rows else nothing]}


def page(request: HttpRequest, batch: int) -> HttpResponse:
    return NodesScreen(request.GET, batch).page(request, states=NODE_STATES)


urlpatterns = [path("batches/<int:batch>/nodes/", page)]

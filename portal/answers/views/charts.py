"""The Charts page."""

from django.http import HttpRequest, HttpResponse

from portal.accounts.models import User
from portal.answers.charts import Measures
from portal.jobs import batch_queries, notify
from portal.jobs.models import Batch
from portal.jobs.views.batch import BatchTab
from portal.live.feeds import Part, Regions

_READING_SECONDS = 0.05


class ChartsScreen(BatchTab):
    template, tab, for_owner = "answers/charts.html", "charts", False

    def contents(self, user: User, batch: Batch) -> Regions:
        measures = Measures(batch, _READING_SECONDS)
        charts = measures.charts
        if not charts.progress.is_complete:
            notify.publish("batch", [batch.pk])  # so that an open page soon reads on
        context = {
            "row": batch_queries.batch_row(batch),
            "charts": charts,
            "progress": measures.progress_figure(),
            "times": measures.time_figure(),
            "memory": measures.memory_figure(),
        }
        return {
            "notes": [Part("reading", "answers/reading.html", {"progress": charts.progress})],
            "charts": [Part("batch-charts", "answers/chart_cards.html", context)],
        }


def page(request: HttpRequest, batch: int) -> HttpResponse:
    return ChartsScreen(request.GET, batch).page(request)

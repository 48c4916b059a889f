"""Figures for Prometheus, at /metrics."""

import hmac
import shutil
from collections import Counter
from collections.abc import Iterator

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Min, Sum
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, REGISTRY, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from portal import housekeeping
from portal.accounts.authentication import bearer_token, user_for_token
from portal.dispatch import questions
from portal.dispatch.state import State
from portal.jobs import mirror
from portal.jobs.models import Batch
from portal.notices.models import Delivery
from portal.pool.queries import machine_rows
from portal.storage.store import incoming

_OPEN_STATES = ("idle", "running", "held")


def _gauge(name: str, meaning: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"roost_{name}", meaning, value)


@questions.answerable
def _dispatchers_counters(state: State) -> bytes:
    return generate_latest(REGISTRY)


class _Pool(Collector):
    def __init__(self, is_dispatching: bool) -> None:
        self._is_dispatching = is_dispatching

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _gauge("dispatcher_up", "1 if a dispatcher answers.", self._is_dispatching)
        if (silent := housekeeping.silent_seconds()) is not None:
            yield _gauge("housekeeping_silent_seconds", "Under a minute while it runs.", silent)
        yield from self._jobs()
        yield from self._machines()
        stuck = Delivery.objects.exclude(error="").exclude(due=None).aggregate(n=Count("pk"))["n"]
        yield _gauge("deliveries_retrying", "Mails and webhooks that wait for another try.", stuck)
        yield _gauge(
            "mirror_failing", "1 if results cannot be mirrored.", bool(mirror.health.problem)
        )
        yield _gauge("storage_free_bytes", "Room for results.", shutil.disk_usage(incoming()).free)

    def _jobs(self) -> Iterator[GaugeMetricFamily]:
        jobs = GaugeMetricFamily("roost_jobs", "Unfinished jobs.", labels=["owner", "state"])
        open_batches = Batch.objects.filter(finished=None)
        sums = open_batches.values_list("owner__username").annotate(
            *(Sum(state) for state in _OPEN_STATES)
        )
        for owner, *counts in sums:
            for state, count in zip(_OPEN_STATES, counts, strict=True):
                jobs.add_metric([owner, state], count)
        yield jobs
        now = timezone.now()
        oldest = open_batches.filter(idle__gt=0).aggregate(at=Min("created"))["at"] or now
        meaning = "The age of the oldest batch with an idle job."
        yield _gauge("oldest_waiting_seconds", meaning, (now - oldest).total_seconds())

    def _machines(self) -> Iterator[GaugeMetricFamily]:
        rows, _ = machine_rows(limit=1_000_000)
        machines = GaugeMetricFamily("roost_machines", "Enrolled machines.", labels=["state"])
        for state, count in Counter(row.state for row in rows).items():
            machines.add_metric([state], count)
        yield machines
        online = [row for row in rows if row.state != "offline"]
        yield _gauge("cores", "On connected machines.", sum(row.cpus for row in online))
        yield _gauge("cores_used", "Held by jobs there.", sum(row.used_cpus for row in online))
        memory = sum(row.memory_mb for row in online), sum(row.used_memory_mb for row in online)
        yield _gauge("memory_bytes", "On connected machines.", memory[0] * 2**20)
        yield _gauge("memory_used_bytes", "Held by jobs there.", memory[1] * 2**20)


def _may_scrape(request: HttpRequest) -> bool:
    token, wanted = (
        bearer_token(request.headers.get("Authorization", "")),
        settings.ROOST_METRICS_TOKEN,
    )
    if token and wanted and hmac.compare_digest(token.encode(), wanted.encode()):
        return True
    user = user_for_token(token) if token else request.user
    return bool(getattr(user, "is_admin", False))


@login_not_required
def metrics(request: HttpRequest) -> HttpResponse:
    if not _may_scrape(request):
        message = "Send ROOST_METRICS_TOKEN, or an admin's token, as a bearer token.\n"
        return HttpResponse(message, "text/plain", 401, headers={"WWW-Authenticate": "Bearer"})
    counters = questions.ask(_dispatchers_counters)
    text = (counters or b"") + generate_latest(_Pool(counters is not None))
    return HttpResponse(text, CONTENT_TYPE_PLAIN_0_0_4)

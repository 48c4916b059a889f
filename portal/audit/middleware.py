"""Says who is acting, and logs what an admin changes by a route that logs nothing itself."""

from collections.abc import Callable
from typing import Any

from django.db import connection
from django.db.models import Count
from django.http import HttpRequest, HttpResponseBase

from portal.accounts.models import User
from portal.audit import origin, trail
from portal.jobs import sql
from portal.jobs.models import Event
from portal.middleware import Handler

# Views with which anyone does their own work. They are logged only where they ask for an admin.
EVERYDAY = (
    "portal.answers.",
    "portal.failures.",
    "portal.jobs.",
    "portal.notices.",
    "portal.recipes.",
    "portal.space.",
    "portal.storage.",
)
_READING = ("GET", "HEAD", "OPTIONS")
_ANY_OF_ANOTHERS = (
    "SELECT 1 FROM jobs_event WHERE id > %s AND actor = %s AND %s != (SELECT username"
    " FROM accounts_user JOIN jobs_batch ON owner_id = accounts_user.id"
    " WHERE jobs_batch.id = jobs_event.batch_id) LIMIT 1"
)


def audited(get_response: Handler) -> Handler:
    def handle(request: HttpRequest) -> HttpResponseBase:
        via = "api" if request.path.startswith("/api/") else "page"
        address = request.META.get("REMOTE_ADDR", "")
        with origin.acting(origin.Origin(via, address, lambda: request.user.get_username())):
            if request.method in _READING:
                return get_response(request)
            writes = _Writes(request)
            with connection.execute_wrapper(writes):
                response = get_response(request)
            if _is_admin(request):
                _record_the_rest(request, response, writes)
            return response

    return handle


def _is_admin(request: HttpRequest) -> bool:
    return isinstance(request.user, User) and request.user.is_admin


class _Writes:
    """Notes whether a request writes at all, and where its batches' events begin."""

    def __init__(self, request: HttpRequest) -> None:
        self._request = request
        self.any = self._on_jobs = False
        self.last_event: int | None = None

    def __call__(self, execute: Callable[..., Any], statement: str, *rest: Any) -> Any:
        if statement[:6].upper() in ("INSERT", "UPDATE", "DELETE"):
            self.any = True
            if not self._on_jobs and "jobs_" in statement[:30]:
                self._on_jobs = True
                # A new batch is the caller's own.
                if not statement.startswith("INSERT INTO jobs_batch") and _is_admin(self._request):
                    ((self.last_event,),) = sql.run("SELECT COALESCE(MAX(id), 0) FROM jobs_event")
        return execute(statement, *rest)


def _record_the_rest(request: HttpRequest, response: HttpResponseBase, writes: _Writes) -> None:
    if writes.last_event is not None:
        _record_others_batches(request.user.get_username(), writes.last_event)
    source, match = origin.current(), request.resolver_match
    # A page that answers 200 and wrote nothing shows a form again, with its errors.
    succeeded = response.status_code < 400 and (writes.any or response.status_code != 200)
    if match is None or source.recorded or not succeeded:
        return
    if source.used_admin_rights or not match.func.__module__.startswith(EVERYDAY):
        path = match.route if "secret" in match.kwargs else request.path
        trail.record("admin.request", f"{request.method} {path}")


def _record_others_batches(admin: str, last_event: int) -> None:
    if not sql.run(_ANY_OF_ANOTHERS, [last_event, admin, admin]):
        return
    events = Event.objects.filter(pk__gt=last_event, actor=admin)
    others = events.exclude(batch__owner__username=admin)
    for row in others.values("batch", "batch__owner__username", "kind").annotate(n=Count("proc")):
        extent = f"{row['n']:,} of its jobs" if row["n"] else "the whole batch"
        target = f"batch {row['batch']} of {row['batch__owner__username']}"
        trail.record(f"batch.{row['kind']}", target, extent)

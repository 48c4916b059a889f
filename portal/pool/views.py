"""The machines' pages, and how an admin revokes a machine."""

import json
from typing import Any

from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_POST

from portal.accounts.models import User
from portal.installers.views import upgrading
from portal.jobs import access
from portal.jobs.models import LIVE, PROC_BITS, PROC_MASK, Attempt, AttemptState
from portal.jobs.notify import Change
from portal.live.feeds import Part, Regions, Screen
from portal.pages import query
from portal.pages.access import for_admins
from portal.pages.replies import done
from portal.pool import actions, join_views, machine_actions, machine_views, names, queries
from portal.refusals import Refusal
from roost.records import MachineRow

MACHINES_PER_PAGE = 100
JOBS_SHOWN = 200
_SUMMED = ("jobs", "cpus", "used_cpus", "memory_mb", "used_memory_mb")


class MachinesScreen(Screen):
    template = "pool/machines.html"

    def __init__(self, asked: QueryDict) -> None:
        super().__init__(asked)
        self.constraint = query.text(asked, "constraint")

    def follows(self, change: Change) -> bool:
        return change.kind == "machine"

    def regions(self, user: User) -> Regions:
        after = query.number(self.query, "after")
        empty: dict[str, Any] = {
            "filtered": bool(self.constraint or after),
            "is_admin": user.is_admin,
        }
        try:
            rows, last = queries.machine_rows(self.constraint, after, MACHINES_PER_PAGE)
        except Refusal as refusal:
            rows, last, empty["refusal"] = [], None, refusal.message
        joins = join_views.notice(user)
        if not rows:
            return {"totals": joins, "rows": [], "end": [Part("none", "pool/empty.html", empty)]}
        totals = _totals(rows) | {"paged": bool(after or last)}
        return {
            "totals": [
                *joins,
                *upgrading.notice(rows, user),
                Part("pool-totals", "pool/totals.html", totals),
            ],
            "rows": [Part(f"machine-{row.id}", "pool/row.html", {"row": row}) for row in rows],
            "end": [Part("pager", "parts/pager.html", query.pager(self.query, last))],
        }


def _totals(rows: list[MachineRow]) -> dict[str, int]:
    online = [row for row in rows if row.state != "offline"]
    sums = {name: sum(getattr(row, name) for row in online) for name in _SUMMED}
    return sums | {"online": len(online), "machines": len(rows)}


class MachineScreen(Screen):
    template = "pool/machine.html"

    def __init__(self, asked: QueryDict, machine: int) -> None:
        super().__init__(asked)
        self.machine = machine

    def follows(self, change: Change) -> bool:
        return change.kind == "machine" and self.machine in change.ids

    def regions(self, user: User) -> Regions:
        row = queries.machine_row(self.machine)
        machine = machine_actions.find(self.machine)
        rights = {"is_admin": user.is_admin, "is_owner": machine.owner_id == user.pk}
        ad = {"title": "Attributes", "attributes": _texts(row.ad), "open": True}
        slots = [(slot, _texts(slot.ad, but="SlotTypeID")) for slot in row.slots]
        return {
            "top": [Part("machine-head", "pool/head.html", {"row": row, **rights})],
            "use": [
                *machine_views.bars_parts(user, machine),
                Part("slots", "pool/slots.html", {"slots": slots}),
                Part(
                    "running", "pool/running.html", {"jobs": self._jobs(user), "most": JOBS_SHOWN}
                ),
                *([machine_views.settings_part(user, machine)] if any(rights.values()) else []),
                Part("machine-ad", "parts/attributes.html", ad),
            ],
            "about": [Part("machine-facts", "pool/facts.html", {"row": row})],
        } | ({"role": [machine_views.role_part(machine)]} if user.is_admin else {})

    def _jobs(self, user: User) -> list[dict[str, Any]]:
        """Another user's job shows only as the room that it takes."""
        live = Attempt.objects.filter(LIVE, machine=self.machine).order_by("job_id")
        live = live.exclude(ahead=True, state=AttemptState.CLAIMED)  # it still waits for room
        columns = live.values("job_id", "slot_name", "cpus", "memory_mb", "state", "started")
        jobs = [dict[str, Any](values) for values in columns[:JOBS_SHOWN]]
        batches = access.visible(user).filter(pk__in={j["job_id"] >> PROC_BITS for j in jobs})
        titles = dict(batches.values_list("pk", "name"))
        for job in jobs:
            key = job.pop("job_id")
            if (batch := key >> PROC_BITS) in titles:
                job |= {"job": f"{batch}.{key & PROC_MASK}", "name": titles[batch]}
        return jobs


def _texts(ad: dict[str, Any], but: str = "") -> list[tuple[str, str]]:
    return [(name, _as_text(value)) for name, value in ad.items() if name != but]


def _as_text(value: object) -> str:
    if value is None:
        return "undefined"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def machines(request: HttpRequest) -> HttpResponse:
    return MachinesScreen(request.GET).page(request)


def machine(request: HttpRequest, machine: int) -> HttpResponse:
    found = machine_actions.find(machine)
    return MachineScreen(request.GET, machine).page(
        request, name=found.name, group=found.group, groups=names.machine_groups()
    )


@for_admins
@require_POST
def revoke(request: HttpRequest, machine: int) -> HttpResponse:
    found = get_object_or_404(actions.enrolled(), pk=machine)
    actions.revoke(found)
    return done(request, f"{found} is revoked. Its jobs run elsewhere.", "machines")

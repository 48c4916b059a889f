"""The outdated agents, and the buttons that upgrade them."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

import roost
from portal.accounts.models import User
from portal.installers import upgrades
from portal.jobs.notify import Change
from portal.live.feeds import Part, Regions, Screen
from portal.pages.access import for_admins, require_admin
from portal.pages.replies import done
from portal.pages.templatetags.ui import counted
from portal.pool import queries
from roost.records import MachineRow


def notice(rows: list[MachineRow], user: User) -> list[Part]:
    """For the machines page."""
    count = sum(upgrades.is_outdated(row.version) for row in rows)
    context = {"count": count, "version": roost.__version__, "is_admin": user.is_admin}
    return [Part("outdated-notice", "installers/outdated.html", context)] if count else []


class UpgradesScreen(Screen):
    template = "installers/upgrades.html"

    def follows(self, change: Change) -> bool:
        return change.kind == "machine"

    def regions(self, user: User) -> Regions:
        require_admin(user)
        rows = upgrades.outdated()
        parts = [Part(f"agent-{row.id}", "installers/upgrade.html", {"row": row}) for row in rows]
        return {"rows": parts, "end": [] if rows else [Part("none", "installers/current.html", {})]}


@for_admins
def page(request: HttpRequest) -> HttpResponse:
    return UpgradesScreen(request.GET).page(request, version=roost.__version__)


@for_admins
@require_POST
def order(request: HttpRequest, machine: int | None = None) -> HttpResponse:
    ordered = upgrades.order(None if machine is None else queries.machine_row(machine).id)
    message = f"{counted(len(ordered), 'machine')} will be upgraded, each once its jobs have ended."
    return done(request, message, "upgrades")


@for_admins
@require_POST
def call_off(request: HttpRequest, machine: int) -> HttpResponse:
    row = queries.machine_row(machine)
    upgrades.call_off(row.id)
    return done(request, f"The upgrade of {row.name} is called off.", "upgrades")

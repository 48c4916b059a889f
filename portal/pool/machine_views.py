"""What a machine's page has for its owner and for admins."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_POST

from portal.accounts.models import User
from portal.jobs import access
from portal.jobs.models import Bar
from portal.live.feeds import Part
from portal.pages.access import visitor
from portal.pages.replies import done
from portal.pool import machine_actions, queries, uptake
from portal.pool.models import Machine
from portal.refusals import Refusal
from roost.pool_records import MachineChange

BARS_SHOWN = 10
_BUTTONS = {
    "pause": (MachineChange(standing="paused"), "{} is paused. Its jobs are suspended."),
    "drain": (
        MachineChange(standing="draining"),
        "{} takes no more jobs. Its running ones finish.",
    ),
    "retire": (MachineChange(standing="retired"), "{} is retired. Its jobs run elsewhere."),
    "resume": (MachineChange(standing="active"), "{} takes jobs again."),
    "readmit": (MachineChange(readmit=True), "{} is out of quarantine."),
    "local": (MachineChange(runs_local_jobs=True), "Local and scheduler jobs now run on {}."),
    "not_local": (
        MachineChange(runs_local_jobs=False),
        "Local and scheduler jobs now run on the portal’s own machine.",
    ),
}


def layer_address(group: str = "", machine: int | None = None) -> str:
    if machine:
        return f"/machines/{machine}/configuration/"
    return f"/machines/configuration/groups/{group}/" if group else "/machines/configuration/"


def settings_part(user: User, machine: Machine) -> Part:
    report = uptake.of(machine)
    editors = {
        "pool": layer_address(),
        f"group {machine.group}": layer_address(machine.group),
        f"machine {machine.name}": layer_address(machine=machine.pk),
    }
    rows = []
    for setting in report.settings:
        layer, _, line = setting.origin.rpartition(":")
        linked = user.is_admin and layer in editors
        rows.append((setting, f"{editors[layer]}#line-{line}" if linked else ""))
    context = {
        "machine": machine.pk,
        "is_admin": user.is_admin,
        "uptake": report.state,
        "problems": report.problems,
        "chosen": [row for row in rows if row[0].origin != "default"],
        "defaults": [row for row in rows if row[0].origin == "default"],
    }
    return Part("machine-settings", "pool/settings.html", context)


def bars_parts(user: User, machine: Machine) -> list[Part]:
    """Its latest bars, if it has any. Another user's batch stays unnamed."""
    latest = Bar.objects.filter(machine=machine).order_by("-created")[:BARS_SHOWN]
    created = dict(latest.values_list("batch", "created"))
    named = dict(access.visible(user).filter(pk__in=list(created)).values_list("pk", "name"))
    bars = [(key in named and key, named.get(key), when) for key, when in created.items()]
    return [Part("machine-bars", "pool/bars.html", {"bars": bars})] if bars else []


def role_part(machine: Machine) -> Part:
    local = Machine.objects.filter(pk__in=queries.local_machines()).first()
    context = {
        "local": local and local.name,
        "here": local == machine,
        "named": machine.runs_local_jobs,
    }
    return Part("machine-role", "pool/role.html", context)


@require_POST
def act(request: HttpRequest, machine: int) -> HttpResponse:
    if "group" in request.POST:
        change, message = MachineChange(group=request.POST["group"]), "The group of {} is saved."
    elif (pressed := request.POST.get("action")) in _BUTTONS:
        change, message = _BUTTONS[pressed]
    else:
        raise Refusal("That is no change to a machine. Reload the page.", code="invalid")
    changed = machine_actions.change(visitor(request), machine, change)
    return done(request, message.format(changed), f"/machines/{machine}/")

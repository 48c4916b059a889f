"""The editor of a configuration layer."""

from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse, QueryDict
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache

from portal.accounts.models import User
from portal.jobs.notify import Change
from portal.live.feeds import Part, Regions, Screen
from portal.pages.access import for_admins, require_admin
from portal.pages.replies import done
from portal.pool import layers, names, uptake
from portal.pool.configuration_forms import LayerForm, field_values
from portal.pool.layers import Scope
from portal.pool.machine_views import layer_address
from portal.refusals import Refusal
from roost.submit.findings import Finding

MACHINES_NAMED = 20


class LayerScreen(Screen):
    template = "pool/layer.html"

    def __init__(self, asked: QueryDict, **scope: Any) -> None:
        super().__init__(asked)
        self._scope = scope

    def follows(self, change: Change) -> bool:
        return change.kind == "machine"

    def regions(self, user: User) -> Regions:
        require_admin(user)
        machines = layers.scope_of(**self._scope).machines().order_by("name")
        rows = [
            {
                "id": machine.pk,
                "name": machine.name,
                "uptake": report.state,
                "problems": report.problems,
            }
            for machine, report in uptake.of_all(machines)
        ]
        rows.sort(key=lambda row: (not row["problems"], row["uptake"] == "applied"))
        context = {
            "rows": rows[:MACHINES_NAMED],
            "more": len(rows[MACHINES_NAMED:]),
            "total": len(rows),
            "applied": sum(row["uptake"] == "applied" for row in rows),
        }
        return {"uptake": [Part("layer-uptake", "pool/layer_uptake.html", context)]}


@for_admins
@never_cache
def edit(request: HttpRequest, /, **where: Any) -> HttpResponse:
    scope = layers.scope_of(**where)
    if request.method != "POST":
        stored = layers.read(scope)
        return _editor(request, scope, where, stored.text, stored.version)
    text, version = request.POST.get("text", ""), request.POST.get("version", "")
    if "draft" in request.POST:
        return _draft(scope, LayerForm(request.POST).edited_text())
    try:
        text = LayerForm(request.POST).edited_text()
        layers.save(scope, text, version)
    except Refusal as refusal:
        return _editor(request, scope, where, text, version, refusal)
    return done(request, f"The layer of the {scope.name} is saved.", request.path)


def _draft(scope: Scope, text: str) -> HttpResponse:
    """The text with the changed fields written in, and what the check says of it."""
    findings = layers.check(scope, text)
    return JsonResponse(
        {"text": text, "fields": field_values(text), "findings": _listed(scope, findings)}
    )


def _listed(scope: Scope, findings: list[Finding]) -> str:
    return render_to_string("parts/findings.html", {"findings": findings, "edited": scope.name})


def _editor(
    request: HttpRequest,
    scope: Scope,
    where: dict[str, Any],
    text: str,
    version: str,
    refusal: Refusal | None = None,
) -> HttpResponse:
    stored = layers.read(scope)
    checked = "" if refusal and refusal.code == "too_large" else text
    conflict = refusal is not None and refusal.code == "edit_conflict"
    return LayerScreen(request.GET, **where).page(
        request,
        scope=scope,
        stored=stored,
        text=text,
        # Once the other edit has been shown, saving again replaces it knowingly.
        version=stored.version if conflict else version,
        conflict=conflict,
        refusal=refusal,
        findings=_listed(scope, layers.check(scope, checked)),
        form=LayerForm.showing(checked, map(layers.read, scope.beneath)),
        tabs=_tabs(scope),
    )


def _tabs(scope: Scope) -> dict[str, str]:
    """Addresses by layer name: the pool's, every group's, and those of machines that have one."""
    groups = sorted({*names.machine_groups(), scope.group} - {""}, key=str.lower)
    tabs = {Scope(group).name: layer_address(group) for group in ["", *groups]}
    own = [each for each in layers.listed() if each.machine][:MACHINES_NAMED]
    own += [layers.read(scope)] if scope.machine else []
    return tabs | {each.name: layer_address(machine=each.machine) for each in own}

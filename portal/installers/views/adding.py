"""The page "Add a machine"."""

from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

import roost
from portal.accounts.models import User
from portal.installers import invited
from portal.installers.background import Build
from portal.installers.building import msi
from portal.installers.forms import JoinTokenForm
from portal.installers.shelf import Installer, Shelf
from portal.installers.upgrades import is_outdated
from portal.installers.views import downloads
from portal.jobs.notify import Change
from portal.live.feeds import Part, Regions, Screen
from portal.pages.access import for_admins, require_admin, visitor
from portal.pages.replies import done
from portal.pool import actions, queries
from portal.pool.models import JoinRequest, JoinToken
from portal.pool.whereabouts import public_address
from portal.refusals import Refusal
from portal.storage.streaming import Download
from roost.addresses import is_loopback

RECENT = timedelta(hours=24)
ARRIVALS_SHOWN = 8
TOKENS_SHOWN = 100


class AddScreen(Screen):
    template = "installers/add.html"

    def follows(self, change: Change) -> bool:
        return change.kind == "machine"

    def regions(self, user: User) -> Regions:
        require_admin(user)
        shelf = Shelf.of_portal()
        built = {each.kind.replace(".", "_"): each for each in shelf.installers().values()}
        return {
            "offers": [
                *_build_notice(shelf, list(built.values())),
                Part("for-windows", "installers/windows.html", {"built": built}),
                Part("for-linux", "installers/linux.html", {"built": built}),
            ],
            "arrivals": [Part("new-machines", "installers/arrivals.html", _arrivals())],
            "tokens": [Part("join-tokens", "installers/tokens.html", {"tokens": _tokens()})],
        }


def _build_notice(shelf: Shelf, built: list[Installer]) -> list[Part]:
    build, missing = Build(shelf), msi.missing_packages()
    no_msi = all(each.kind != "msi" for each in built)
    old = next((each.version for each in built if is_outdated(each.version)), "")
    if not (no_msi or old):  # offering a built one takes only msibuild
        missing = [package for package in missing if package == msi.TOOLS["msibuild"]]
    state = {
        "running": build.is_running(),
        "failure": build.failure(),
        "nothing": not built,
        "old": old,
        "no_msi": no_msi,
        "missing": missing,
    }
    context = state | {"version": roost.__version__, "remedy": msi.how_to_install(missing)}
    return [Part("build", "installers/build.html", context)] if any(state.values()) else []


def _arrivals() -> dict[str, Any]:
    since = timezone.now() - RECENT
    recent = actions.enrolled().filter(enrolled__gt=since, is_portals_own=False).order_by("-pk")
    rows, _ = queries.machine_rows(ids=list(recent.values_list("pk", flat=True)[:ARRIVALS_SHOWN]))
    return {"rows": rows[::-1], "knocking": JoinRequest.objects.filter(denied=False).count()}


def _tokens() -> list[dict[str, Any]]:
    tokens = JoinToken.objects.filter(
        for_portals_own=False, revoked=False, expires__gt=timezone.now()
    ).annotate(owner_name=F("owner__username"))
    columns = ("id", "note", "owner_name", "created", "expires", "uses", "max_uses")
    newest = tokens.order_by("-pk").values(*columns, "needs_approval")
    return [dict(row) for row in newest[:TOKENS_SHOWN]]


@for_admins
@never_cache
def add(request: HttpRequest) -> Any:
    """Each press of a button makes a token, so no secret has to be kept for the next."""
    portal = public_address(request)
    form = JoinTokenForm(request.POST or None, initial={"owner": visitor(request).pk})
    context: dict[str, Any] = {"form": form, "portal": portal, "is_loopback": is_loopback(portal)}
    context["is_production"] = bool(settings.ROOST_REDIS_URL)
    if form.is_valid():
        shelf = Shelf.of_portal()
        built: dict[str, Installer] = {each.kind: each for each in shelf.installers().values()}
        wanted = request.POST.get("kind", "commands")
        if wanted != "commands":
            return _download(shelf, built.get(wanted), invited.check_address(portal), form)
        invitation = invited.Invitation(portal, form.save("Commands")[1])
        context["commands"] = {
            "linux": "sh" in built and invitation.linux_line(built["sh"]),
            "windows": "msi" in built and invitation.windows_line(built["msi"]),
            "msi_url": "msi" in built and portal + invited.public_path(built["msi"]),
            "plain": invitation.plain_line(),
        }
    return AddScreen(request.GET).page(request, **context)


def _download(
    shelf: Shelf, installer: Installer | None, portal: str, form: JoinTokenForm
) -> Download:
    if installer is None or installer.kind == "sh":
        raise Refusal("That installer is not built yet. Go back, and build it.", status=409)
    token, secret = form.save(f"Download of the .{installer.kind}")
    try:
        data = invited.Invitation(portal, secret).within(shelf, installer)
    except Refusal:
        actions.revoke_join_token(token)
        raise
    return downloads.attachment(installer, iter([data]), len(data))


@for_admins
@require_POST
def build(request: HttpRequest) -> HttpResponse:
    Build(Shelf.of_portal()).start()
    return done(request, "Building the installers.", "add-machine")


@for_admins
@require_POST
def revoke_token(request: HttpRequest, token: int) -> HttpResponse:
    actions.revoke_join_token(get_object_or_404(JoinToken, pk=token))
    return done(request, "The join token is revoked. Machines that used it stay.", "add-machine")

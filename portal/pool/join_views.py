"""The admins' page of machines that wait for approval, and of those that were refused."""

from datetime import timedelta

from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.views.decorators.http import require_POST

from portal.accounts.models import User
from portal.jobs.notify import Change
from portal.live.feeds import Part, Regions, Screen
from portal.pages import query
from portal.pages.access import for_admins
from portal.pages.replies import done
from portal.pool import actions, clones, refused_joins
from portal.pool.models import RefusedJoin
from portal.refusals import Refusal

WAITING_SHOWN = 200
NOTICED_FOR = timedelta(days=1)
CLONES_NOTICED_FOR = timedelta(days=7)
_REASONS = {
    clones.CODE: "Cloned identity",
    "name_taken": "Name taken",
    "bad_name": "Bad name",
    "revoked": "Revoked machine",
    "denied": "Denied",
    "unknown_token": "Unknown token",
    "revoked_token": "Revoked token",
    "expired_token": "Expired token",
    "used_token": "Used-up token",
}


class JoinsScreen(Screen):
    template = "pool/joins.html"

    def follows(self, change: Change) -> bool:
        return change.kind == "machine"

    def regions(self, user: User) -> Regions:
        if not user.is_admin:
            raise Refusal("Only an admin may see this.", code="admins_only", status=403)
        waiting = [
            {
                **{
                    name: getattr(each, name) for name in ("pk", "name", "code", "address", "asked")
                },
                "token": each.token.note or str(each.token).capitalize(),
                "owner": each.token.owner.username,
            }
            for each in actions.waiting().order_by("pk")[:WAITING_SHOWN]
        ]
        refused = [
            {**each, "reason": _REASONS.get(each["code"], each["code"])}
            for each in RefusedJoin.objects.order_by("-last").values()
        ]
        in_all = {"waiting": waiting, "total": actions.waiting().count()}
        return {
            "waiting": [Part("waiting-list", "pool/joins_waiting.html", in_all)],
            "refused": [Part("refused-list", "pool/joins_refused.html", {"refused": refused})],
        }


def notice(user: User) -> list[Part]:
    """For the top of the machines' page."""
    if not user.is_admin:
        return []
    now, refusals = timezone.now(), RefusedJoin.objects
    cloned = refusals.filter(code=clones.CODE, last__gt=now - CLONES_NOTICED_FOR)
    news = {
        "waiting": actions.waiting().count(),
        "cloned": sorted(set(cloned.values_list("name", flat=True))),
        "refused": refusals.filter(last__gt=now - NOTICED_FOR).exclude(code=clones.CODE).count(),
    }
    return [Part("joins-notice", "pool/joins_notice.html", news)] if any(news.values()) else []


@for_admins
def joins(request: HttpRequest) -> HttpResponse:
    return JoinsScreen(request.GET).page(request)


@for_admins
@require_POST
def decide(request: HttpRequest) -> HttpResponse:
    if "clear" in request.POST:
        refused_joins.clear()
        return done(request, "The list of refused joins is cleared.", "joins")
    if "approve" in request.POST:
        machine = actions.approve(query.number(request.POST, "approve") or 0)
        return done(request, f"{machine} is approved, and joins within seconds.", "joins")
    denied = actions.deny(query.number(request.POST, "deny") or 0)
    return done(request, f"{denied} is turned away.", "joins")

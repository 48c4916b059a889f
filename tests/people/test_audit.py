import io
from datetime import timedelta

import pytest
from django.apps import apps
from django.core.management import call_command
from django.http import HttpResponse
from django.urls import path
from django.utils import timezone

from portal import urls
from portal.accounts import actions
from portal.audit import middleware, trail, views, watching
from portal.audit.models import Entry
from portal.commands import PortalCommand
from portal.installers import upgrades
from portal.installers.models import UpgradeOrder
from portal.pages.access import for_admins
from portal.pool import actions as pool_actions
from portal.pool.models import Limit
from tests.dispatch.simulation import Simulation
from tests.people.looking import PASSWORD, TWICE, link_in, logged, secret_of
from tests.portal.clients import api_client


def careless(request):
    """A new route that changes rows without a save, and has not heard of the audit log."""
    Limit.objects.update(max_running=0)
    return HttpResponse()


def among_jobs(request):
    return HttpResponse(status=204)


among_jobs.__module__ = "portal.jobs.views.new"
urlpatterns = [
    *urls.urlpatterns,
    path("careless/", careless),
    path("for-anyone/", among_jobs),
    path("for-admins/", for_admins(among_jobs)),
]


@pytest.fixture
def desk(admin):
    return pool_actions.enrol(pool_actions.create_join_token(admin)[1], "desk", "a" * 32)


@pytest.mark.urls(__name__)
def test_a_new_admin_route_cannot_forget_the_log(as_admin):
    Entry.objects.all().delete()
    for route in ("/careless/", "/for-anyone/", "/for-admins/"):
        as_admin.post(route)
    assert logged("actor", "action", "target") == [
        ("admin", "admin.request", "POST /careless/"),
        ("admin", "admin.request", "POST /for-admins/"),
    ]


def test_a_new_command_cannot_forget_the_log(db):
    class Command(PortalCommand):
        def handle(self, **options):
            pass

    call_command(Command())
    call_command("joins", stdout=io.StringIO())  # it only reads
    assert logged("via", "action") == [("command", "admin.command")]


def test_every_model_of_accounts_and_the_pool_is_watched_or_known_not_to_be():
    logged_by_their_actions = {"Invitation", "SignInLink"}
    bookkeeping = {"RefusedJoin", "ResetRequest", "Strike"}
    for app in ("accounts", "pool", "installers"):
        for model in apps.get_app_config(app).get_models():
            known = model.__name__ in logged_by_their_actions | bookkeeping
            assert known != (model in watching.WATCHED), model
    assert {watch.kind for watch in watching.WATCHED.values()} <= set(views.KINDS)
    assert not any("pool" in prefix or "accounts" in prefix for prefix in middleware.EVERYDAY)


@pytest.mark.parametrize(
    ("call", "given", "entries"),
    [
        ("post users/", {"username": "c", "is_admin": True}, ["user.created c is_admin: yes"]),
        ("patch users/alice/", {"is_admin": True}, ["user.changed alice is_admin: no → yes"]),
        ("post users/alice/close/", {}, ["user.closed alice"]),
        ("post users/alice/reset-link/", {}, ["reset_link.created alice"]),
        ("post tokens/", {"name": "ci"}, ["token.created ci of admin"]),
        ("patch sharing/users/alice/", {"weight": 2}, ["share.changed alice weight: 1 → 2"]),
        (
            "patch sharing/groups/lab/",
            {"add": ["alice"], "remove": ["alice", "admin"]},
            ["group.created lab", "group.member_added lab alice", "group.member_removed lab alice"],
        ),
        (
            "patch sharing/limits/db/",
            {"max_running": 3},
            ["limit.created db", "limit.changed db max_running: none → 3"],
        ),
        (
            "patch configuration/pool/",
            {"settings": {"MAX_JOBS": "2"}},
            ["configuration.changed pool settings: MAX_JOBS"],
        ),
        (
            "patch machines/{}/",
            {"standing": "paused"},
            ["machine.changed desk standing: active → paused"],
        ),
        ("patch machines/{}/", {"readmit": True}, ["machine.readmitted desk"]),
        ("post machines/{}/revoke/", {}, ["machine.revoked desk"]),
        ("post webhook-hosts/", {"url": "chat.test"}, ["webhook_host.allowed https://chat.test"]),
        ("patch sharing/groups/lab/", {"add": ["nobody"]}, []),
    ],
)
def test_a_change_is_logged_with_who_and_where(admin, alice, desk, call, given, entries):
    client, (method, route) = api_client(admin), call.format(desk.pk).split()
    Entry.objects.all().delete()
    getattr(client, method)(f"/api/v1/{route}", given, REMOTE_ADDR="192.0.2.7")
    assert [" ".join(row).strip() for row in logged("action", "target", "details")] == entries
    assert set(logged("actor", "via", "address")) <= {("admin", "api", "192.0.2.7")}


def test_join_tokens_enrolments_and_upgrades_are_logged(admin, desk):
    pool_actions.revoke_join_token(desk.join_token)
    UpgradeOrder.objects.update_or_create(machine=desk, defaults={"text": "{}"})
    upgrades.call_off(desk.pk)
    assert [action for (action,) in logged("action")][1:] == [
        *("join_token.created", "machine.enrolled", "join_token.revoked"),
        *("upgrade.ordered", "upgrade.called_off"),
    ]


def test_a_form_that_is_shown_again_logs_nothing(as_admin):
    Entry.objects.all().delete()
    as_admin.post("/users/", {"username": "two words"})
    as_admin.post("/sharing/new-limit/", {})
    assert logged("action") == []


def test_only_actions_on_others_batches_are_logged(admin, alice):
    sim = Simulation(alice)
    hers, his = sim.submit("queue 5").pk, sim.submit(user=admin).pk
    for user, batch in ((admin, hers), (admin, his), (alice, hers)):
        for verb in ("hold", "release"):
            api_client(user).post(f"/api/v1/batches/{batch}/{verb}/", {})
    api_client(admin).post("/api/v1/remove/", {"ids": [f"{hers}.0", f"{hers}.3"]})
    assert logged("action", "target", "details", action__regex="^(batch|admin)") == [
        ("batch.hold", f"batch {hers} of alice", "the whole batch"),
        ("batch.release", f"batch {hers} of alice", "the whole batch"),
        ("batch.remove", f"batch {hers} of alice", "2 of its jobs"),
    ]


def test_sign_ins_are_logged_and_a_mistyped_name_is_not(client, alice):
    actions.set_password(alice, PASSWORD)
    for name, password in ((PASSWORD, "x"), ("alice", "x"), ("alice", PASSWORD)):
        client.post("/sign-in/", {"username": name, "password": password})
    client.post("/sign-out/")
    assert logged("action", "actor", "target", via="page") == [
        ("sign_in.failed", "", "an unknown name"),
        ("sign_in.failed", "", "alice"),
        ("sign_in.passed", "alice", "alice"),
        ("sign_in.ended", "alice", "alice"),
    ]


def test_a_flood_of_bad_links_makes_few_entries(client, db):
    assert {client.get("/sign-in/guess/").status_code for _ in range(12)} == {403}
    assert logged("action") == [("sign_in.failed",)] * 10


def test_no_secret_enters_the_log(as_admin, client, admin):
    api, printed = api_client(admin), io.StringIO()
    call_command("add_user", "carol", stdout=printed)
    invitation = link_in(as_admin.post("/users/", {"days": 7}).text)
    client.post(invitation, {"username": "dave", **TWICE})
    reset = api.post("/api/v1/users/carol/reset-link/").json()["url"]
    client.post(reset, TWICE)
    api.post("/api/v1/webhook-hosts/", {"url": "chat.test"})
    hook = api.post("/api/v1/webhooks/", {"url": "https://chat.test/hush"}).json()
    layer = api.patch("/api/v1/configuration/pool/", {"settings": {"START": 'Key == "hush"'}})
    assert "hush" in layer.json()["text"]
    secrets = [
        *(printed.getvalue().split()[-1], secret_of(invitation), secret_of(reset), hook["secret"]),
        *(api.post("/api/v1/join-tokens/", {}).json()["token"], PASSWORD, "hush", "md5$"),
    ]
    whole = api.get("/api/v1/audit/").text
    assert [secret for secret in secrets if secret in whole] == []
    assert '"actor":"os:' in whole
    assert logged("actor", "details", action="user.changed") == [("carol", "password set")]


def test_the_log_is_filtered_and_paged(as_admin):
    Entry.objects.all().delete()
    trail.record("user.closed", "<b>ada</b>\x1b", actor="Root")
    trail.record("webhook.created", "one", "of ada")
    trail.record("webhook_host.allowed", "two")

    def targets(query):
        return [row["target"] for row in as_admin.get(f"/api/v1/audit/?{query}").json()["results"]]

    assert targets("actor=root") == targets("action=user.closed") == ["<b>ada</b> "]
    assert targets("action=webhook") == ["one"]
    assert len(targets("search=ADA&since=2020-01-01")) == 2
    assert targets("before=2020-01-01T00:00Z") == []
    following = as_admin.get("/api/v1/audit/?limit=2").json()["next"]
    assert targets(following.partition("?")[2]) == ["<b>ada</b> "]
    assert "since: Write a date" in as_admin.get("/api/v1/audit/?since=lately").json()["detail"]
    page = as_admin.get("/audit/?action=user").text
    assert ("&lt;b&gt;ada" in page, "webhook.created" in page) == (True, False)


def test_the_log_is_bounded_and_a_flood_of_failures_pushes_nothing_else_out(db, monkeypatch):
    monkeypatch.setattr(trail, "MAX_BY_STRANGERS", 2)
    monkeypatch.setattr(trail, "MAX_OTHERS", 3)
    for action in ("user.created", trail.FAILED_SIGN_IN):
        for number in range(5):
            trail.record(action, number)
    Entry.objects.create(action="user.closed", at=timezone.now() - timedelta(days=401))
    trail.prune()
    assert "".join(target for (target,) in logged("target")) == "234" + "34"

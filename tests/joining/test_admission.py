"""Approval, refused joins, lent machines and lineages, without processes."""

import io
from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.utils import timezone

from portal.accounts.actions import create_token
from portal.pool import actions, clones, refused_joins, whereabouts
from portal.pool.models import JoinToken, Machine, RefusedJoin
from portal.refusals import Refusal
from portal.tls import authority
from roost.addresses import pin_in, pin_of
from roost.protocol import Lineage
from tests.portal.clients import api_client


@pytest.fixture
def token(admin):
    return actions.create_join_token(admin)[1]


@pytest.fixture
def guarded(admin):
    return actions.create_join_token(admin, needs_approval=True, max_uses=2)[1]


def refusal(action, *arguments, **options):
    with pytest.raises(Refusal) as raised:
        action(*arguments, **options)
    return raised.value.code


def manage(*arguments):
    call_command(*arguments, stdout=(output := io.StringIO()))
    return output.getvalue()


def test_every_token_pins_the_ca_that_anyone_may_fetch(admin, token, client):
    pin = pin_of(client.get("/ca.crt").text)
    assert pin == pin_in(token) == pin_in(create_token(admin, "t")[1]) == authority.current().pin
    assert client.get("/ca.crt", {"pin": "0" * 32}).status_code == 404
    assert "PRIVATE" not in manage("ca") + client.get("/ca.crt").text


def test_a_machine_waits_until_it_is_approved_and_holds_one_use(admin, guarded):
    for asked_with in (guarded, guarded, ""):
        assert refusal(actions.enrol, asked_with, "m", "c", address="::1") == "awaiting_approval"
    assert (actions.machine_for_credential("c"), JoinToken.objects.get().uses) == (None, 1)
    [listed] = api_client(admin).get("/api/v1/join-requests/").json()["results"]
    assert (listed["name"], listed["address"]) == ("m", "::1")
    JoinToken.objects.update(expires=timezone.now())
    approve = f"/api/v1/join-requests/{listed['id']}/approve/"
    assert [api_client(admin).post(approve).status_code for _ in range(2)] == [204, 404]
    assert actions.enrol("", "m", "c").owner == admin


def test_a_token_bounds_how_many_machines_wait(guarded):
    codes = [refusal(actions.enrol, guarded, name, name) for name in "abc"]
    assert codes == ["awaiting_approval", "awaiting_approval", "used_token"]


def test_a_denied_machine_and_one_whose_token_is_revoked_are_told(admin, guarded):
    for name in "ab":
        refusal(actions.enrol, guarded, name, name)
    api_client(admin).post(f"/api/v1/join-requests/{actions.waiting().get(name='a').pk}/deny/")
    assert refusal(actions.enrol, guarded, "a", "a") == "denied"
    actions.revoke_join_token(JoinToken.objects.get())
    assert refusal(actions.enrol, guarded, "b", "b") == "revoked_token"
    assert not actions.waiting()


def test_two_that_wait_under_one_name_are_told_apart_by_their_codes(admin):
    guarded = manage("join_token", "--approve").split()[-1]
    for credential in ("real", "other"):
        refusal(actions.enrol, guarded, "m", credential)
    real, other = actions.waiting().order_by("pk")
    assert real.code in manage("joins")
    with pytest.raises(CommandError, match="Several"):
        manage("approve_machine", "M")
    manage("approve_machine", real.code)
    assert actions.machine_for_credential("real")
    assert refusal(actions.approve, other.pk) == "name_taken"
    assert manage("approve_machine", "m", "--deny") == "Denied m.\n"


def test_only_admins_see_and_decide_joins(alice, guarded, client):
    refusal(actions.enrol, guarded, "m", "c")
    number, api = actions.waiting().get().pk, api_client(alice)
    client.force_login(alice)
    answers = [api.get(f"/api/v1/{route}/") for route in ("join-requests", "refused-joins")]
    answers += [api.post(f"/api/v1/join-requests/{number}/{verb}/") for verb in ("approve", "deny")]
    answers += [client.get("/machines/joins/")]
    answers += [client.post("/machines/joins/decide/", {"approve": number})]
    assert {answer.status_code for answer in answers} == {403}
    assert "for approval" not in client.get("/machines/").text


def test_a_check_says_what_would_happen_and_changes_nothing(token, guarded):
    assert actions.check(token, "m", "c").state == "admissible"
    assert actions.check(guarded, "m", "c").state == "needs_approval"
    assert [*Machine.objects.all(), *JoinToken.objects.filter(uses__gt=0), *actions.waiting()] == []
    actions.enrol(token, "m", "c")
    assert actions.check("", "x", "c").state == "enrolled"
    assert refusal(actions.check, token, "M", "d") == "name_taken"


def test_refused_joins_are_counted_bounded_and_hold_no_secret(admin, token, monkeypatch):
    monkeypatch.setattr(refused_joins, "KEPT", 3)
    for name in ("a", "b", "a", "c", f"{token}\x00\x1b"):
        refused_joins.record(name, "::1", Refusal(f"{name} is bad", "bad_name"))
    answer = api_client(admin).get("/api/v1/refused-joins/")
    kept = {each["name"]: each["count"] for each in answer.json()["results"]}
    assert kept == {"a": 2, "c": 1, "[token]??": 1}
    assert token[5:20] not in answer.text + manage("joins")


def test_a_flood_of_refusals_is_not_all_written(db, monkeypatch):
    monkeypatch.setattr(refused_joins.time, "monotonic", lambda: 5.0)
    for number in range(100):
        refused_joins.record(str(number), "", Refusal("No."))
    assert RefusedJoin.objects.count() == refused_joins.MAX_PER_SECOND


def test_a_lent_machine_takes_the_name_of_a_lent_one_that_is_gone_and_of_no_other(token):
    old, kept = actions.enrol(token, "node", "old", lent=True), actions.enrol(token, "pc", "pc")
    assert refusal(actions.enrol, token, "node", "new", lent=True) == "name_taken"  # it is arriving
    Machine.objects.update(last_seen=timezone.now(), connected=True)
    assert refusal(actions.enrol, token, "node", "new", lent=True) == "name_taken"
    Machine.objects.update(connected=False)
    assert refusal(actions.enrol, token, "pc", "new", lent=True) == "name_taken"
    new = actions.enrol(token, "node", "new", lent=True)
    assert set(actions.enrolled()) == {kept, new}
    assert refusal(actions.come_back, old) == "name_taken"


def test_only_lent_machines_are_dropped_for_silence(token):
    for name in ("gone", "recent", "connected", "own"):
        actions.enrol(token, name, name, lent=name != "own")
    Machine.objects.update(last_seen=timezone.now() - timedelta(hours=2))
    Machine.objects.filter(name="recent").update(last_seen=timezone.now())
    Machine.objects.filter(name="connected").update(connected=True)
    actions.depart_silent(3600)
    assert {each.name for each in actions.enrolled()} == {"recent", "connected", "own"}
    assert actions.departed_for_credential("gone")


@pytest.mark.parametrize("bar", ["token revoked", "retired", "long ago"])
def test_a_departed_machine_that_an_admin_would_not_expect_stays_out(token, bar):
    machine = actions.enrol(token, "node", "c", lent=True)
    if bar == "retired":
        Machine.objects.update(standing="retired")
    actions.depart(machine)
    if bar == "token revoked":
        actions.revoke_join_token(JoinToken.objects.get())
    if bar == "long ago":
        Machine.objects.update(departed=timezone.now() - actions.RETURN_WITHIN)
    assert actions.departed_for_credential("c") is None


def lineage(text, count=None):
    hardware, _, starts = text.partition(":")
    return Lineage(host="h", hardware=hardware, starts=list(starts), count=count or len(starts))


@pytest.mark.parametrize(
    ("last", "new", "verdict"),
    [
        pytest.param("A:12", "A:12", None, id="reconnect"),
        pytest.param("A:12", "A:1234", None, id="restarts that the portal missed"),
        pytest.param("A:12", "B:123", None, id="moved or renamed"),
        pytest.param("A:12", "A:13", None, id="disk rolled back"),
        pytest.param("A:12", "B:13", "copy", id="image of a stopped machine"),
        pytest.param("A:1234", "B:15", "copy", id="old image"),
        pytest.param("B:123", "A:12", "original", id="the copy came while the original slept"),
    ],
)
def test_a_lineage_tells_a_copy_from_a_restart(last, new, verdict):
    pair = lineage(new), lineage(last)
    found = (
        "original" if clones.is_original(*pair) else "copy" if clones.has_forked(*pair) else None
    )
    assert found == verdict


def test_a_database_older_than_the_agents_memory_accuses_nobody():
    assert not clones.has_forked(lineage("B:xyz", count=50), lineage("A:12"))


def test_an_address_is_announced_and_withdrawn(db, settings, tmp_path, rf):
    settings.ROOST_DATA, settings.ROOST_URL = tmp_path, "https://old.test:8000"
    assert manage("announce_address", "HTTPS://New.test/").split()[-1] == "https://new.test"
    manage("announce_address", "https://new.test", "--withdraw")
    assert whereabouts.addresses() == [settings.ROOST_URL]
    assert whereabouts.public_address(rf.get("/", HTTP_HOST="localhost")) == settings.ROOST_URL
    with pytest.raises(CommandError, match="not an address"):
        manage("announce_address", "new.test")

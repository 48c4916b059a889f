"""Join tokens, and the machines that they let in."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection
from django.utils import timezone

from portal.accounts.models import User
from portal.jobs import notify
from portal.pool import actions
from portal.pool.models import JoinToken, Machine
from portal.refusals import Refusal
from tests.portal.clients import api_client


def new_token(owner, **options):
    return actions.create_join_token(owner, **options)[1]


def code_of_refusal(*arguments):
    with pytest.raises(Refusal) as refused:
        actions.enrol(*arguments)
    return refused.value.code


def test_each_machine_has_its_own_credential_and_its_tokens_owner(alice):
    token = new_token(alice)
    first, second = actions.enrol(token, "a", "one"), actions.enrol(token, "b", "two")
    assert actions.machine_for_credential("one") == first
    assert actions.machine_for_credential("two") == second
    assert actions.machine_for_credential(token) is None
    assert (first.owner, first.is_portals_own) == (alice, False)


def test_neither_token_nor_credential_is_stored(alice):
    token = new_token(alice)
    actions.enrol(token, "a", "the-credential")
    stored = str([*JoinToken.objects.values(), *Machine.objects.values()])
    assert token not in stored
    assert "the-credential" not in stored


def test_a_repeated_enrolment_uses_nothing_up(alice):
    token = new_token(alice, max_uses=1)
    assert actions.enrol(token, "a", "one") == actions.enrol(token, "a", "one")
    assert code_of_refusal(token, "b", "two") == "used_token"


def test_a_refused_token_says_why(alice, bob):
    assert code_of_refusal("join_mistyped", "a", "one") == "unknown_token"
    expired = new_token(alice)
    JoinToken.objects.update(expires=timezone.now())
    assert code_of_refusal(expired, "a", "one") == "expired_token"
    record, revoked = actions.create_join_token(alice)
    actions.revoke_join_token(record)
    assert code_of_refusal(revoked, "a", "one") == "revoked_token"
    leavers = new_token(bob)
    User.objects.filter(pk=bob.pk).update(is_active=False)
    assert code_of_refusal(leavers, "a", "one") == "revoked_token"
    assert not Machine.objects.exists()


def test_a_token_pasted_with_a_line_end_works(alice):
    assert actions.enrol(f"{new_token(alice)}\r\n", "a", "one").name == "a"


@pytest.mark.parametrize(("taken", "wanted"), [("lab-1", "LAB-1"), ("büro", "BÜRO")])
def test_a_taken_name_is_refused_in_any_letter_case_and_costs_no_use(alice, taken, wanted):
    token = new_token(alice)
    actions.enrol(token, taken, "one")
    assert code_of_refusal(token, wanted, "two") == "name_taken"
    assert JoinToken.objects.get().uses == 1


@pytest.mark.parametrize("name", ["", " a", "a\n", "a\0b", "\x1b[31m", "x" * 101])
def test_a_name_that_cannot_be_shown_is_refused(alice, name):
    assert code_of_refusal(new_token(alice), name, "one") == "bad_name"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    ("enrolment", "uses", "admitted", "machines"),
    [
        (lambda n: (f"m{n}", f"c{n}"), 3, 3, 3),
        (lambda n: ("m", f"c{n}"), 8, 1, 1),
        (lambda n: ("m", "c"), 1, 8, 1),
    ],
    ids=["uses", "one name", "one machine"],
)
def test_enrolments_at_once_keep_the_rules(alice, enrolment, uses, admitted, machines):
    token = new_token(alice, max_uses=uses)

    def enrol(number):
        try:
            return actions.enrol(token, *enrolment(number))
        except Refusal:
            return None
        finally:
            connection.close()

    with ThreadPoolExecutor(8) as threads:
        assert len(list(filter(None, threads.map(enrol, range(8))))) == admitted
    assert Machine.objects.count() == JoinToken.objects.get().uses == machines


def test_revoking_ends_the_credential_frees_the_name_and_tells_the_dispatcher(
    alice, django_capture_on_commit_callbacks, request
):
    token, changes = new_token(alice), []
    machine = actions.enrol(token, "a", "one")
    request.addfinalizer(notify.subscribe(changes.append))
    with django_capture_on_commit_callbacks(execute=True):
        actions.revoke(machine)
    assert notify.Change("machine", frozenset([machine.pk])) in changes
    assert actions.machine_for_credential("one") is None
    assert code_of_refusal(token, "a", "one") == "revoked"
    assert actions.enrol(token, "a", "two") != machine


def test_a_machine_is_revoked_by_its_owner_or_an_admin(alice, bob, admin):
    token = new_token(alice)
    for user, status in [(bob, 403), (alice, 204), (admin, 204)]:
        machine = actions.enrol(token, user.username, user.username)
        assert api_client(user).post(f"/api/v1/machines/{machine.pk}/revoke/").status_code == status
    assert [machine.name for machine in actions.enrolled()] == ["bob"]


def test_the_portals_own_agent_replaces_its_lost_self(admin):
    actions.enrol(new_token(admin, for_portals_own=True), "host", "lost")
    again = actions.enrol(new_token(admin, for_portals_own=True), "host", "new")
    assert list(actions.enrolled().filter(is_portals_own=True)) == [again]
    assert api_client(admin).get("/api/v1/join-tokens/").json()["results"] == []


def test_an_admin_makes_lists_and_revokes_join_tokens(admin, alice):
    client = api_client(admin)
    made = client.post("/api/v1/join-tokens/", {"owner": "alice", "max_uses": 2}).json()
    assert actions.enrol(made["token"], "a", "one").owner == alice
    assert client.delete(f"/api/v1/join-tokens/{made['id']}/").status_code == 204
    (listed,) = client.get("/api/v1/join-tokens/").json()["results"]
    assert (listed["owner"], listed["uses"], listed["revoked"]) == ("alice", 1, True)
    assert "token" not in listed
    assert actions.machine_for_credential("one")


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"max_uses": 0}, "uses"),
        ({"max_uses": 10**30}, "uses"),
        ({"expires": "2001-01-01T00:00Z"}, "in the past"),
        ({"expires": "soon"}, "expires"),
        ({"owner": "nobody"}, "nobody"),
    ],
)
def test_a_bad_join_token_request_names_its_fault(admin, body, named):
    answer = api_client(admin).post("/api/v1/join-tokens/", body)
    assert answer.status_code in (400, 404)
    assert named in answer.json()["detail"]

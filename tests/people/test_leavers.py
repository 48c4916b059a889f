import io
import zipfile

import pytest
from django.test import Client

from portal.accounts import actions, resets
from portal.jobs import submission
from portal.jobs.models import Batch
from portal.leavers import closing, moving
from portal.notices.models import Webhook
from portal.pool import actions as pool_actions
from portal.pool.models import UserGroup
from portal.recipes.models import Template
from portal.refusals import Refusal
from portal.storage import blobs
from portal.storage.models import Holding
from roost.submit.source import Answers, Source
from tests.dispatch.simulation import Simulation, counts, upload
from tests.people.looking import PASSWORD, is_signed_in, logged
from tests.portal.clients import api_client


@pytest.fixture
def sim(alice, admin):
    return Simulation(alice)


def held_by(user):
    return set(Holding.objects.filter(holder=blobs.user_holder(user.pk)).values_list("blob"))


def test_nothing_that_closing_ends_comes_back_with_reopening(as_admin, alice):
    actions.set_password(alice, PASSWORD)
    browser, script = Client(), api_client(alice)
    browser.force_login(alice)
    links = [actions.create_sign_in_link(alice), resets.create_link(alice)]
    _, join_token = pool_actions.create_join_token(alice)
    Webhook.objects.create(owner=alice, url="https://chat.example.org/x", secret="s")
    assert as_admin.post("/users/alice/close/").url == "/users/"
    as_admin.post("/users/", {"user": "alice", "change": "reopen"})
    alice.refresh_from_db()
    assert alice.is_active
    assert not is_signed_in(browser)
    assert not alice.check_password(PASSWORD)
    assert not alice.webhooks.exists()
    assert script.get("/api/v1/me/").status_code == 401
    assert [Client().get(link).status_code for link in links] == [403, 403]
    with pytest.raises(Refusal, match="revoked"):
        pool_actions.enrol(join_token, "desk", "a" * 32)


def test_a_running_batch_changes_hands_and_its_successor_gets_every_result(sim, alice, bob):
    UserGroup.objects.create(name="physics").members.add(alice)
    agent = sim.machine(cpus=2)
    batch = sim.submit("accounting_group = physics\nqueue 4", name="sweep")
    agent.end(files={"before.txt": b"one"})
    roster = sim.dispatcher.state.roster
    (physics,) = roster.groups.values()
    assert (roster.users[alice.pk].cores, physics.cores) == (2, 2)

    sim.do(closing.close, alice, bob)
    assert (roster.users[alice.pk].cores, physics.cores, roster.users[bob.pk].cores) == (0, 0, 2)
    assert sim.dispatcher.state.backlog.batches[batch.pk].queued.line.running == 2
    assert roster.agents[agent.row.pk].machine.owner == "bob"
    assert not agent.stopped
    agent.end(files={"during.txt": b"two"})
    assert [claim.owner for claim in agent.claims] == ["alice", "bob"]
    agent.end()
    agent.end(files={"after.txt": b"three"})

    assert counts(batch) == {"completed": 4}
    assert [account.cores for account in roster.users.values()] == [0, 0]
    assert held_by(alice) == set()
    assert len(held_by(bob)) == 4  # with the program
    assert api_client(bob).get("/api/v1/storage/").json()["unused"] == 0
    answer = api_client(bob).get(f"/api/v1/batches/{batch.pk}/zip/")
    archive = zipfile.ZipFile(io.BytesIO(b"".join(answer.streaming_content)))
    assert {archive.read(name) for name in archive.namelist()} >= {b"one", b"two", b"three"}


def test_a_result_that_outruns_the_hint_goes_to_the_successor(sim, alice, bob):
    agent = sim.machine()
    sim.submit()
    closing.close(alice, bob)
    agent.end(files={"out.txt": b"late"})
    assert (len(held_by(alice)), len(held_by(bob))) == (0, 2)


def test_the_leavers_environment_reaches_jobs_and_never_the_successor(sim, client, alice, bob):
    text = 'executable = run.sh\ngetenv = true\nenvironment = "KEY=$ENV(KEY)"\nqueue'
    answers = Answers(environment={"KEY": "hush-1"}, imports={"*": {"OTHER": "hush-2"}})
    batch = sim.do(submission.submit, alice, upload(alice), Source(text, answers=answers)).pk
    fix = {"settings": {"arguments": "again"}, "procs": [0]}
    agent = sim.machine()
    agent.end(exit_code=1)
    agent.disconnect()
    fixed = sim.do(api_client(alice).post, f"/api/v1/batches/{batch}/fix/", fix)
    assert Batch.objects.get().versions.exists(), fixed.json()
    routes = [f"batches/{batch}/description/", f"jobs/{batch}.0/", f"jobs/{batch}.0/reproduction/"]
    assert all("hush" in api_client(alice).get(f"/api/v1/{route}").text for route in routes)

    sim.do(closing.close, alice, bob)
    client.force_login(bob)
    pages = [f"/jobs/{batch}.0/", f"/batches/{batch}/?tab=description"]
    for path in [*pages, *(f"/api/v1/{route}" for route in routes)]:
        answer = client.get(path)
        assert (answer.status_code, "hush" in answer.text) == (200, False), path
    again = api_client(bob).post(f"/api/v1/batches/{batch}/resubmit/", {})
    assert "$ENV(KEY)" in again.text
    assert "hush" not in Batch.objects.get().versions.get().source
    assert agent.connect().claims[0].environment == {"KEY": "hush-1", "OTHER": "hush-2"}


def test_names_and_keys_that_both_have_do_not_clash(sim, alice, bob):
    for user in (alice, bob):
        folder = sim.submit(user=user, key="same").steps.get().folder
        Template.objects.create(owner=user, name="Sweep", origin=folder, folder=folder)
    closing.close(alice, bob)
    assert sorted(map(str, bob.templates.all())) == ["Sweep", "Sweep (from alice)"]
    assert (bob.batches.count(), bob.folders.count()) == (2, 2)


def test_the_successor_can_resubmit(sim, alice, bob):
    batch = sim.submit("transfer_input_files = in.txt\nqueue", files={"in.txt": b"data"})
    closing.close(alice, bob)
    assert api_client(bob).post(f"/api/v1/batches/{batch.pk}/resubmit/", {}).status_code == 201


def test_a_big_account_moves_in_chunks_that_housekeeping_finishes(
    sim, admin, alice, bob, monkeypatch
):
    monkeypatch.setattr(closing, "SECONDS_IN_REQUEST", 0)
    monkeypatch.setattr(moving, "ROWS_PER_CHUNK", 2)
    monkeypatch.setattr(moving.housekeeping, "stopping", type(moving.housekeeping.stopping)())
    for number in range(5):
        sim.submit(files={"in.txt": b"%d" % number})
    held, client = held_by(alice), api_client(admin)
    left = client.post("/api/v1/users/alice/close/", {"successor": "bob"}).json()
    assert (left["successor"], left["batches"], left["folders"]) == ("bob", 4, 3)
    for refused in (
        client.patch("/api/v1/users/alice/", {"is_active": True}),
        client.post("/api/v1/users/alice/close/", {"successor": "admin"}),
        client.post("/api/v1/users/bob/close/", {"successor": "admin"}),
    ):
        assert refused.json()["code"] == "hand_over_under_way"
    moving.advance_all()
    assert not any(client.get("/api/v1/users/alice/estate/").json().values())
    assert (bob.batches.count(), held_by(bob)) == (5, held)
    assert logged("action", "actor", action__startswith="hand_over") == [
        ("hand_over.ordered", "admin"),
        ("hand_over.finished", "admin"),
    ]


def test_an_account_that_was_closed_earlier_can_be_handed_over(sim, as_admin, alice, bob):
    sim.submit()
    closing.close(alice, None)
    assert alice.batches.count() == 1
    as_admin.post("/users/alice/close/", {"successor": "bob"})
    assert bob.batches.count() == 1


@pytest.mark.parametrize(
    ("leaver", "successor", "code"),
    [
        ("admin", "alice", "last_admin"),
        ("alice", "ALICE", "invalid"),
        ("alice", "nobody", "no_such_user"),
        ("alice", "bob", "account_closed"),
    ],
)
def test_a_refused_closing_changes_nothing(admin, alice, bob, leaver, successor, code):
    closing.close(bob, None)
    client = api_client(admin)
    answer = client.post(f"/api/v1/users/{leaver}/close/", {"successor": successor})
    assert answer.json()["code"] == code
    assert client.get(f"/api/v1/users/{leaver}/").json()["is_active"]
    assert logged("action", action__startswith="hand_over") == []

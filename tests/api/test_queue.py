import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from portal.jobs import actions
from portal.jobs.moves import Move
from tests.api import history
from tests.pages.batches import submit


def queries_of(call):
    with CaptureQueriesContext(connection) as captured:
        call()
    return len(captured)


def test_batches_are_paged_newest_first_and_filtered(api, alice):
    done, held, idle = (submit(alice, name=name) for name in ("done", "held", "idle"))
    actions.remove(alice, done)
    actions.hold(alice, held, reason="for now")

    def listed(**query):
        return [row["batch"] for row in api.rows("batches/", limit=1, **query)]

    assert listed() == [idle.pk, held.pk, done.pk]
    assert listed(active="true") == [idle.pk, held.pk]
    assert listed(state="removed") == listed(search="ON") == listed(name="done") == [done.pk]
    assert listed(search=held.pk) == [held.pk]
    assert listed(owner="bob") == []


def test_a_waiting_or_held_batch_has_a_reason(api, alice):
    whole, one, _ = submit(alice), submit(alice, 1), submit(alice)
    actions.hold(alice, whole, reason="all of it")
    actions.hold(alice, one, [0], reason="just one")
    idle, *held = [row["reason"] for row in api.rows("queue/")]
    assert idle
    assert held == ["Held by alice: just one", "Held by alice: all of it"]


def test_an_owners_batches_of_one_chosen_name_share_a_row(api_of, alice, bob, admin):
    first, unnamed, second = submit(alice, 2, "mail"), submit(alice), submit(alice, 3, "mail")
    twin, others, last = submit(alice), submit(bob, 1, "mail"), submit(alice, 1, "mail")
    actions.remove(alice, first)
    actions.remove(alice, last)
    rows = api_of(admin).rows("queue/", active="true", limit=1)
    assert [row["batch"] for row in rows] == [others.pk, twin.pk, first.pk, unnamed.pk]
    expected = {"batches": 3, "latest": last.pk, "total": 6, "idle": 3, "removed": 3}
    assert rows[2].items() >= (expected | {"finished": None, "reason_batch": second.pk}).items()
    actions.remove(alice, second)
    assert len(api_of(admin).rows("queue/", active="true")) == 3
    assert api_of(alice).rows("queue/")[0]["finished"]


def test_jobs_with_and_without_rows_are_listed_in_order(api, alice):
    batch = submit(alice, 3, more="queue 3\nhold = true")
    history.run(batch, 1, Move.FAIL, exit_code=3, reason="It exited with code 3.")
    actions.release(alice, batch, [4])
    route = f"batches/{batch.pk}/jobs/"
    jobs = api.rows(route, limit=2)
    assert [job["job"] for job in jobs] == [f"{batch.pk}.{proc}" for proc in range(6)]
    assert [job["state"] for job in jobs] == ["idle", "failed", "idle", "held", "idle", "held"]
    assert all(job["reason"] for job in jobs)
    assert jobs[1].items() >= {"exit_code": 3, "machine": "node", "slot": "slot1_2"}.items()
    assert jobs[2].items() >= {"exit_code": None, "machine": None, "attempts": 0}.items()
    for states in ("idle", "held", "failed,held", "running"):
        expected = [job for job in jobs if job["state"] in states]
        assert api.rows(route, state=states, limit=1) == expected


def test_a_job_shows_its_last_attempt_until_it_is_rerun(api, alice):
    batch = submit(alice, 1)
    history.end(history.start(batch, 0, "first"), Move.RETRY, exit_code=1)
    history.end(history.start(batch, 0, "second"), Move.FAIL, exit_code=2)
    job = api.get(f"jobs/{batch.pk}.0/")
    assert (job["attempts"], job["machine"], job["exit_code"]) == (2, "second", 2)
    assert [each["machine"] for each in job["tries"]] == ["first", "second"]
    assert [each["kind"] for each in job["events"]] == ["submit", "claim", "retry", "claim", "fail"]
    assert job["ad"]["ExitCode"] == "2"
    assert api.post(f"batches/{batch.pk}/rerun/", {"failed_only": True}) == {"changed": 1}
    assert api.get(f"jobs/{batch.pk}.0/")["exit_code"] is None


def test_the_last_of_a_million_jobs_can_be_read(api, alice):
    batch = submit(alice, 1_000_000, more="arguments = $(Process)")
    assert api.get(f"jobs/{batch.pk}.999999/")["command"]["arguments"] == ["999999"]
    assert len(api.rows(f"batches/{batch.pk}/jobs/", after=999_997)) == 2
    assert api.rows(f"batches/{batch.pk}/jobs/", after=2**62) == []
    assert api.get(f"jobs/{batch.pk}.1000000/", 404)["code"] == "no_such_job"


def test_why_explains_a_job_in_any_state_and_a_batch_by_its_first_trouble(api, alice):
    batch = submit(alice)
    history.run(batch, 0)
    history.start(batch, 1)
    actions.hold(alice, batch, [2])
    codes = [api.get(f"jobs/{batch.pk}.{proc}/why/")["code"] for proc in range(3)]
    assert codes == ["completed", "running", "held_by_user"]
    assert api.get(f"batches/{batch.pk}/why/")["code"] == "held_by_user"


@pytest.mark.parametrize("route", ["queue/", "batches/", "batches/{}/jobs/", "batches/{}/results/"])
def test_a_list_takes_as_many_queries_when_it_is_longer(api, alice, route):
    batch, counts = submit(alice, 20), []
    for procs in (range(1), range(1, 8)):
        for proc in procs:
            history.run(batch, proc, files=[("out", f"out{proc}", b"x")])
            actions.hold(alice, submit(alice, name=f"name {proc}"))
        api.get(route.format(batch.pk))
        counts.append(queries_of(lambda: api.get(route.format(batch.pk))))
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    "route",
    [
        "queue/?state=lost",
        "queue/?state=idle,held",
        "batches/?active=perhaps",
        "batches/{}/jobs/?state=done",
        "batches/{}/wait/?timeout_ms=1e9",
        "jobs/{}.0/stdout/?offset=x",
        "jobs/{}.0/stdout/?attempt=0",
    ],
)
def test_a_bad_parameter_is_refused_by_name(api, alice, route):
    response = api.client.get("/api/v1/" + route.format(submit(alice).pk))
    assert response.status_code == 400
    assert route.partition("?")[2].partition("=")[0] in response.json()["detail"]


def test_a_number_that_no_batch_could_have_is_not_found(api):
    assert api.get(f"batches/{10**30}/", 404)["code"] == "no_such_batch"
    assert api.get(f"machines/{10**30}/", 404)["code"] == "not_found"

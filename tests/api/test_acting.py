import pytest

from portal.jobs.moves import Move
from tests.api import history
from tests.pages.batches import submit

READS = ["batches/{}/", "batches/{}/jobs/", "batches/{}/why/", "batches/{}/events/"]
READS += ["batches/{}/wait/", "jobs/{}.0/", "jobs/{}.0/why/"]
PRIVATE = ["batches/{}/description/", "batches/{}/results/", "batches/{}/zip/", "jobs/{}.0/zip/"]
PRIVATE += ["jobs/{}.0/results/", "jobs/{}.0/files/out", "jobs/{}.0/stdout/", "jobs/{}.0/stderr/"]
PRIVATE += ["jobs/{}.0/stdout/file/", "jobs/{}.0/stderr/file/"]


def states(api, batch):
    return [job["state"] for job in api.rows(f"batches/{batch.pk}/jobs/")]


def test_one_request_acts_on_batches_and_jobs(api, alice):
    one, two = submit(alice), submit(alice)
    ids = [one.pk, f"{one.pk}.1", f"{two.pk}.2", f"{two.pk}.2"]
    assert api.post("hold/", {"ids": ids, "reason": "later"}) == {"changed": 4}
    assert states(api, two) == ["idle", "idle", "held"]
    assert api.post(f"batches/{one.pk}/release/") == {"changed": 3}
    assert api.post(f"batches/{two.pk}/remove/", {"ids": [f"{two.pk}.0"]}) == {"changed": 1}
    assert states(api, two) == ["removed", "idle", "held"]


@pytest.mark.parametrize(("bad", "status"), [("x", 400), ("99999", 404), ("{}.3", 404), (1.5, 400)])
def test_one_bad_id_changes_nothing(api, alice, bad, status):
    good, other = submit(alice), submit(alice)
    bad = bad.format(other.pk) if isinstance(bad, str) else bad
    api.post("remove/", {"ids": [good.pk, bad]}, status)
    assert states(api, good) == ["idle"] * 3


def test_a_selection_never_widens_by_mistake(api, alice):
    batch, other = submit(alice), submit(alice)
    api.post("remove/", {}, 400)
    api.post(f"batches/{batch.pk}/remove/", {"id": [f"{batch.pk}.0"]}, 400)
    api.post(f"batches/{batch.pk}/remove/", {"ids": [other.pk]}, 400)
    assert api.post(f"batches/{batch.pk}/remove/", {"ids": []}) == {"changed": 0}


def test_an_edit_shows_in_the_ad(api, alice):
    batch = submit(alice)
    api.post("edit/", {"ids": [f"{batch.pk}.1"], "settings": {"request_memory": "2GB"}})
    assert api.get(f"jobs/{batch.pk}.1/")["ad"]["RequestMemory"] == "2048"
    assert api.get(f"jobs/{batch.pk}.0/")["ad"]["RequestMemory"] == "128"
    refused = api.post(f"batches/{batch.pk}/edit/", {"settings": {"requirements": "(("}}, 400)
    assert refused["code"] == "bad_edit"


@pytest.fixture
def private(alice):
    batch = submit(alice, 2, more='environment = "KEY=secret"')
    reason = "An output is missing.\nsecret in the log"
    history.run(batch, 0, Move.HOLD, [("out", "out", b"secret")], b"secret", reason)
    history.run(batch, 1)
    return batch


def test_another_user_cannot_tell_that_a_batch_exists(api_of, bob, private):
    api = api_of(bob)
    for route in READS + PRIVATE:
        assert api.get(route.format(private.pk), 404)["code"] == "no_such_batch"
    for verb in ("hold", "release", "remove", "rerun"):
        api.post(f"{verb}/", {"ids": [private.pk]}, 404)
    api.post(f"batches/{private.pk}/edit/", {"settings": {"priority": "1"}}, 404)
    assert api.rows("queue/") == api.rows("batches/", owner="alice") == []


def test_an_admin_sees_and_acts_but_reads_no_file_log_or_environment(api, api_of, admin, private):
    for route in [*READS, "queue/", "batches/"]:
        assert "secret" not in str(api_of(admin).get(route.format(private.pk)))
    for route in PRIVATE:
        assert api.client.get("/api/v1/" + route.format(private.pk)).status_code == 200
        assert api_of(admin).get(route.format(private.pk), 403)["code"] == "not_yours"
    job = api.get(f"jobs/{private.pk}.0/")
    assert job["environment"] == {"KEY": "secret"}
    assert "secret in the log" in job["reason"]
    assert api_of(admin).post("release/", {"ids": [private.pk]}) == {"changed": 1}

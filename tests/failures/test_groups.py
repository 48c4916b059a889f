import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from portal.failures import groups
from portal.failures.traits import Baseline
from portal.jobs import actions
from roost.protocol import Content, Outcome, Usage
from tests.api.conftest import Api
from tests.failures.runs import drain

ROWS = "".join(f"{rate},{size}\n" for rate in (0, 1, 2) for size in (10, 20, 30, 40))


def sweep_error(claim):
    rate, size = claim.arguments
    if rate == "0":
        return f'File "/tmp/{claim.attempt}/a.py", line {size}\nZeroDivisionError: {size} / 0\n'
    return "secret <b>MemoryError</b>\n" if size == "40" else None


@pytest.fixture
def sweep(sim):
    machine = sim.machine()
    batch = sim.submit(f"arguments = $(rate) $(size)\nqueue rate,size from (\n{ROWS})")
    drain(machine, sweep_error)
    return batch


def test_failures_are_grouped_largest_first_with_a_log_and_what_they_share(api, sweep):
    first, second = api.rows(f"batches/{sweep.pk}/failures/")
    assert (first["jobs"], second["jobs"]) == (4, 2)
    assert first["cause"] == "It exited with code 1.\nZeroDivisionError: N / N"
    assert first["log"].endswith("line 10\nZeroDivisionError: 10 / 0")
    assert first["parameters"] == [
        {"name": "rate", "values": ["0"], "is_range": False, "jobs": 4, "completed": 0}
    ]
    assert [(each["name"], each["values"]) for each in second["parameters"]] == [("size", ["40"])]
    assert first["machines"] == [{"name": "m", "jobs": 4, "completed": 6}]
    members = api.rows(f"batches/{sweep.pk}/failures/{second['id']}/jobs/", limit=1)
    assert [each["job"] for each in members] == [f"{sweep.pk}.7", f"{sweep.pk}.11"]


def test_only_the_owner_reads_what_a_log_says(client, sweep, admin, bob):
    (group,) = Api(admin).rows(f"batches/{sweep.pk}/failures/")
    assert (group["cause"], group["jobs"], group["log"]) == ("It exited with code 1.", 6, "")
    Api(bob).get(f"batches/{sweep.pk}/failures/", 404)
    for user, status in ((admin, 403), (bob, 404)):
        Api(user).get(f"jobs/{sweep.pk}.0/reproduction/", status)
        Api(user).get(f"batches/{sweep.pk}/failures/abc/jobs/", status)
        Api(user).post(f"batches/{sweep.pk}/fix/", {}, status)
        Api(user).post(f"batches/{sweep.pk}/resubmit/", {}, status)
        Api(user).post("templates/", {"batch": sweep.pk, "name": "mine"}, status)
        client.force_login(user)
        for page in ("fix", "resubmit", "template"):
            assert client.get(f"/batches/{sweep.pk}/{page}/").status_code == status
    client.force_login(admin)
    for page in ("", "failures/"):
        shown = client.get(f"/batches/{sweep.pk}/{page}").text
        assert "6 failed" in shown
        assert "secret" not in shown


def test_a_log_stays_text_on_the_pages(client, alice, sweep):
    client.force_login(alice)
    shown = client.get(f"/batches/{sweep.pk}/failures/").text
    assert "secret &lt;b&gt;MemoryError" in shown
    assert "<b>MemoryError" not in shown


def test_holds_by_a_person_or_a_stop_are_told_apart_from_faults(sim, api, alice):
    machine = sim.machine()
    batch = sim.submit("max_failures = 2\nrequest_memory = 100\nqueue 20")
    sim.do(actions.hold, alice, batch, [5])
    machine.end(outcome=Outcome.OVER_MEMORY, usage=Usage(peak_memory_kb=400 * 1024))
    drain(machine, lambda claim: "boom")
    failed, held = api.rows(f"batches/{batch.pk}/failures/")
    assert (held["jobs"], held["held"], held["suggestion"]) == (1, 1, {"request_memory": "500MB"})
    assert "request_memory = 500MB" in api.get(f"batches/{batch.pk}/charts/")["advice"]
    (remark,) = api.get(f"batches/{batch.pk}/")["remarks"]
    assert (remark["kind"], remark["held"]) == ("mass_failure", 20 - 2 - failed["jobs"])


def test_stdout_is_the_sample_where_stderr_is_empty(sim, api):
    machine, batch = sim.machine(), sim.submit()
    machine.end(exit_code=3, stdout=Content(data=b"gave up\n"))
    assert api.rows(f"batches/{batch.pk}/failures/")[0]["log"] == "gave up"


def test_causes_past_the_limit_are_summed(sim):
    machine, batch = sim.machine(), sim.submit("queue 6")
    drain(machine, lambda claim: "aabcde"[claim.proc])
    batch.refresh_from_db()
    found = groups.counted(batch, limit=2)
    assert [each.jobs for each in found] == [2, 1, 3]
    assert found[-1].cause == "Rarer causes."


def test_the_page_takes_as_many_queries_for_many_causes_as_for_one(sim, client, alice):
    machine, counts = sim.machine(), []
    client.force_login(alice)
    for jobs in (2, 12):
        batch = sim.submit(f"queue {jobs}")
        drain(machine, lambda claim: "x" * claim.proc or None)
        with CaptureQueriesContext(connection) as queries:
            assert client.get(f"/batches/{batch.pk}/failures/").text.count("Sample:") == jobs - 1
        counts.append(len(queries))
    assert counts[0] == counts[1]


def wordings(failed, completed):
    baseline = Baseline([{"x": str(each)} for each in completed])
    return [trait.wording for trait in baseline.traits([{"x": str(each)} for each in failed])]


@pytest.mark.parametrize(
    ("failed", "completed", "expected"),
    [
        (range(90, 100), range(90), ["x from 90 to 99"]),
        ("aabb", "cdcd", ["x = a or b"]),
        ("aaa", "aaaa", []),
        ("aa", "aaab", []),
        ((400, 500), (1, 2, 3, 4), ["x from 400 to 500"]),
        ((3, 4), (1, 2, 5, 6), []),
        ((3, 41, 60), range(100), []),
        (range(0, 100, 2), range(1, 100, 2), []),
        (("nan", "inf", 1), (2, 3), []),
    ],
)
def test_a_trait_is_named_only_where_it_sets_the_failures_apart(failed, completed, expected):
    assert wordings(failed, completed) == expected

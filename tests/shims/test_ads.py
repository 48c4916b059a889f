"""The routes of ads and attributes, with a dispatcher and scripted machines in this process."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from portal.ads import jobs, walking
from portal.jobs import actions, job_queries
from portal.jobs.attributes import set_attributes
from portal.jobs.models import Job
from portal.pool.models import Machine
from portal.refusals import Refusal
from roost import classad
from tests.api.conftest import Api
from tests.dispatch.simulation import Simulation, job, slot


@pytest.fixture
def sim(alice):
    return Simulation(alice)


def listed(user, place="queue", **query):
    """By ID, each job's attributes as text."""
    runs = Api(user).rows(f"ads/{place}/", **query)
    procs = [(run, run["first"] + n) for run in runs for n in range(run["count"])]
    found = {f"{run['batch']}.{proc}": run["ad"] for run, proc in procs}
    assert len(found) == len(procs)
    return found


def values(ad, *names):
    return [classad.evaluate(name, ad) for name in names]


def test_a_million_waiting_jobs_travel_as_one(sim, alice, django_assert_max_num_queries):
    batch = sim.submit("arguments = $(Process)\n+Size = 3\nqueue 1000000")
    sim.do(actions.hold, alice, batch, [1])
    api = Api(alice)
    with django_assert_max_num_queries(12):
        page = api.get("ads/queue/", constraint="Size > 2", attributes="JobStatus,ProcId")
    runs = [(run["first"], run["count"], run["ad"]) for run in page["results"]]
    idle = {"JobStatus": "1"}
    assert runs == [(0, 1, idle), (1, 1, {"JobStatus": "5"}), (2, 999_998, idle)]
    assert page["next"] is None


def test_a_page_ends_when_its_time_is_up_even_if_it_is_empty(sim, alice, monkeypatch):
    batch = sim.submit("arguments = $(Process)\nqueue 5")
    monkeypatch.setattr(jobs, "PAGE_SECONDS", -1)
    first = Api(alice).get("ads/queue/", constraint='Args == "3"')
    assert (first["results"], bool(first["next"])) == ([], True)
    assert list(listed(alice, constraint='Args == "3"')) == [f"{batch.pk}.3"]


_ACTIONS = st.tuples(
    st.sampled_from(["hold", "remove", "rerun"]),
    st.integers(0, 1),
    st.none() | st.lists(st.integers(0, 6), min_size=1, max_size=3),
)


@settings(
    derandomize=True,
    deadline=None,
    max_examples=15,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(st.lists(_ACTIONS, max_size=5), st.integers(1, 4))
def test_each_job_is_once_in_the_queue_or_the_history(sim, alice, monkeypatch, script, limit):
    for name in ("_BATCHES_AT_A_TIME", "_ROWS_AT_A_TIME", "_HISTORY_AT_A_TIME"):
        monkeypatch.setattr(walking, name, 2)
    batches = [sim.submit("queue 3\nqueue 4") for _ in range(2)]
    for name, which, procs in script:
        getattr(actions, name)(alice, batches[which], procs)
    states = {
        row.job: row.state for each in batches for row in job_queries.job_rows(alice, each)[0]
    }
    query = {"ids": ",".join(str(each.pk) for each in batches), "limit": limit}
    queue = listed(alice, attributes="JobStatus", **query)
    codes = {"idle": {"JobStatus": "1"}, "held": {"JobStatus": "5"}}
    assert list(queue.items()) == [(id, codes[s]) for id, s in states.items() if s in codes]
    history = list(listed(alice, "history", attributes="JobStatus", **query))
    assert set(history) == states.keys() - queue.keys()
    assert list(listed(alice, "history", oldest_first=True, **query)) == history[::-1]


def test_the_history_has_the_latest_to_end_first(sim, alice):
    first, second = sim.submit("queue 3"), sim.submit("queue 2")
    for batch, procs in ((first, [1]), (second, None), (first, [0])):
        actions.remove(alice, batch, procs)
    expected = [f"{first.pk}.0", f"{second.pk}.1", f"{second.pk}.0", f"{first.pk}.1"]
    assert list(listed(alice, "history")) == expected
    assert list(listed(alice, "history", ids=f"{second.pk}.0,{first.pk}.2")) == [expected[2]]


def test_an_attribute_asked_for_alone_is_as_in_the_whole_ad(sim, alice):
    machine = sim.machine(cpus=2)
    sim.submit(
        "arguments = $(Process)\nenvironment = N=$(Process)\nlog = $(Process).log\n"
        "+Twice = 2 * ProcId + NumJobStarts\nmax_retries = 1\nqueue 4"
    )
    for ending in ({"exit_code": 1}, {"signal": 9}, {"signal": 9}, {"exit_code": 0}):
        machine.end(**ending)
    for place in ("queue", "history"):
        whole = listed(alice, place)
        assert whole
        for name in {name for ad in whole.values() for name in ad} - {"ServerTime"}:
            alone = listed(alice, place, attributes=name)
            assert [ad.get(name) for ad in alone.values()] == [
                ad.get(name) for ad in whole.values()
            ], name


def test_time_adds_up_over_attempts_and_a_signal_is_told(sim, alice):
    machine = sim.machine()
    sim.submit("max_retries = 1\nqueue")
    machine.end(exit_code=1, seconds=10)
    machine.end(signal=9, seconds=5)
    (ad,) = listed(alice, "history").values()
    assert values(ad, "RemoteWallClockTime", "LastRemoteWallClockTime") == [15.0, 5.0]
    assert values(ad, "JobStatus", "NumJobStarts", "ExitBySignal", "ExitSignal") == [4, 2, True, 9]
    assert "ExitCode" not in ad


def test_others_see_no_job_and_an_admin_no_environment(sim, alice, bob, admin):
    batch = sim.submit("environment = KEY=secret\nqueue")
    sim.do(set_attributes, alice, batch, None, {"Environment": '"KEY=other"'})
    name, probe = f"{batch.pk}.0", 'regexp("KEY", Environment)'
    assert list(listed(alice, constraint=probe)) == [name]
    assert listed(bob, ids=name) == listed(bob, owners="alice") == {}
    assert listed(admin, constraint=probe) == listed(admin, mine=True) == {}
    assert "KEY" not in str([listed(admin)[name], Api(admin).get(f"jobs/{name}/")])


@pytest.mark.parametrize("query", [{"constraint": "1 +"}, {"ids": "x"}, {"after": "9" * 39}])
def test_a_bad_query_is_refused(alice, query):
    for place in ("queue", "history"):
        assert Api(alice).get(f"ads/{place}/", 400, **query)["detail"]


def test_slots_show_what_is_left_and_what_each_job_holds(sim, alice, bob):
    sim.machine("gone").disconnect()
    sim.machine(slots=[slot(4, 1000, resources={"Seats": 2}), slot(1, 50, id=2, static=True)])
    batch = sim.submit("request_cpus = 3\nrequest_memory = 300\nrequest_seats = 1\nqueue")
    names = ("Name", "State", "SlotType", "Cpus", "Memory", "Seats ?: 0", 'JobId ?: ""')

    def slots(user):
        return [values(row["ad"], *names) for row in Api(user).rows("ads/slots/")]

    assert slots(alice) == [
        ["slot1@m", "Unclaimed", "Partitionable", 1, 700, 1, ""],
        ["slot1_1@m", "Claimed", "Dynamic", 3, 300, 1, f"{batch.pk}.0"],
        ["slot2@m", "Unclaimed", "Static", 1, 50, 0, ""],
    ]
    assert slots(bob)[1][-1] == ""
    Machine.objects.update(standing="draining")
    assert [each[1] for each in slots(alice)] == ["Drained", "Claimed", "Drained"]


@pytest.mark.parametrize("procs", [None, [2]])
def test_a_new_priority_decides_who_runs_next(sim, alice, procs):
    sim.submit("queue 3")
    later = sim.submit("queue 3")
    sim.do(set_attributes, alice, later, procs, {"JobPrio": "5"})
    assert sim.machine().jobs == [(later.pk, procs[0] if procs else 0)]


@pytest.mark.parametrize("procs", [None, [0]])
def test_the_next_attempt_has_the_new_request_arguments_and_environment(sim, alice, procs):
    machine = sim.machine()
    batch = sim.submit("request_memory = 1TB\narguments = old\nenvironment = A=1\nqueue")
    edits = {"Arguments": "\"new 'a b'\"", "Environment": "\"B='2 3'\"", "RequestMemory": "70"}
    sim.do(set_attributes, alice, batch, procs, edits)
    (claim,) = machine.claims
    assert (claim.memory_mb, list(claim.arguments)) == (70, ["new", "a b"])
    assert (claim.environment.get("A"), claim.environment["B"]) == (None, "2 3")


@pytest.mark.parametrize("procs", [None, [0]])
def test_a_running_jobs_new_policy_applies_at_once(sim, alice, procs):
    sim.machine()
    batch = sim.submit("queue")
    assert sim.do(set_attributes, alice, batch, procs, {"PeriodicHold": "JobStatus == 2"}) == 1
    sim.wait(2)
    assert job(batch).state == "held"


@pytest.mark.parametrize("name", ["Owner", "Cmd", "TransferInput", "Args", "a b"])
def test_what_could_not_take_effect_is_refused_by_name(sim, alice, name):
    batch = sim.submit("queue")
    with pytest.raises(Refusal, match=name):
        set_attributes(alice, batch, [0], {"JobPrio": "1", name: "5"})
    assert not Job.objects.exclude(edits=None).exists()


def test_edited_arguments_stay_in_args_while_its_syntax_can_hold_them(sim, alice):
    batch = sim.submit("arguments = a\nqueue 2")
    set_attributes(alice, batch, [0], {"Args": '"b c"'})
    set_attributes(alice, batch, [1], {"Arguments": "\"'b c'\""})
    shown = listed(alice, attributes="Args").values()
    assert [ad.get("Args") for ad in shown] == ['"b c"', None]


@pytest.mark.parametrize("name", ["Args", "Arguments", "Environment"])
def test_an_admin_cannot_change_what_anothers_job_runs(sim, admin, name):
    batch = sim.submit("queue")
    with pytest.raises(Refusal, match="Only alice"):
        set_attributes(admin, batch, None, {name: '"X=1"'})
    with pytest.raises(Refusal, match="cannot be changed"):
        actions.edit(admin, batch, None, {f"+{name}": '"X=1"'})

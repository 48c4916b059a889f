from collections import Counter

import pytest

from portal.jobs import actions, notify
from portal.matchmaking.pool import Clock
from portal.pool.models import Limit, Machine, UserGroup, UserShare
from portal.refusals import Refusal
from roost import protocol
from roost.protocol import Outcome
from tests.dispatch.simulation import counts, slot


def cores(machine):
    return Counter(claim.owner for claim in machine.claims)


def turn_over(sim, machine, jobs, seconds=60):
    for _ in range(jobs):
        sim.wait(seconds, step=seconds)
        machine.end()


@pytest.mark.parametrize("cpus", [1, 4])
def test_a_single_job_gets_the_next_free_slot_even_after_heavy_use(sim, bob, cpus):
    UserShare.objects.create(user=bob, usage=1e7)
    machine = sim.machine(cpus=cpus)
    sim.submit("priority = 100\nqueue 100000")
    single = sim.submit(user=bob)
    machine.end()
    assert machine.jobs[-1] == (single.pk, 0)


def test_cores_follow_the_weights(sim, bob):
    UserShare.objects.create(user=bob, weight=3)
    machine = sim.machine(cpus=8)
    sim.submit("queue 1000")
    sim.submit("queue 1000", user=bob)
    turn_over(sim, machine, 30)
    assert cores(machine) == {"alice": 2, "bob": 6}


def test_recent_use_costs_cores_and_survives_a_restart(sim, bob):
    machine = sim.machine(cpus=8)
    sim.submit("queue 1000")
    sim.wait(12 * 3600, step=3600)
    sim.dispatcher.close(Clock(sim.now, sim.wall))
    sim.restart()
    machine.connect()
    sim.submit("queue 1000", user=bob)
    turn_over(sim, machine, 16, seconds=1)
    assert cores(machine)["bob"] > 5
    assert cores(machine)["alice"] > 0


def test_groups_share_first_and_then_their_members(sim, bob, admin):
    UserGroup.objects.create(name="physics").members.set([sim.user, bob])
    for user in (sim.user, bob, admin):
        sim.submit("queue 100", user=user)
    assert cores(sim.machine(cpus=8)) == {"alice": 2, "bob": 2, "admin": 4}


def test_a_cap_holds_on_an_empty_pool_and_is_named(sim, bob):
    UserGroup.objects.create(name="physics", max_cores=5).members.set([sim.user, bob])
    UserShare.objects.create(user=sim.user, max_cores=3)
    machine = sim.machine(cpus=16)
    batch = sim.submit("request_cpus = 2\nqueue 10")
    sim.submit("queue 10", user=bob)
    assert cores(machine) == {"alice": 1, "bob": 3}
    assert "capped alice at 3 cores" in sim.why(batch, 5).message
    UserGroup.objects.update(max_cores=None)
    sim.do(notify.pool_changed)
    assert cores(machine) == {"alice": 1, "bob": 10}


def test_a_slot_is_kept_for_a_group_by_the_portals_record(sim, bob):
    UserGroup.objects.create(name="physics").members.set([bob])
    machine = sim.machine(cpus=4, ad={"Start": 'stringListMember("physics", TARGET.OwnerGroups)'})
    sim.submit('+OwnerGroups = "physics"\nqueue')
    sim.submit(user=bob)
    assert cores(machine) == {"bob": 1}
    with pytest.raises(Refusal, match="not in the group"):
        sim.submit("accounting_group = physics\nqueue")


def test_a_nice_job_takes_only_what_nobody_else_wants(sim, bob):
    sim.submit("nice_user = true\nqueue 10")
    sim.submit("queue 3", user=bob)
    assert cores(sim.machine(cpus=4)) == {"alice": 1, "bob": 3}


def test_a_users_small_batch_does_not_wait_behind_their_large_one(sim):
    machine = sim.machine(cpus=4)
    sim.submit("queue 1000")
    small = sim.submit()
    machine.end()
    assert machine.jobs[-1] == (small.pk, 0)


@pytest.mark.parametrize("large", ["request_cpus = 8", "request_memory = 4000"])
@pytest.mark.parametrize("same_user", [True, False])
def test_a_large_job_starts_in_a_stream_of_small_ones(sim, bob, large, same_user):
    machine = sim.machine(cpus=8)
    sim.submit("queue 100000")
    batch = sim.submit(f"{large}\nqueue", user=sim.user if same_user else bob)
    for ended in range(16):
        if ended == 8:
            assert "kept for it" in sim.why(batch).message
        if counts(batch) == {"idle": 1}:
            machine.end()
    assert machine.jobs == [(batch.pk, 0)]
    machine.end()
    assert len(machine.claims) == 8


def test_a_large_job_is_not_starved_by_its_own_batch(sim):
    machine = sim.machine(cpus=4)
    batch = sim.submit("request_cpus = $(c)\nqueue c in 1 4 " + "1 " * 100)
    for _ in range(12):
        if (batch.pk, 1) not in machine.jobs:
            machine.end()
    assert machine.jobs == [(batch.pk, 1)]


def under_a_budget(sim, bob, budget, large="4"):
    """A stream of small jobs fills a budget of 4 on a roomy machine, and a large one waits."""
    Limit.objects.create(name="db", max_running=4)
    if budget == "user":
        UserShare.objects.create(user=sim.user, max_cores=4)
    if budget == "group":
        UserGroup.objects.create(name="physics", max_cores=4).members.set([sim.user, bob])
    line = "concurrency_limits = db:" if budget == "limit" else "request_cpus = "
    machine, small = sim.machine(cpus=16), sim.submit(f"{line}1\nqueue 100")
    batch = sim.submit(f"{line}{large}\nqueue", user=sim.user if budget == "user" else bob)
    for _ in range(6):
        machine.end()
    return machine, small, batch


@pytest.mark.parametrize("budget", ["user", "group", "limit"])
def test_a_large_job_is_not_starved_within_a_cap_or_a_limit(sim, bob, budget):
    machine, small, large = under_a_budget(sim, bob, budget)
    assert "kept for it" in sim.why(large).message
    assert "kept for a larger job" in sim.why(small, 99).message
    machine.end()
    machine.end()
    assert machine.jobs == [(large.pk, 0)]
    machine.end()
    assert len(machine.claims) == 4


@pytest.mark.parametrize("budget", ["user", "limit"])
@pytest.mark.parametrize("large", ["5", "4\nrequest_memory = 1TB", "4\nrequirements = false"])
def test_nothing_of_a_budget_is_kept_for_a_job_that_would_not_start(sim, bob, budget, large):
    machine, _, _ = under_a_budget(sim, bob, budget, large)
    assert len(machine.claims) == 4


def test_a_budget_kept_for_a_removed_job_is_free_again(sim, bob):
    machine, _, large = under_a_budget(sim, bob, "limit")
    sim.do(actions.remove, bob, large)
    assert len(machine.claims) == 4


@pytest.mark.parametrize(("large", "running"), [(4, 1), (8, 4)])
def test_under_a_cap_a_batch_neither_starves_its_large_job_nor_sticks_behind_it(
    sim, large, running
):
    UserShare.objects.create(user=sim.user, max_cores=4)
    machine = sim.machine(cpus=16)
    batch = sim.submit(f"request_cpus = $(c)\nqueue c in 1 {large} " + "1 " * 100)
    for _ in range(12):
        if (batch.pk, 1) not in machine.jobs:
            machine.end()
    assert len(machine.claims) == running


def test_what_was_kept_for_a_static_slot_is_free_once_the_job_starts_elsewhere(sim):
    UserShare.objects.create(user=sim.user, max_cores=4)
    machine = sim.machine("small", slots=[slot(1, id=n) for n in range(1, 5)])
    sim.machine("static", slots=[slot(4, static=True)], ad={"Start": "TARGET.RequestCpus > 1"})
    sim.submit('priority = 1\nrequirements = SlotType =!= "Static"\nqueue 4')
    large = sim.submit("request_cpus = $(c)\nqueue c in 2 " + "1 " * 100)
    for _ in range(7):
        machine.end()
    assert len(machine.claims) == 1
    sim.machine("new", cpus=2)
    assert (len(machine.claims), counts(large)["running"]) == (2, 3)


def test_a_job_that_no_cap_would_let_start_is_told_so(sim):
    UserShare.objects.create(user=sim.user, max_cores=1)
    sim.machine(slots=[slot(4, static=True)])
    large = sim.submit("request_cpus = 2\nqueue")
    assert [(each["code"], each["line"]) for each in large.findings] == [("over_cap", 2)]
    assert "at 1 core: it needs 2, so it waits until an admin raises" in sim.why(large).message
    assert (
        "a static slot of 4 cores, and an admin's cap leaves it 1" in sim.why(sim.submit()).message
    )


def test_short_jobs_use_the_room_that_a_large_one_cannot_have_yet(sim):
    machine = sim.machine(cpus=4)
    sim.submit()
    sim.wait(3600, step=3600)
    large = sim.submit("request_cpus = 4\nqueue")
    sim.submit("queue 100")
    for _ in range(20):
        machine.end(machine.claims[-1], seconds=5)
    assert len(machine.claims) == 4
    for _ in range(4):
        machine.end(seconds=5)
    assert machine.jobs == [(large.pk, 0)]


def test_room_kept_for_a_removed_job_is_free_again(sim):
    machine = sim.machine(cpus=8)
    sim.submit("queue 1000")
    large = sim.submit("request_cpus = 8\nqueue")
    for _ in range(8):
        machine.end()
    assert len(machine.claims) < 8
    sim.do(actions.remove, sim.user, large)
    assert len(machine.claims) == 8


def test_rank_chooses_the_machine(sim):
    machines = [sim.machine(f"m{speed}", cpus=2, ad={"Speed": str(speed)}) for speed in (2, 3, 1)]
    sim.submit("rank = Speed\nqueue 3")
    assert [len(machine.claims) for machine in machines] == [1, 2, 0]


def test_a_rank_by_free_cores_spreads_jobs(sim):
    machines = [sim.machine(name, cpus=4) for name in "abc"]
    sim.submit("rank = Cpus\nqueue 6")
    assert [len(machine.claims) for machine in machines] == [2, 2, 2]


def test_a_machines_rank_makes_room_for_the_job_that_it_prefers(sim, bob):
    machine = sim.machine(cpus=3, ad={"Rank": 'TARGET.Owner == "bob"'})
    sim.submit("queue 10")
    sim.submit("request_cpus = 2\nqueue", user=bob)
    sim.wait(3)
    evicted = [attempt for each in machine.told(protocol.Evict) for attempt in each.attempts]
    assert len(evicted) == 2
    for claim in [claim for claim in machine.claims if claim.attempt in evicted]:
        machine.end(claim, Outcome.EVICTED)
    assert cores(machine) == {"alice": 1, "bob": 1}


def test_max_jobs_counts_all_slots_of_a_machine(sim):
    machine = sim.machine(slots=[slot(3), slot(3, id=2)], max_jobs=4)
    batch = sim.submit("queue 10")
    machine.end(seconds=0.01)
    assert len(machine.claims) == 4
    assert "MAX_JOBS allows 4" in sim.why(batch, 9).message


def test_batches_of_one_name_share_their_limit_per_machine(sim, bob):
    one, two = sim.machine("one", cpus=8), sim.machine("two", cpus=8)
    for _ in range(6):
        last = sim.submit("batch_name = mail\nmax_jobs_per_machine = 2\nqueue")
    sim.submit("batch_name = mail\nmax_jobs_per_machine = 2\nqueue", user=bob)
    assert (cores(one)["alice"], cores(two)["alice"], counts(last)) == (2, 2, {"idle": 1})
    assert cores(one)["bob"] + cores(two)["bob"] == 1
    assert "max_jobs_per_machine" in sim.why(last).message


def test_a_machines_start_rate_and_its_load_ceiling_hold_together(sim):
    ad = {"Start": "LoadAvg < 2", "LoadAvg": "0.1"}
    machine = sim.machine(cpus=100, memory=10**5, ad=ad, start_count=5, start_seconds=1)
    batch = sim.submit("queue 100")
    sim.wait(2)
    assert (len(machine.claims), sim.why(batch, 99).code) == (15, "throttled")
    machine.advertise(LoadAvg="3.5")
    sim.wait(5)
    assert len(machine.claims) == 15
    assert "load is too high" in sim.why(batch, 99).message
    machine.advertise(LoadAvg="1")
    assert len(machine.claims) == 20


def test_a_named_limit_counts_across_users_and_machines(sim, bob):
    Limit.objects.create(name="db", max_running=5)
    one, two = sim.machine("one", cpus=2), sim.machine("two", cpus=8)
    sim.submit("concurrency_limits = DB:2\nqueue 10")
    sim.submit("concurrency_limits = db\nqueue 10", user=bob)
    assert cores(one) + cores(two) == {"alice": 2, "bob": 1}


@pytest.mark.parametrize("line", ["concurrency_limits = db", "max_starts_per_second = 4"])
def test_one_job_batches_share_a_start_rate(sim, line):
    Limit.objects.create(name="db", max_starts_per_second=4)
    machine = sim.machine(cpus=30)
    for _ in range(20):
        sim.submit(f"batch_name = mail\n{line}\nqueue")
    sim.wait(2, step=0.125)
    assert len(machine.claims) == 9


def test_max_running_limits_a_batch_across_the_pool(sim):
    one, two = sim.machine("one", cpus=2), sim.machine("two", cpus=8)
    sim.submit("max_running = 3\nqueue 10")
    one.end(seconds=0.01)
    assert len(one.claims + two.claims) == 3


@pytest.mark.parametrize("universe", ["local", "scheduler"])
def test_local_jobs_run_on_the_named_machine_for_those_allowed(sim, universe):
    plain, own = sim.machine("plain"), sim.machine("own", row={"is_portals_own": True})
    with pytest.raises(Refusal, match="not allowed"):
        sim.submit(f"universe = {universe}\nqueue")
    UserShare.objects.update_or_create(user=sim.user, defaults={"may_run_local_jobs": True})
    sim.do(notify.pool_changed)
    sim.submit(f"universe = {universe}\nqueue 2")
    assert (len(plain.claims), len(own.claims)) == (0, 1)
    Machine.objects.filter(name="plain").update(runs_local_jobs=True)
    sim.do(notify.pool_changed)
    assert len(plain.claims) == 1

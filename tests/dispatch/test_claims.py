import hashlib

import pytest
from msgspec import structs

from portal.jobs import actions, notify
from portal.jobs.models import Event, Job, Output
from portal.pool import actions as pool_actions
from portal.pool.models import ConfigLayer, Machine
from portal.storage import blobs
from roost import protocol
from roost.protocol import Content, Outcome, OutputFile
from tests.dispatch.simulation import attempts, counts, job, slot


def test_all_jobs_that_fit_start_in_one_message(sim):
    machine = sim.machine(cpus=15)
    batch = sim.submit("arguments = $(Process)\nqueue 20")
    (claims,) = machine.told(protocol.Claims)
    assert [claim.arguments for claim in claims.claims] == [[str(n)] for n in range(15)]
    assert counts(batch) == {"idle": 5, "running": 15}


def test_a_machine_that_joins_gets_work_at_once(sim):
    sim.machine("first")
    batch = sim.submit("queue 100")
    assert sim.machine("second", cpus=3).jobs == [(batch.pk, 1), (batch.pk, 2), (batch.pk, 3)]


def test_a_result_is_stored_and_frees_the_slot(sim):
    machine = sim.machine()
    batch = sim.submit("output = out.$(Process)\nqueue 2")
    machine.end(files={"a.txt": b"a"}, stdout=Content(data=b"hello"))
    (attempt,) = attempts(batch)
    assert (attempt.stdout_destination, blobs.read(attempt.stdout_sha256)) == ("out.0", b"hello")
    assert [(each.destination, each.size) for each in attempt.outputs.all()] == [("a.txt", 1)]
    assert blobs.held_sizes(f"user:{sim.user.pk}", [attempt.stdout_sha256])
    assert machine.jobs == [(batch.pk, 1)]
    machine.end()
    assert counts(batch) == {"completed": 2}
    assert batch.finished


def test_a_million_jobs_make_only_a_few_rows(sim):
    machine = sim.machine(cpus=2)
    batch = sim.submit("queue 1000000")
    assert Job.objects.count() < 1000
    assert sim.do(actions.hold, sim.user, batch) == 1_000_000
    assert machine.stopped == set(machine.attempts)
    assert sim.do(actions.remove, sim.user, batch) == 1_000_000
    assert counts(batch) == {"removed": 1_000_000}
    assert Event.objects.filter(kind__in=["hold", "remove"]).count() == 2


@pytest.mark.parametrize(
    ("request_line", "running"),
    [("request_cpus = 3", 2), ("request_memory = 1000", 4), ("request_disk = 4GB", 2)],
)
def test_each_resource_limits_what_starts(sim, request_line, running):
    machine = sim.machine(cpus=8)
    sim.submit(f"{request_line}\nqueue 10")
    assert len(machine.claims) == running


def test_only_stated_sizes_are_limits(sim):
    machine = sim.machine(cpus=2)
    sim.submit("queue\nrequest_memory = 300\nrequest_disk = 1MB\nqueue")
    sizes = [(each.memory_mb, each.memory_is_limit, each.disk_is_limit) for each in machine.claims]
    assert sorted(sizes) == [(128, False, False), (300, True, True)]


def test_a_job_that_fits_nowhere_does_not_block_those_behind_it(sim):
    machine = sim.machine(cpus=2)
    batch = sim.submit("request_memory = $(m)\nqueue m in 9000 100 8000 200")
    assert machine.jobs == [(batch.pk, 1), (batch.pk, 3)]


def test_requirements_may_differ_by_job_and_through_other_attributes(sim):
    one, two = sim.machine("one", cpus=9), sim.machine("two", cpus=9)
    sim.submit('+Host = "$(h)"\nrequirements = Machine == MY.Host\nqueue h in two one two')
    assert ([proc for _, proc in one.jobs], [proc for _, proc in two.jobs]) == ([1], [0, 2])


def test_a_start_that_arrives_later_tells_jobs_apart(sim):
    batch = sim.submit("+Size = $(Process)\nqueue 4")
    machine = sim.machine(cpus=4, ad={"Start": "TARGET.Size >= 2"})
    assert machine.jobs == [(batch.pk, 2), (batch.pk, 3)]


def test_a_request_may_depend_on_the_machine(sim):
    machine = sim.machine(cpus=6)
    sim.submit("request_cpus = TARGET.TotalCpus / 2\nqueue 3")
    assert [claim.cpus for claim in machine.claims] == [3, 3]


def test_placeholders_are_filled_from_the_slot_that_the_job_got(sim):
    machine = sim.machine(cpus=8)
    sim.submit("request_cpus = 2\narguments = $$(Cpus) $$(Name) $$(X:no) $$([Cpus * 2])\nqueue")
    assert machine.claims[0].arguments == ["2", "slot1_1@m", "no", "4"]


def test_a_job_that_cannot_be_prepared_is_held_and_the_next_starts(sim):
    machine = sim.machine()
    batch = sim.submit("arguments = $$(Nothing)\nqueue\narguments = x\nqueue")
    assert (job(batch).reason_code, job(batch).attempts) == ("cannot_prepare", 0)
    assert machine.jobs == [(batch.pk, 1)]


def test_gpus_are_handed_out_by_id_and_by_what_they_can_do(sim):
    cards = [protocol.Device(id=f"GPU-{n}", ad={"Capability": str(n)}) for n in (6, 8, 9)]
    machine = sim.machine(slots=[slot(8, devices={"GPUs": cards})])
    sim.submit("request_gpus = 1\nrequire_gpus = Capability > 7\nqueue 3")
    assert [each.devices for each in machine.claims] == [{"GPUs": ["GPU-8"]}, {"GPUs": ["GPU-9"]}]
    sim.restart()
    machine.connect()
    machine.end()
    assert [each.devices for each in machine.claims] == [{"GPUs": ["GPU-9"]}, {"GPUs": ["GPU-8"]}]


def test_a_custom_resource_is_counted_and_a_plain_attribute_is_not(sim):
    machine = sim.machine(slots=[slot(8, resources={"Scanners": 3})])
    sim.submit("request_scanners = 2\n+RequestRuntime = 3600\nqueue 2")
    assert [claim.resources for claim in machine.claims] == [{"Scanners": 2}]


def test_a_static_slot_gives_all_of_itself_to_one_job_that_its_start_accepts(sim):
    special = slot(4, id=2, static=True, ad={"Start": "TARGET.Special =?= true"})
    machine = sim.machine(slots=[slot(1), special])
    sim.submit("queue 3")
    sim.submit("+Special = true\nqueue 3")
    assert [(each.slot_name, each.cpus) for each in machine.claims] == [
        ("slot1_1", 1),
        ("slot2", 4),
    ]


def test_a_machine_that_cannot_switch_accounts_runs_only_its_owners_jobs(sim, bob):
    machine = sim.machine(cpus=2, runs_anyone=False, ad={"MachineOwner": '"bob"'})
    sim.submit('+Owner = "alice"\nqueue', user=bob)
    own = sim.submit()
    assert machine.jobs == [(own.pk, 0)]


def test_a_held_job_keeps_its_slot_until_its_processes_are_gone(sim):
    machine = sim.machine()
    batch = sim.submit("queue 2")
    sim.do(actions.hold, sim.user, batch, [0])
    assert (machine.stopped, machine.jobs) == (set(machine.attempts), [(batch.pk, 0)])
    machine.end(outcome=Outcome.STOPPED, stderr=Content(data=b"so far"))
    assert machine.jobs == [(batch.pk, 1)]
    assert (job(batch).state, attempts(batch)[0].stderr_size) == ("held", 6)


def test_a_result_that_crosses_a_removal_does_not_bring_the_job_back(sim):
    machine = sim.machine()
    batch = sim.submit()
    actions.remove(sim.user, batch)  # and its hint is lost
    machine.end()
    assert counts(batch) == {"removed": 1}


def test_an_edit_whose_hint_is_lost_still_reaches_the_very_next_attempt(sim):
    machine = sim.machine()
    batch = sim.submit("queue 2")
    actions.edit(sim.user, batch, None, {"request_memory": "2GB"})
    machine.end()
    assert [claim.memory_mb for claim in machine.claims] == [2048]


def test_the_sweep_finds_a_batch_that_no_hint_told_of(sim):
    machine = sim.machine()
    batch = sim.submit("hold = true\nqueue")
    actions.release(sim.user, batch)
    sim.wait(6)
    assert machine.jobs == [(batch.pk, 0)]


@pytest.mark.parametrize(
    "output",
    [
        OutputFile(path="../up", content=Content(data=b"x")),
        OutputFile(path="/etc/x", content=Content(data=b"x")),
        OutputFile(path="taken", content=Content(sha256=hashlib.sha256(b"s").hexdigest())),
    ],
)
def test_a_machine_cannot_report_what_is_not_its_to_report(sim, output):
    machine = sim.machine()
    batch = sim.submit(files={"secret": b"s"})
    machine.end(outputs=[output])
    assert (job(batch).reason_code, Output.objects.count()) == ("output_failed", 0)


def test_a_machine_cannot_end_anothers_attempt(sim):
    runner = sim.machine("runner")
    batch = sim.submit()
    liar = sim.machine("liar")
    liar.claims = list(runner.claims)
    liar.end()
    assert counts(batch) == {"running": 1}


@pytest.mark.parametrize(("seconds", "count"), [(0.1, 8), (0.01, 16)])
def test_short_jobs_are_claimed_ahead_and_given_back_at_no_cost(sim, seconds, count):
    machine = sim.machine(cpus=2)
    batch = sim.submit("queue 100")
    assert len(machine.claims) == 2
    machine.end(seconds=seconds)
    ahead = [claim for claim in machine.claims if claim.ahead]
    assert len(ahead) == count
    machine.end(ahead[0], Outcome.GIVEN_BACK)
    assert (job(batch, ahead[0].proc).state, attempts(batch, ahead[0].proc)) == ("idle", [])
    assert len(machine.claims) == count + 1


def test_nothing_is_claimed_ahead_of_another_users_job(sim, bob):
    machine = sim.machine()
    sim.submit("queue 1000")
    machine.end(seconds=0.01)
    single = sim.submit(user=bob)
    for _ in range(len(machine.claims)):
        machine.end(seconds=0.01)
    assert machine.jobs == [(single.pk, 0)]


def test_a_machine_that_gives_claims_back_is_asked_ever_less_often(sim):
    machine = sim.machine()
    sim.submit()
    for _ in range(600):
        if machine.claims:
            machine.end(outcome=Outcome.GIVEN_BACK)
        sim.wait(0.1, step=0.1)
    assert 3 < len(machine.told(protocol.Claims)) < 12


def test_a_revoked_machines_jobs_run_elsewhere(sim):
    revoked = sim.machine("old")
    batch = sim.submit()
    other = sim.machine("new")
    sim.do(pool_actions.revoke, revoked.row)
    assert other.jobs == [(batch.pk, 0)]
    assert revoked.messages[-1].code == protocol.CLOSE_REVOKED


def test_a_machine_gets_no_claim_until_it_has_read_its_layers(sim):
    ConfigLayer.objects.create(text="MAX_JOBS = 1")
    ConfigLayer.objects.create(group="lab", text="MAX_JOBS = 2")
    ConfigLayer.objects.create(group="other", text="MAX_JOBS = 3")
    sim.submit()
    machine = sim.machine(row={"group": "lab"})
    orders = machine.told(protocol.Configure)[-1]
    assert ([layer.name for layer in orders.layers], machine.claims) == (["pool", "group lab"], [])
    machine.advert.revision = orders.revision
    machine.advertise()
    assert len(machine.claims) == 1


def test_a_draining_machine_finishes_its_job_and_takes_no_other(sim):
    machine = sim.machine()
    batch = sim.submit("queue 2")
    Machine.objects.update(standing="draining")
    sim.do(notify.machine_changed, machine.row.pk)
    machine.end()
    assert counts(batch) == {"completed": 1, "idle": 1}


def redivide(machine, *slots):
    machine.advert = structs.replace(machine.advert, slots=list(slots))
    machine.say(machine.advert)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("line", ["request_cpus = 2", "request_memory = 1024", "request_xy = 1"])
def test_a_new_slot_does_not_offer_what_older_jobs_still_hold(sim, line, restart):
    machine = sim.machine(slots=[slot(8, resources={"xy": 4})])
    sim.submit(f"{line}\nqueue 4")
    redivide(machine, *(slot(4, 2048, id=n, resources={"xy": 2}) for n in (1, 2)))
    if restart:
        sim.restart()
        machine.connect()
    batch = sim.submit(f"{line}\nqueue 4")
    assert (counts(batch), sim.why(batch).code) == ({"idle": 4}, "machines_busy")
    machine.end()
    assert [claim.slot for claim in machine.claims] == [1, 1, 1, 2]


def test_a_job_in_a_slot_that_is_gone_keeps_only_its_own_share(sim):
    machine = sim.machine(slots=[slot(2, id=n, static=True) for n in (1, 2)])
    sim.submit("requirements = SlotID == 2\nqueue")
    redivide(machine, slot(4, 8192, 2 * 10**7))
    batch = sim.submit("queue 4")
    assert (counts(batch)["running"], sim.why(batch, 3).code) == (2, "machines_busy")


@pytest.mark.parametrize("static", [False, True])
def test_a_gpu_that_moves_to_another_slot_stays_with_its_job(sim, static):
    first, second = ({"GPUs": [protocol.Device(id=name)]} for name in "ab")
    machine = sim.machine(slots=[slot(1, devices=first), slot(1, id=2, devices=second)])
    sim.submit("request_gpus = 1\nrequirements = SlotID == 1\nqueue")
    redivide(machine, slot(1, devices=second), slot(1, id=2, devices=first, static=static))
    batch = sim.submit("request_gpus = 1\nqueue")
    assert counts(batch) == {"idle": 1}
    machine.end()
    assert counts(batch) == {"running": 1}

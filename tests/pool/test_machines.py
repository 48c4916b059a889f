from urllib.parse import quote

import pytest
from django.utils import timezone

from portal.jobs import notify
from portal.jobs.models import Bar
from portal.pool import actions
from portal.pool.models import Machine
from roost import protocol
from roost.protocol import Device
from tests.dispatch.simulation import slot

GPUS = {"GPUs": [Device(id=f"GPU-{n}", ad={"Capability": "8.6"}) for n in (0, 1)]}


def change(call, machine, status=200, **body):
    who = {"user": body.pop("user")} if "user" in body else {}
    return call("patch", f"machines/{machine.row.pk}/", body, status, **who)


@pytest.mark.parametrize("standing", ["paused", "draining", "retired"])
def test_a_machine_is_told_its_standing_and_gets_no_job_until_resumed(sim, call, standing):
    machine = sim.machine()
    assert change(call, machine, standing=standing)["state"] == standing
    sim.submit()
    assert (machine.told(protocol.Configure)[-1].standing, machine.claims) == (standing, [])
    change(call, machine, standing="active")
    assert len(machine.claims) == 1


def test_an_owner_may_pause_drain_and_resume_and_nothing_else(sim, call, alice, bob):
    machine = sim.machine()
    for standing in ("paused", "draining", "active"):
        change(call, machine, standing=standing, user=alice)
        assert change(call, machine, 403, standing=standing, user=bob)["code"] == "not_owner"
    for body in ({"standing": "retired"}, {"group": "lab"}, {"runs_local_jobs": True}):
        change(call, machine, 403, user=alice, **body)
    change(call, machine, standing="retired")
    for standing in ("paused", "active"):
        change(call, machine, 403, standing=standing, user=alice)


def test_a_revoked_machine_cannot_be_resumed(sim, call):
    machine = sim.machine()
    change(call, machine, 400, standing="revoked")
    call("post", f"machines/{machine.row.pk}/revoke/", status=204)
    change(call, machine, 404, standing="active")


def test_a_group_has_one_spelling_and_jobs_can_ask_for_it(sim, call):
    one, two = sim.machine("one"), sim.machine("two")
    sim.submit('requirements = MachineGroup =?= "Lab"\nqueue 3')
    change(call, one, group="Lab")
    assert change(call, two, group=" lab ")["group"] == "Lab"
    assert (len(one.claims), len(two.claims)) == (1, 1)
    assert change(call, two, 400, group="a/b")["code"] == "bad_name"
    assert change(call, two, group="")["group"] == ""


def test_a_join_token_puts_its_machines_in_a_group(sim, call):
    token = call("post", "join-tokens/", {"machine_group": "lab"}, 201)["token"]
    change(call, sim.machine(), group="Lab")
    assert actions.enrol(token, "new", "c" * 32).group == "Lab"
    call("post", "join-tokens/", {"machine_group": "a b"}, 400)


def test_one_machine_at_a_time_runs_local_jobs_and_by_default_the_portals_own(sim, call):
    one, two = sim.machine("one"), sim.machine("two")
    sim.machine("own", row={"is_portals_own": True})

    def local():
        return [
            row["name"] for row in call("get", "machines/")["results"] if row["runs_local_jobs"]
        ]

    for machine, runs, expected in ((one, True, "one"), (two, True, "two"), (two, False, "own")):
        change(call, machine, runs_local_jobs=runs)
        assert local() == [expected]


def test_a_quarantined_machine_shows_its_bars_and_an_admin_readmits_it(
    sim, call, visit, alice, bob
):
    machine = sim.machine(cpus=4)
    address = f"/machines/{machine.row.pk}/"
    Machine.objects.update(quarantined=timezone.now())
    sim.do(notify.pool_changed)
    barring = sim.submit("batch_name = private\nhold = true\nqueue")
    Bar.objects.create(batch=barring, machine=machine.row)
    sim.submit("queue 9")
    row = call("get", address[1:])
    assert (row["state"], row["bars"], len(machine.claims)) == ("quarantined", 1, 1)
    assert "private" in visit(address, user=alice)
    assert "private" not in visit(address, user=bob)
    change(call, machine, 403, readmit=True, user=alice)
    visit(f"{address}act/", {"action": "readmit"})
    assert (call("get", address[1:])["state"], len(machine.claims)) == ("busy", 4)


@pytest.fixture
def divided(sim):
    kept = slot(2, id=2, static=True, ad={"Start": 'TARGET.Owner == "bob"', "Fast": "true"})
    shared = slot(4, devices=GPUS, resources={"Licences": 3})
    sim.machine("plain", cpus=1, ad={"Start": "false"})
    machine = sim.machine("divided", slots=[shared, kept])
    sim.submit("request_gpus = 1\nrequest_licences = 2\nqueue")
    return machine


def test_slots_show_their_own_start_gpus_and_resources(call, visit, divided):
    row = call("get", f"machines/{divided.row.pk}/")
    shared, kept = row["slots"]
    assert kept["ad"] == {"Fast": True, "Start": 'TARGET.Owner == "bob"'}
    use = {each["name"]: (each["used"], each["total"]) for each in row["resources"]}
    assert use == {"Licences": (2, 3), "GPUs": (1, 2)}
    assert [each["in_use"] for each in shared["resources"][1]["devices"]] == [True, False]
    page = visit(f"/machines/{divided.row.pk}/")
    for text in ("Static", "TARGET.Owner == &quot;bob&quot;", "GPU-1", "Capability 8.6"):
        assert text in page
    page = visit("/machines/")
    assert "1 partitionable, 1 static" in page
    assert "GPUs: 1 of 2" in page


@pytest.mark.parametrize(
    ("constraint", "found"),
    [
        ("SlotID == 2", True),
        ('Name == "slot2@divided"', True),
        ('Fast && SlotType == "Static" && OpSys == "LINUX"', True),
        ("PartitionableSlot && Cpus == 3 && GPUs == 1 && Licences == 1", True),
        ("Cpus == 5 && TotalGPUs == 2", True),
        ('SlotID == 1 && State == "Claimed"', True),
        ('GPUs > 0 && Activity == "Idle"', True),
        ('SlotID == 2 && State == "Claimed"', False),
        ("Fast && GPUs > 0", False),
    ],
)
def test_a_constraint_holds_for_the_machine_or_for_one_slot(call, divided, constraint, found):
    rows = call("get", f"machines/?constraint={quote(constraint)}")["results"]
    assert [row["name"] for row in rows] == ["divided"] * found


def test_a_machines_page_offers_each_visitor_only_what_they_may_do(sim, visit, admin, alice, bob):
    address = f"/machines/{sim.machine().row.pk}/"
    offers = ['value="pause"', "<h2>Configuration", 'value="retire"', 'name="group"']
    for user, count in ((admin, 4), (alice, 2), (bob, 0)):
        page = visit(address, user=user)
        assert [each for each in offers if each in page] == offers[:count]
    visit(f"{address}act/", {"action": "drain"}, 403, bob)
    visit(f"{address}act/", {"action": "explode"}, 400)
    visit(f"{address}act/", {"action": "drain"}, user=alice)
    assert "It is drained" in visit(address)


def test_a_machines_page_says_how_its_jobs_are_contained(sim, visit):
    strong = {"JobContainment": '"cgroup v2"', "JobAccounts": "true", "JobMemoryLimits": '"kernel"'}
    weak = {"JobContainment": '"process tree"', "JobMemoryLimits": '"checks"'}
    for name, ad, runtimes, texts in (
        ("a", strong, '"podman"', ("cgroup v2, an account for each job", "the kernel", "Podman")),
        ("b", weak, '""', ("process tree, no separate accounts", "checks", "No runtime")),
    ):
        machine = sim.machine(name, ad=ad | {"ContainerRuntimes": runtimes})
        page = visit(f"/machines/{machine.row.pk}/")
        assert [text for text in texts if text not in page] == []

import msgspec
import pytest

from portal.pool import queries
from portal.pool.models import Machine
from roost.protocol import Advert, Slot
from tests.api import history
from tests.pages.batches import submit


def enrol(owner, name, cpus=4, paused="", **fields):
    ad = {"OpSys": '"LINUX"', "Start": "TARGET.RequestCpus < 9", "Machine": '"forged"'}
    slots = [Slot(id=1, cpus=cpus, memory_mb=1000, disk_kb=1000)]
    advert = msgspec.json.encode(Advert(ad=ad, slots=slots, runs_anyone=True, paused=paused))
    fields = {"connected": True, "advert": advert.decode()} | fields
    return Machine.objects.create(name=name, owner=owner, credential_digest=name, **fields)


def test_a_machine_shows_its_use_and_its_ad(api, alice):
    machine, batch = enrol(alice, "node"), submit(alice)
    history.start(batch, 0, cpus=3, memory_mb=600)
    history.start(batch, 1, cpus=3, ahead=True)
    row = api.get(f"machines/{machine.pk}/")
    assert row.items() >= {"state": "busy", "jobs": 1, "used_cpus": 3, "cpus": 4}.items()
    assert row["slots"][0]["used_memory_mb"] == 600
    expected = {"Machine": "node", "Cpus": 1, "OpSys": "LINUX", "Start": "TARGET.RequestCpus < 9"}
    assert row["ad"].items() >= expected.items()


def test_each_machine_has_one_state_and_a_revoked_one_is_gone(api, bob):
    enrol(bob, "idle")
    enrol(bob, "offline", connected=False, advert="")
    enrol(bob, "paused", paused="The disk is full.")
    enrol(bob, "draining", standing="draining")
    enrol(bob, "revoked", standing="revoked")
    rows = api.rows("machines/", limit=1)
    assert [row["state"] for row in rows] == ["idle", "offline", "paused", "draining"]


def test_a_constraint_picks_machines_across_pages(api, alice):
    for cpus in range(1, 7):
        enrol(alice, f"m{cpus}", cpus)
    for constraint in ('cpus % 2 == 0 && OpSys == "linux"', "TARGET.Cpus % 2 == 0"):
        rows = api.rows("machines/", constraint=constraint, limit=2)
        assert [row["name"] for row in rows] == ["m2", "m4", "m6"]
    assert api.rows("machines/", constraint="Unknown > 1") == []


@pytest.mark.parametrize(("constraint", "seconds"), [("Cpus >", 2), ("Cpus > 1", -1)])
def test_a_broken_or_slow_constraint_is_refused(api, alice, monkeypatch, constraint, seconds):
    enrol(alice, "node")
    monkeypatch.setattr(queries, "MAX_CONSTRAINT_SECONDS", seconds)
    assert api.get("machines/", 400, constraint=constraint)["code"] == "bad_constraint"

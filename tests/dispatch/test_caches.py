"""A job prefers a machine that already holds its large inputs."""

import hashlib

import pytest

from portal.dispatch import steps
from roost import protocol

FILES = {"a.dat": b"a" * 2000, "b.dat": b"b" * 3000, "small.dat": b"s"}
KEYS = {name: protocol.cache_key(hashlib.sha256(data).hexdigest()) for name, data in FILES.items()}


@pytest.fixture(autouse=True)
def lower_threshold(monkeypatch):
    monkeypatch.setattr(steps, "LARGE_INPUT_BYTES", 1000)


def holds(machine, *names):
    cached = [KEYS[name] for name in names]
    machine.say(protocol.Heartbeat(attempts=machine.attempts, seen=machine.seen, cached=cached))
    return machine


def submit(sim, inputs, rest="queue"):
    return sim.submit(f"transfer_input_files = {inputs}\n{rest}", files=FILES).pk


@pytest.fixture
def fullest(sim):
    """Where a job goes if nothing speaks for another machine."""
    return sim.machine("fullest", cpus=2)


def test_a_job_goes_where_most_of_its_input_is(sim, fullest):
    holds(sim.machine("some", cpus=4), "a.dat")
    most = holds(sim.machine("most", cpus=8), "b.dat")
    batch = submit(sim, "a.dat, b.dat")
    assert most.jobs == [(batch, 0)]


def test_each_job_of_a_batch_follows_its_own_input(sim, fullest):
    a, b = holds(sim.machine("a", cpus=4), "a.dat"), holds(sim.machine("b", cpus=4), "b.dat")
    batch = submit(sim, "$(file)", "queue file in (b.dat, small.dat, a.dat)")
    assert (b.jobs, fullest.jobs, a.jobs) == ([(batch, 0)], [(batch, 1)], [(batch, 2)])


def test_a_claim_counts_at_once_and_an_eviction_at_the_next_heartbeat(sim, fullest):
    warm = sim.machine("warm", cpus=4)
    submit(sim, "a.dat", 'requirements = Machine == "warm"\nqueue')
    warm.end()
    batch = submit(sim, "a.dat")
    assert warm.jobs == [(batch, 0)]
    holds(warm)
    batch = submit(sim, "a.dat")
    assert fullest.jobs == [(batch, 0)]


def test_no_job_waits_for_the_machine_that_has_its_input(sim, fullest):
    warm = holds(sim.machine("warm", cpus=3), "a.dat")
    holds(sim.machine("offline", cpus=3), "a.dat").disconnect()
    submit(sim, "a.dat", "queue 5")
    assert (len(warm.jobs), len(fullest.jobs)) == (3, 2)


@pytest.mark.parametrize("command", ["rank", "requirements"])
def test_the_description_has_the_first_word(sim, fullest, command):
    holds(sim.machine("slow", cpus=4), "a.dat", "b.dat")
    sim.machine("cold", cpus=4, ad={"Fast": "true"})
    warm = holds(sim.machine("warm", cpus=8, ad={"Fast": "true"}), "a.dat")
    batch = submit(sim, "a.dat, b.dat", f"{command} = Fast =?= true\nqueue")
    assert warm.jobs == [(batch, 0)]

"""Short chaos runs. They wait for states, never for times, so a slow machine only takes longer."""

import os
import subprocess
from functools import partial

import pytest

from tests import programs
from tests.chaos import site
from tests.chaos.clocks import DAY
from tests.chaos.faults import killed
from tests.chaos.run import Run


@pytest.fixture(scope="module", autouse=True)
def _prepared(tmp_path_factory):
    programs.require("gcc")
    home = tmp_path_factory.mktemp("home")
    if subprocess.run(["mount", "-t", "tmpfs", "trial", home], capture_output=True).returncode:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs to mount a tmpfs")
    subprocess.run(["umount", home], check=True)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
            patch.setenv(name, str(home))
        yield


def suffer(running, wanted, **options):
    """`wanted` gives each host's faults by name."""
    run = Run(running, seed=1, **options)
    known = {(fault.host.name, fault.name): fault for fault in run.catalogue}
    deck = [known[host, name] for host, names in wanted.items() for name in names]
    outcome = run.suffer(run.deal(len(deck), deck), chores=False)
    assert outcome.faults.total() == len(deck), outcome.breaches
    return outcome


def test_nothing_is_lost_through_faults_on_sqlite(pool_template):
    wanted = {
        "portal": ["kill", "freeze", "full disk", "clock jump"],
        "m0": ["kill", "full disk", "cut past the lease", "delay", "clock jump"],
        "m1": ["power cut", "freeze", "lost answers", "stall", "half-open"],
        "user": ["lost answers", "black hole"],
    }
    with site.running(partial(site.embedded, template=pool_template), 2) as running:
        outcome = suffer(running, wanted)
    assert outcome.breaches == []
    assert outcome.seen["attempts exited"]


def test_the_run_fails_when_a_safeguard_is_taken_out(pool_template):
    with site.running(partial(site.embedded, template=pool_template), 1, "sweeping") as running:
        outcome = suffer(running, {"m0": ["power cut"]}, leftover_seconds=1)
    assert any("/dir_" in breach and "is left" in breach for breach in outcome.breaches)


@pytest.fixture(scope="module")
def production(stack_template):
    with site.running(partial(site.production, template=stack_template), 1) as running:
        yield running


def test_failover_works_though_the_clock_of_nginx_is_set_back(production):
    stack, hosts = production.pool, {host.name: host for host in production.servers}
    first = stack.active_dispatcher()
    with killed(stack.members["web-1"], alone=False):
        assert [stack.request("GET", "/healthz").status_code for _ in range(4)] == [200] * 4
    hosts["nginx"].clock.set(-DAY)
    with killed(first, alone=False):
        second = stack.active_dispatcher(other_than=first)
    stack.wait_until(lambda: "Machine m0 connected" in second.output(), "the machine")
    with killed(stack.members["web-2"], alone=False):
        stack.wait_until(lambda: stack.request("GET", "/healthz").ok, "the first web process")


def test_nothing_is_lost_through_faults_on_the_production_stack(production):
    active = production.pool.active_dispatcher().name
    wanted = {
        "postgres": ["kill", "full disk"],
        "redis": ["kill"],
        "web-1": ["cut", "stall"],
        active: ["kill", "lost answers"],
        "m0": ["kill"],
    }
    outcome = suffer(production, wanted)
    assert outcome.breaches == []
    assert outcome.seen["attempts exited"]

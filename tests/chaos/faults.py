"""Every fault that a site can suffer. Each lasts as long as its block."""

import signal
from collections.abc import Callable
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

import psutil

from tests.chaos.clocks import DAY
from tests.chaos.site import LEASE_SECONDS, Host
from tests.e2e.processes import is_gone, wait_until

SHORT, LONG = (0.2, LEASE_SECONDS / 3), (LEASE_SECONDS + 0.5, LEASE_SECONDS + 2)
OFFSETS = (-31 * DAY, -3600, 0, 3600, 31 * DAY)


class Fault(NamedTuple):
    name: str
    host: Host
    part: str  # of the host, which suffers one fault at a time
    seconds: tuple[float, float]
    block: Callable


def catalogue(site, chance):
    hosts = [host for host in site.hosts for _ in range(host.weight)]
    return [each for host in hosts for each in _of(host, host in site.machines, chance)]


def _of(host, is_machine, chance):
    if process := host.process:
        yield Fault("kill", host, "process", SHORT, partial(killed, process, is_machine))
        yield Fault("stop", host, "process", SHORT, partial(stopped, process, is_machine))
        yield Fault("freeze", host, "process", SHORT, partial(frozen, process))
        yield Fault("freeze past the lease", host, "process", LONG, partial(frozen, process))
        if is_machine:
            yield Fault("power cut", host, "process", SHORT, partial(killed, process, False))
    if host.disk:
        yield Fault("full disk", host, "disk", SHORT, host.disk.full)
    if host.clock:
        yield Fault("clock jump", host, "clock", (0, 0), partial(jumped, host.clock, chance))
    if link := host.link:
        yield Fault("cut", host, "link", SHORT, link.cut)
        yield Fault("stall", host, "link", SHORT, link.stalled)
        yield Fault("black hole", host, "link", SHORT, link.black_hole)
        yield Fault("lost answers", host, "link", SHORT, link.losing_answers)
        yield Fault("half-open", host, "link", SHORT, link.half_open)
        yield Fault("delay", host, "link", SHORT, link.delayed)
        if is_machine:
            yield Fault("cut past the lease", host, "link", LONG, link.cut)


def _signal_tree(process, number):
    """Parents first, so that none hears of a child's fate or makes a new one."""
    reached, pending = [], [psutil.Process(process.pid)] if process.is_running else []
    while pending:
        member = pending.pop(0)
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)
            reached.append(member)
            pending += member.children()
    return reached


def _signal(members, number):
    for member in members:
        with suppress(psutil.NoSuchProcess):
            member.send_signal(number)


@contextmanager
def killed(process, alone):
    """Alone, it leaves its children to look after themselves."""
    if not alone:
        members = _signal_tree(process, signal.SIGSTOP)
        _signal(members[1:], signal.SIGKILL)
        wait_until(lambda: all(map(is_gone, members[1:])), "the children's end")
    process.kill()
    try:
        yield
    finally:
        process.start()


@contextmanager
def stopped(process, alone):
    """Asked to leave, and killed if it is still at it when the block ends."""
    if process.is_running:
        process.send(signal.SIGTERM)
    try:
        yield
    finally:
        with killed(process, alone):
            pass


@contextmanager
def frozen(process):
    """As a machine that sleeps, or a virtual one that is paused."""
    members = _signal_tree(process, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal(members, signal.SIGCONT)


@contextmanager
def jumped(clock, chance):
    """It stays wrong until its next jump."""
    clock.set(chance.choice([each for each in OFFSETS if each != clock.ahead]))
    yield

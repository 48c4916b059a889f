"""The portal and the machines of a chaos run, each with a disk, a clock and a link of its own."""

import random
import shutil
import socket
import sys
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from tests.chaos.clocks import Clock
from tests.chaos.disks import Disk
from tests.chaos.proxy import Proxy
from tests.e2e.harness import Pool
from tests.e2e.processes import Process

LEASE_SECONDS = 4
CPUS = 3
SOURCE = str(Path(__file__).parents[2])


@dataclass(eq=False)
class Host:
    """What faults can befall. It has only some of these parts."""

    name: str
    process: Process | None = None
    disk: Disk | None = None
    clock: Clock | None = None
    link: Proxy | None = None


@dataclass
class Site:
    pool: Pool
    servers: list[Host]
    user: Host = field(default_factory=lambda: Host("user"))
    machines: list[Host] = field(default_factory=list)

    @property
    def hosts(self):
        return [*self.servers, *self.machines, self.user]

    @property
    def users_url(self):
        return f"{urlsplit(self.pool.url).scheme}://127.0.0.1:{self.user.link.port}"


@contextmanager
def running(portal, machines, without="nothing"):
    """`portal` gives a Site with its servers started. `without` names a safeguard of the agents."""
    with ExitStack() as stack:
        site = portal(stack)
        port = urlsplit(site.pool.url).port
        site.user.link = stack.enter_context(Proxy(port))
        for number in range(machines):
            host = Host(f"m{number}", link=stack.enter_context(Proxy(port)))
            _start_agent(stack, site.pool, host, without)
            site.machines.append(host)
        site.pool.wait_until(lambda: len(site.pool.connected()) == machines, "the machines", 200)
        yield site


def _start_agent(stack, pool, host, without):
    host.disk = stack.enter_context(Disk(pool.root / host.name))
    host.clock = Clock(pool.root, host.name)
    config = pool.root / f"{host.name}.conf"
    config.write_text(
        f"CONTAINER_RUNTIMES =\nNUM_CPUS = {CPUS}\nMEMORY = 2048\nDISK = 900MB\n"
        f"RESERVED_DISK = 8\nEXECUTE = {host.disk.path}/execute\n"
    )
    command = [sys.executable, "-m", "tests.chaos.hasty_agent", without, "run"]
    command += ["--portal", pool.url, "--name", host.name]
    command += ["--token", pool.join_token, "--state", host.disk.path / "state"]
    # As an HTTP proxy, the link also carries the addresses that the agent learns from the portal.
    command += ["--config", config, "--proxy", f"127.0.0.1:{host.link.port}"]
    host.process = pool.spawn(f"agent-{host.name}", command, **host.clock.variables)
    stack.callback(host.process.clean_up)


def lasting_port():
    """Below the range that the system hands out, so nobody gets it while its server is down."""
    while True:
        port = random.SystemRandom().randrange(20_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def embedded(stack, template=None):
    """`roost up`, on SQLite."""
    disks = stack.enter_context(ExitStack())  # unmounted after the pool's last look at its data
    pool = stack.enter_context(Pool(template))
    pool.allow_tracebacks = True  # the verdict names them, and the run goes on
    pool.environment["PYTHONPATH"] = SOURCE
    if not template:
        pool.prepare()
    disks.callback(shutil.rmtree, pool.root, ignore_errors=True)
    host = Host("portal", clock=Clock(pool.root, "portal"))
    prepared = pool.data.rename(pool.root / "prepared")
    host.disk = disks.enter_context(Disk(pool.data))
    shutil.copytree(prepared, pool.data, dirs_exist_ok=True)
    pool.url = f"http://127.0.0.1:{lasting_port()}"
    host.process = pool.start_portal(ROOST_LEASE_SECONDS=str(LEASE_SECONDS), **host.clock.variables)
    return Site(pool, [host])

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
from tests.e2e.stack import Stack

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
    weight: int = 1  # how much more often than others it suffers

    def has_a_job(self):
        return any(self.disk.path.glob("execute/roost-*/dir_*"))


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


def _open(stack, new_pool):
    """Also gives a stack for what must outlast the pool's last look at its database."""
    lasting = stack.enter_context(ExitStack())
    pool = stack.enter_context(new_pool)
    lasting.callback(shutil.rmtree, pool.root, ignore_errors=True)
    pool.allow_tracebacks = True  # the verdict names them, and the run goes on
    pool.environment |= {"PYTHONPATH": SOURCE, "ROOST_LEASE_SECONDS": str(LEASE_SECONDS)}
    pool.data.mkdir(exist_ok=True)
    copied = pool.data.rename(pool.root / "copied")
    disk = lasting.enter_context(Disk(pool.data))
    shutil.copytree(copied, pool.data, dirs_exist_ok=True)
    return pool, disk, lasting


def embedded(stack, template=None):
    """`roost up`, on SQLite."""
    pool, disk, _ = _open(stack, Pool(template))
    if not template:
        pool.prepare()
    host = Host("portal", disk=disk, clock=Clock(pool.root, "portal"), weight=2)
    pool.url = f"http://127.0.0.1:{lasting_port()}"
    host.process = pool.start_portal(**host.clock.variables)
    return Site(pool, [host])


def production(stack, template=None):
    """The members of deploy/. Each of Roost's own has a link to PostgreSQL; they share Redis's."""
    pool, disk, lasting = _open(stack, Stack(template))
    hosts = {name: Host(name, clock=Clock(pool.root, name)) for name in pool.layout.members}
    hosts["postgres"].disk = lasting.enter_context(Disk(pool.layout.postgres))
    hosts["postgres"].weight = 3
    if not template:
        pool.prepare()
    hosts["redis"].link = to_redis = lasting.enter_context(Proxy(pool.ports["redis"]))
    redis = pool.environment["ROOST_REDIS_URL"]
    redis = redis.replace(f":{pool.ports['redis']}/", f":{to_redis.port}/")
    for name, host in hosts.items():
        pool.variables[name] |= host.clock.variables
        if name.startswith(("web", "dispatcher", "worker")):
            host.link = lasting.enter_context(Proxy(pool.ports["postgres"]))
            pool.variables[name]["ROOST_DATABASE_URL"] = pool.layout.database_url(host.link.port)
        pool.variables[name]["ROOST_REDIS_URL"] = redis
    pool.start_portal()
    for name, host in hosts.items():
        host.process = pool.members[name]
    return Site(pool, [*hosts.values(), Host("blobs", disk=disk, weight=2)])

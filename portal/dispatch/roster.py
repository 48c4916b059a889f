"""The dispatcher's copy of what admins set: machines, layers, shares and limits."""

import hashlib
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import msgspec
from django.db.models import Q

from portal.accounts.models import User
from portal.installers.models import upgrade_for
from portal.jobs import sql
from portal.matchmaking.machines import Machine
from portal.matchmaking.pool import Clock, Pool
from portal.matchmaking.sharing import Account, decayed
from portal.pool import models
from roost import protocol

if TYPE_CHECKING:
    from .attempts import Live

# All that `read_machines` takes from the row of a machine that it knows.
_GLANCE = (
    *("pk", "quarantined", "runs_local_jobs", "is_portals_own", "name", "owner__username"),
    *("group", "standing", "upgrade_order__text"),
)


@dataclass(eq=False)
class Agent:
    """A machine, and the portal's conversation with it."""

    machine: Machine
    heard: float  # its lease runs from here
    session: str | None = None
    silent: bool = False  # its socket is open, and its heartbeats have stopped
    last_claims: int = 0
    rest_seconds: float = 0
    orders: protocol.Configure = field(default_factory=protocol.Configure)
    lives: dict[str, "Live"] = field(default_factory=dict)

    @property
    def absence(self) -> str:
        if self.session is None or self.silent:
            return "offline"
        if self.orders.standing != "active":
            return self.orders.standing
        current = self.machine.advert.revision == self.orders.revision
        return "" if current else "reading its new configuration"


class Roster:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.agents: dict[int, Agent] = {}
        self.users: dict[int, Account] = {}
        self.groups: dict[int, Account] = {}
        self._glances: dict[int, tuple[Any, ...]] = {}
        self._common: object = None  # what bears on every machine

    def update_presence(self, agent: Agent) -> None:
        if agent.machine.absence != agent.absence:
            agent.machine.absence = agent.absence
            self.pool.touch(agent.machine)

    def read_machines(self, clock: Clock) -> tuple[list[Agent], list[Agent]]:
        """Returns the agents with new orders, and those that are revoked."""
        enrolled = models.Machine.objects.exclude(standing=models.Standing.REVOKED)
        glances = {row[0]: row for row in enrolled.order_by("pk").values_list(*_GLANCE)}
        layers = stored_layers()
        chosen = any(row[2] for row in glances.values())
        common = chosen, {scope: layer.text for scope, layer in layers.items()}
        if common != self._common:
            self._common, self._glances = common, {}
        stale = [key for key, row in glances.items() if not self._is_current(row)]
        self._glances, reordered = glances, []
        whole = enrolled.select_related("owner", "upgrade_order").order_by("pk")
        for row in (row for some in sql.chunks(stale, 500) for row in whole.filter(pk__in=some)):
            agent = self.agents.get(row.pk) or self.add(row, clock)
            machine = agent.machine
            if machine.quarantined != bool(row.quarantined):
                machine.quarantined = bool(row.quarantined)
                self.pool.touch(machine)
            local = row.runs_local_jobs if chosen else row.is_portals_own
            identity = (row.owner.username, row.group, local)
            if identity != (machine.owner, machine.group, machine.runs_local_jobs):
                machine.owner, machine.group, machine.runs_local_jobs = identity
                self.pool.describe(machine, machine.advert)
            if (orders := orders_for(row, layers)) != agent.orders:
                agent.orders = orders
                reordered.append(agent)
                self.update_presence(agent)
        return reordered, [agent for key, agent in self.agents.items() if key not in glances]

    def _is_current(self, glance: tuple[Any, ...]) -> bool:
        """Every enrolment and every sweep asks, and to read a whole row costs twenty glances."""
        key, quarantined = glance[:2]
        agent = self.agents.get(key)
        is_same = agent is not None and agent.machine.quarantined == bool(quarantined)
        return is_same and self._glances.get(key) == glance

    def add(self, row: models.Machine, clock: Clock) -> Agent:
        machine = Machine(row.pk, row.name, row.owner.username, row.group)
        stored = row.advert and msgspec.json.decode(row.advert, type=protocol.Advert)
        self.pool.describe(machine, stored or machine.advert)
        agent = self.agents[row.pk] = Agent(machine, clock.now)
        return agent

    def forget(self, agent: Agent) -> None:
        self.pool.drop(agent.machine)
        del self.agents[agent.machine.id]

    def read_limits(self) -> None:
        stored = {row.name: row for row in models.Limit.objects.all()}
        for name in stored.keys() | self.pool.limits.keys():
            row, limit = stored.get(name, models.Limit()), self.pool.limits[name]
            limit.max_running = row.max_running
            limit.max_starts_per_second = row.max_starts_per_second
            limit.pace.set_rate(row.max_starts_per_second)

    def user(self, user_id: int, clock: Clock) -> Account:
        if user_id not in self.users:
            self._read_users(Q(pk=user_id), clock)
        return self.users[user_id]

    def read_shares(self, clock: Clock) -> bool:
        """Whether anyone's groups changed, and with them the ads of their jobs."""
        before = self._memberships()
        self._read_users(Q(pk__in=list(self.users)), clock)
        return before != self._memberships()

    def _memberships(self) -> list[list[str]]:
        return [[group.name for group in user.groups] for user in self.users.values()]

    def _read_users(self, which: Q, clock: Clock) -> None:
        for row in (
            User.objects.filter(which).select_related("share").prefetch_related("user_groups")
        ):
            share = getattr(row, "share", None) or models.UserShare()
            account = _account(self.users, row.pk, row.username, share, clock)
            account.may_run_local_jobs = row.is_admin or share.may_run_local_jobs
            groups = sorted(row.user_groups.all(), key=lambda group: group.name)
            account.groups = tuple(
                _account(self.groups, group.pk, group.name, group, clock) for group in groups
            )

    def save_usage(self, clock: Clock) -> None:
        def usage(account: Account) -> dict[str, Any]:
            account.settle(clock.now)
            account.unsaved = bool(account.cores)
            return {"usage": account.usage, "usage_at": datetime.fromtimestamp(clock.wall, UTC)}

        for user_id, account in self.users.items():
            if account.unsaved:
                models.UserShare.objects.update_or_create(user_id=user_id, defaults=usage(account))
        for group_id, account in self.groups.items():
            if account.unsaved:
                models.UserGroup.objects.filter(pk=group_id).update(**usage(account))


def _account(
    known: dict[int, Account], key: int, name: str, share: models.Share, clock: Clock
) -> Account:
    if key not in known:
        usage = decayed(share.usage, clock.wall - share.usage_at.timestamp())
        known[key] = Account(name, usage=usage, settled=clock.now)
    account = known[key]
    account.name, account.weight, account.max_cores = name, share.weight, share.max_cores
    return account


def stored_layers() -> dict[tuple[str, int | None], models.ConfigLayer]:
    return {(each.group, each.machine_id): each for each in models.ConfigLayer.objects.all()}


def orders_for(
    row: models.Machine, stored: dict[tuple[str, int | None], models.ConfigLayer]
) -> protocol.Configure:
    names = {("", None): "pool", ("", row.pk): f"machine {row.name}"}
    scopes = dict.fromkeys([("", None), (row.group, None), ("", row.pk)])
    layers = [
        protocol.Layer(name=names.get(scope, f"group {row.group}"), text=stored[scope].text)
        for scope in scopes
        if scope in stored and stored[scope].text.strip()
    ]
    revision = hashlib.sha256(msgspec.json.encode(layers)).hexdigest()[:16] if layers else ""
    standing: Any = row.standing
    return protocol.Configure(
        revision=revision,
        layers=layers,
        standing=standing,
        owner=row.owner.username,
        group=row.group,
        upgrade=upgrade_for(row),
    )

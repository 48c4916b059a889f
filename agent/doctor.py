"""`roost-agent doctor`: every step of joining, tried in turn. It enrols nothing."""

import os
import shutil
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from websockets.exceptions import WebSocketException

from agent import platforms, selftest
from agent.errors import AgentError
from agent.identity import StateFolder
from agent.machine import Machine
from agent.options import Options
from agent.platforms.base import Platform
from agent.portal import Portal, Refused
from agent.route import STAGES, Obstacle, Route, root_cause, without_password
from agent.selftest import Proof
from agent.settings import read_settings
from agent.startup import NO_TOKEN, open_workspace
from roost import addresses, protocol

CLOCK_TOLERANCE_SECONDS = 300
_STEP_OF_REFUSAL = {
    "name_taken": "name",
    "bad_name": "name",
    "denied": "approval",
    protocol.AWAITING_APPROVAL: "approval",
    "revoked": "enrolment",
}


async def examine(options: Options) -> AsyncIterator[Proof]:
    """`ok` is None for a warning. A step that an earlier fault makes pointless is left out."""
    system = platforms.native()
    state, verdict = _look_at_state(options.state, system)
    yield verdict
    if state is None:
        return
    try:
        options = options.completed()
        async for proof in examine_joining(state, options):
            yield proof
    except AgentError as error:
        yield Proof("address", False, str(error))
    async for proof in _try_jobs(options, state, system):
        yield proof


async def examine_joining(state: StateFolder, options: Options) -> AsyncIterator[Proof]:
    route = Route(state, options.address(state.identity.portal.given), options.token, options.proxy)
    with closing(Portal(state, route, lent=options.exit_when_idle is not None)) as portal:
        async for proof in _try_joining(portal, options):
            yield proof


def _look_at_state(path: Path, system: type[Platform]) -> tuple[StateFolder | None, Proof]:
    path = path.resolve()
    try:
        nearest = next(each for each in (path, *path.parents) if each.exists())
        tempfile.TemporaryFile(dir=nearest).close()
        state = StateFolder(path, read_only=True)
        in_use = (path / "lock").exists() and _is_locked(path / "lock", system)
        free_mb = shutil.disk_usage(nearest).free // 2**20
    except OSError as error:
        advice = "Run this as the agent's account, or choose another --state."
        return None, Proof("state folder", False, f"{path}: {error.strerror}. {advice}")
    except AgentError as error:
        return None, Proof("state folder", False, str(error))
    if not free_mb:
        return state, Proof("state folder", False, f"The disk of {path} is full.")
    use = ", and an agent is running on it" if in_use else ""
    return state, Proof("state folder", True, f"{path} can be written{use}.")


def _is_locked(path: Path, system: type[Platform]) -> bool:
    if lock := system.lock(path):
        with lock:
            return False
    return True


async def _try_joining(portal: Portal, options: Options) -> AsyncIterator[Proof]:
    try:
        about = await portal.locate()
    except Obstacle as obstacle:
        for proof in _way(portal.route, None, obstacle):
            yield proof
        return
    for proof in _way(portal.route, about, None):
        yield proof
    yield _compare_clocks(about)
    yield await _open_socket(portal)
    admission = await _ask_admission(portal, options)
    yield admission
    if admission.name == "enrolment" and admission.ok:
        yield await selftest.prove_transfer(portal, Path(tempfile.gettempdir()))


def _way(route: Route, about: protocol.About | None, obstacle: Obstacle | None) -> Iterator[Proof]:
    proxy, secure = route.proxy(route.url), route.url.startswith("https:")
    vouched = "the portal's own CA" if route.trust.is_own(route.context) else "this host's CAs"
    details = {
        "name resolution": "Left to the proxy." if proxy else "",
        "proxy": f"Through {without_password(proxy)}." if proxy else "None is in use.",
        "connection": f"{route.url} answers.",
        "certificate": f"Vouched for by {vouched}." if secure else "None: this is plain HTTP.",
        "portal": f"Roost {about.version}." if about else "",
        "protocol": f"Version {protocol.VERSION}.",
    }
    if obstacle:  # the context is only known after a full visit
        details["certificate"] = "" if secure else details["certificate"]
    for stage in STAGES:
        if obstacle and stage == obstacle.stage:
            yield Proof(stage, False, str(obstacle))
            return
        exposed = stage == "certificate" and not (secure or addresses.is_loopback(route.url))
        yield Proof(stage, None if exposed else True, details[stage])


def _compare_clocks(about: protocol.About) -> Proof:
    ahead = time.time() - about.time
    if abs(ahead) < CLOCK_TOLERANCE_SECONDS:
        return Proof("clock", True, "It agrees with the portal's.")
    return Proof(
        "clock",
        None,
        f"It is {abs(ahead) / 60:,.0f} minutes {'ahead of' if ahead > 0 else 'behind'} the "
        "portal's. Jobs still run, but rules by the time of day and a site's certificate may fail.",
    )


async def _open_socket(portal: Portal) -> Proof:
    """With no Hello, so a running agent keeps its session."""
    try:
        async with portal.socket():
            return Proof("websocket", True)
    except (OSError, WebSocketException) as error:
        advice = "Each proxy on the way must pass WebSockets, and allow CONNECT to this port."
        return Proof("websocket", False, f"It did not open: {root_cause(error)}. {advice}")


async def _ask_admission(portal: Portal, options: Options) -> Proof:
    identity = portal.state.identity
    if not (identity.name or identity.asked_to_join or options.token):
        return Proof("token", False, NO_TOKEN)
    name = options.machine_name(identity.name)
    try:
        found = await portal.ask(protocol.CHECK_PATH, options.token or "", name, protocol.Checked)
    except Obstacle as obstacle:
        return Proof(obstacle.stage, False, str(obstacle))
    except Refused as refusal:
        if not (identity.name and refusal.code.endswith("_token")):
            return Proof(_STEP_OF_REFUSAL.get(refusal.code, "token"), False, str(refusal))
        found = None
    if found and found.state == "enrolled":
        return Proof("enrolment", True, f"It is enrolled as {found.name}.")
    if found and found.state == "departed":
        return Proof("lending", True, f"{found.name} has left the pool, and may come back.")
    if identity.name or not found:
        return Proof(
            "enrolment",
            False,
            f"It enrolled as {name}, and this portal does not know it. Check the address; to join "
            "this portal, empty the state folder and start with a join token.",
        )
    if found.state == "needs_approval":
        return Proof("token", None, f"It is good, and {name} will wait for an admin's approval.")
    return Proof("token", True, f"It is good, and the name {name} is free.")


async def _try_jobs(
    options: Options, state: StateFolder, system: type[Platform]
) -> AsyncIterator[Proof]:
    name = options.machine_name(state.identity.name)
    with ExitStack() as stack:
        try:
            settings = read_settings(options.config, name, system.describe())
            problems = " ".join(settings.problems)
            yield Proof("configuration", None if problems else True, problems)
            # Where only the service may switch accounts, it makes the checks itself.
            if (found := system.diagnose_service(state.path)) is not None:
                for diagnosis in found:
                    yield Proof(diagnosis.name, diagnosis.ok, diagnosis.detail)
                return
            own_id = os.urandom(6).hex()  # never that of a running agent, whose jobs it would end
            platform = stack.enter_context(closing(system(own_id, settings.isolation)))
            workspace = open_workspace(settings, own_id, platform)
            stack.callback(workspace.close, set())
            stack.callback(platform.close)
            proofs = await selftest.prove_locally(platform, workspace)
            for proof in proofs:
                yield proof
            if not selftest.why_unfit(proofs):
                machine = Machine(name, settings, platform, workspace)
                await machine.probe()
                yield _what_it_has(machine)
            for diagnosis in platform.diagnose():
                yield Proof(diagnosis.name, diagnosis.ok, diagnosis.detail)
        except (AgentError, OSError) as error:
            yield Proof("configuration", False, str(error))


def _what_it_has(machine: Machine) -> Proof:
    ad = machine.advert().ad
    found = [name for name, text in ad.items() if name.startswith("Has") and text == "true"]
    return Proof("advertises", True, ", ".join(sorted(found)))

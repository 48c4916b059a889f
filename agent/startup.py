"""From a command line to a running agent, and back."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine
from contextlib import ExitStack, closing
from typing import Any

from agent import invitation, lending, platforms
from agent.errors import AgentError
from agent.fitness import Fitness
from agent.gpus import find_gpus
from agent.identity import StateFolder, open_state
from agent.journal import Journal
from agent.link import Cloned
from agent.machine import Machine
from agent.options import Options
from agent.platforms.base import Platform
from agent.portal import Portal
from agent.route import Route
from agent.service import Service
from agent.settings import Configuration, Settings
from agent.threads import in_thread
from agent.workspace import Workspace

log = logging.getLogger(__name__)
NO_TOKEN = (
    "This machine is not enrolled yet. Give it a join token, with --token or in "
    "ROOST_JOIN_TOKEN; an admin makes one with `roost manage join_token`."
)


async def run_agent(options: Options) -> None:
    system = platforms.native()
    with ExitStack() as stack:
        state = stack.enter_context(open_state(options.state, system))
        options, identity = options.completed(), state.identity
        route = Route(state, options.address(identity.portal.given), options.token, options.proxy)
        if not (identity.name or identity.asked_to_join or options.token):
            raise AgentError(NO_TOKEN)
        name = options.machine_name(identity.name)
        if options.name not in (None, name):
            log.warning("%s is enrolled as %s, so --name is ignored.", state.path, name)
        kept = state.path / "configuration.json"
        configuration = Configuration(options.config, name, system.describe(), kept)
        settings = configuration.settings
        platform = stack.enter_context(closing(system(state.agent_id, settings.isolation)))
        if task := asyncio.current_task():
            platform.on_stop_request(task.cancel)
        journal = stack.enter_context(closing(Journal(state.journal)))
        unsent = journal.recover()
        workspace = open_workspace(settings, state.agent_id, platform)
        platform.end_leftovers(workspace.path)
        workspace.sweep(set(journal.attempts()))
        stack.callback(lambda: workspace.close(set(journal.attempts())))
        stack.callback(platform.close)  # no job may outlive its sandbox
        configuration.fit(workspace.free_bytes(), await in_thread(find_gpus, platform.nvml_paths))
        machine = Machine(name, configuration.settings, platform, workspace)
        lent = options.exit_when_idle is not None
        portal = stack.enter_context(closing(Portal(state, route, lent=lent)))
        fitness = Fitness(machine, platform, workspace, portal)
        await fitness.prove_locally()
        if not identity.name:
            await _enrol(portal, options, name)
            await fitness.prove_transfer()
        _erase_token(state)
        _introduce(machine, platform)
        service = Service(state, portal, platform, workspace, machine, journal, configuration)
        duties = [fitness.keep_proving(service)]
        if options.exit_when_idle is not None:
            duties.append(lending.stop_when_idle(service, options.exit_when_idle))
        await _serve(service.run(unsent), duties, portal, journal)


async def _enrol(portal: Portal, options: Options, name: str) -> None:
    idle = options.exit_when_idle
    try:
        async with asyncio.timeout(None if idle is None else idle + lending.PATIENCE_SECONDS):
            portal.state.identity.name = await portal.enrol(options.token or "", name)
    except TimeoutError:
        raise AgentError("This machine could not join in time, and gives itself back.") from None
    portal.state.save()
    log.info("Enrolled as %s.", portal.state.identity.name)


def _erase_token(state: StateFolder) -> None:
    try:
        invitation.erase_token(state.path)
    except OSError as error:
        log.warning("Cannot erase the join token in %s: %s.", state.path, error.strerror)


async def _serve(
    work: Awaitable[None], duties: list[Coroutine[Any, Any, None]], portal: Portal, journal: Journal
) -> None:
    tasks = [asyncio.create_task(duty) for duty in duties]
    try:
        await work
    except Cloned:
        journal.forget(journal.attempts())  # they are the other agent's to report
        portal.state.drop_identity()
        raise
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    if portal.lent and not journal.attempts():
        await portal.leave()


def open_workspace(settings: Settings, agent_id: str, platform: Platform) -> Workspace:
    execute = (settings.execute or platform.scratch_folder).resolve()
    try:
        return Workspace(execute / f"roost-{agent_id}", platform)
    except OSError as error:
        raise AgentError(
            f"Cannot keep sandboxes in {execute}: {error.strerror}. Set EXECUTE to a local folder "
            "that the agent can write."
        ) from None


def _introduce(machine: Machine, platform: Platform) -> None:
    settings = machine.settings
    accounts = "an account for each job" if platform.switches_accounts else "the agent's account"
    log.info(
        "%s offers %d cores and %d MB, with %s (%s).",
        *(machine.name, settings.cpus, settings.memory_mb, accounts, platform.containment()),
    )
    if not machine.advert().runs_anyone:
        log.info("It runs only its owner's jobs. TRUST_ALL_USERS = true opens it to everyone.")
    for problem in machine.settings.problems:
        log.warning("%s", problem)

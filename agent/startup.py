"""From a command line to a running agent, and back."""

import asyncio
import logging
import socket
from contextlib import ExitStack, closing
from pathlib import Path

from agent import platforms
from agent.errors import AgentError
from agent.identity import StateFolder, open_state
from agent.journal import Journal
from agent.machine import Machine
from agent.platforms.base import Platform
from agent.portal import Portal
from agent.service import Service
from agent.settings import Settings, read_settings
from agent.workspace import Workspace

log = logging.getLogger(__name__)


async def run_agent(
    url: str, token: str | None, state_path: Path, name: str | None, config: Path | None
) -> None:
    system = platforms.native()
    with ExitStack() as stack:
        state = stack.enter_context(open_state(state_path, system))
        if not (state.identity.name or token):
            raise AgentError(
                "This machine is not enrolled yet. Give it a join token, with --token or in "
                "ROOST_JOIN_TOKEN; an admin makes one with `roost manage join_token`."
            )
        name = _choose_name(state, name)
        settings = read_settings(config, name, system.describe())
        platform = stack.enter_context(closing(system(state.agent_id, settings.isolation)))
        if task := asyncio.current_task():
            platform.on_stop_request(task.cancel)
        journal = stack.enter_context(closing(Journal(state.journal)))
        unsent = journal.recover()
        workspace = _open_workspace(settings, state, platform)
        platform.end_leftovers(workspace.path)
        workspace.sweep(set(journal.attempts()))
        stack.callback(lambda: workspace.close(set(journal.attempts())))
        stack.callback(platform.close)  # no job may outlive its sandbox
        machine = Machine(name, settings, platform, workspace)
        await machine.probe()
        platform.rest()
        portal = stack.enter_context(closing(Portal(url, state.identity.credential)))
        if token and not state.identity.name:
            state.identity.name = await portal.enrol(token, name)
            state.save()
            log.info("Enrolled as %s.", state.identity.name)
        _introduce(machine, platform)
        await Service(state, portal, platform, workspace, machine, journal).run(unsent)


def _choose_name(state: StateFolder, asked: str | None) -> str:
    enrolled = state.identity.name
    if enrolled and asked and asked != enrolled:
        log.warning("%s is enrolled as %s, so --name is ignored.", state.path, enrolled)
    return enrolled or asked or socket.gethostname()


def _open_workspace(settings: Settings, state: StateFolder, platform: Platform) -> Workspace:
    execute = (settings.execute or platform.scratch_folder).resolve()
    try:
        return Workspace(execute / f"roost-{state.agent_id}", platform)
    except OSError as error:
        raise AgentError(
            f"Cannot keep sandboxes in {execute}: {error.strerror}. Set EXECUTE to a local folder "
            "that the agent can write."
        ) from None


def _introduce(machine: Machine, platform: Platform) -> None:
    slot = machine.slot
    accounts = "an account for each job" if platform.switches_accounts else "the agent's account"
    log.info(
        "%s offers %d cores and %d MB, with %s (%s).",
        *(machine.name, slot.cpus, slot.memory_mb, accounts, platform.containment()),
    )
    if not machine.advert().runs_anyone:
        log.info("It runs only its owner's jobs. TRUST_ALL_USERS = true opens it to everyone.")
    for problem in machine.settings.problems:
        log.warning("%s", problem)

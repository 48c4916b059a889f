"""Programs that the agent runs for its own ends, but with a job's rights: probes and downloads."""

import asyncio
import json
import os
import uuid
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from agent.platforms.base import Container, Exit, Launch, Platform, Sink
from agent.workspace import Workspace
from roost.protocol import InputUrl

PROBE_SECONDS = 20
MAX_OUTPUT_BYTES = 2**20


class Answer(NamedTuple):
    exit: Exit
    output: str


async def run(container: Container, launch: Launch) -> Answer:
    """If cancelled, it ends the program first."""
    ended: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()
    container.start(launch, ended.set_result)
    output = Path(launch.stdout.path)
    try:
        exit = await asyncio.shield(ended)
        with output.open("a+b") as file:
            file.seek(0)
            return Answer(exit, file.read(MAX_OUTPUT_BYTES).decode(errors="replace").strip())
    finally:
        if not ended.done():
            container.kill()
            await asyncio.shield(ended)
        output.unlink(missing_ok=True)


async def probe(argv: list[str], platform: Platform, workspace: Workspace) -> Answer:
    """Run a command as a job would, in a sandbox of its own."""
    name = uuid.uuid4().hex
    sandbox = workspace.sandbox_path(name)
    container = platform.container(sandbox, None)
    try:
        workspace.make_sandbox(sandbox, owner="")
        container.hand_over(sandbox)
        variables = {"PATH": platform.job_path, "HOME": sandbox, "_CONDOR_SCRATCH_DIR": sandbox}
        launch = Launch(argv, variables, sandbox, Sink(f"{workspace.logs}/{name}"), None)
        async with asyncio.timeout(PROBE_SECONDS):
            return await run(container, launch)
    except TimeoutError:
        return Answer(Exit(), "")
    finally:
        workspace.remove(sandbox)
        container.close()


async def fetch_urls(
    urls: list[InputUrl], python: str, container: Container, sandbox: str, launch: Launch
) -> str | None:
    """Returns what went wrong, if anything. `launch` lends its environment and its log."""
    # A URL may hold a secret, and anyone can read a command line.
    listing = Path(sandbox, f".urls-{uuid.uuid4().hex}")
    listing.write_text(json.dumps([(each.path, each.url) for each in urls]))
    container.hand_over(str(listing))
    source = resources.files("agent").joinpath("fetch_urls.py").read_text()
    launch.argv, launch.stdin = [python, "-I", "-X", "utf8", "-c", source], str(listing)
    try:
        answer = await run(container, launch)
    finally:
        os.unlink(listing)
    if answer.exit.code == 0:
        return None
    return answer.output[-2000:] or "The download of the job's URL inputs was cut short."

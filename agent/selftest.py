"""Proves by doing it that this machine can move files, and start, suspend and kill a job."""

import asyncio
import hashlib
import os
import tempfile
import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from agent.platforms.base import Container, Exit, Launch, Platform, Sink
from agent.portal import Portal
from agent.threads import in_thread
from agent.workspace import Workspace
from roost import protocol
from roost.classad import Value
from roost.transfer import LocalFile, TransferError

PATIENCE_SECONDS = 20.0
STILL_SECONDS = 0.03  # the test job prints thousands of lines in this time
SETTLE_SECONDS = 2.0


class Proof(NamedTuple):
    name: str
    ok: bool | None  # None: it could not be tried here
    detail: str = ""


def why_unfit(proofs: Iterable[Proof]) -> str | None:
    """Why the machine may take no job."""
    failed = [each for each in proofs if each.name in ("start", "kill") and each.ok is False]
    return f"The self-test failed. {failed[0].detail}" if failed else None


def attributes(proofs: list[Proof]) -> dict[str, Value]:
    words = {True: "passed", False: "failed", None: "unavailable"}
    found: dict[str, Value] = {
        "SelfTest" + each.name.title().replace(" ", ""): words[each.ok] for each in proofs
    }
    faults = " ".join(each.detail for each in proofs if each.ok is False)
    return found | {"SelfTestPassed": not faults, "SelfTestProblems": faults[:2000]}


async def prove_locally(platform: Platform, workspace: Workspace) -> list[Proof]:
    obstacle = platform.obstacle()
    proofs = (
        [Proof("start", False, obstacle)] if obstacle else await _prove_control(platform, workspace)
    )
    untried = [
        name for name in ("start", "suspend", "kill") if name not in {p.name for p in proofs}
    ]
    proofs += [Proof(name, None, "Not tried, since no job starts.") for name in untried]
    return [*proofs, _prove_sensing(platform)]


async def _prove_control(platform: Platform, workspace: Workspace) -> list[Proof]:
    name = uuid.uuid4().hex
    sandbox, output = workspace.sandbox_path(name), Path(workspace.logs, name)
    container = None
    try:
        container = platform.container(sandbox, None)
        workspace.make_sandbox(sandbox, owner="")
        container.hand_over(sandbox)
        variables = {"PATH": platform.job_path, "HOME": sandbox, "_CONDOR_SCRATCH_DIR": sandbox}
        launch = Launch(platform.ticking_command, variables, sandbox, Sink(str(output)), None)
        return await _Trial(container, output).run(launch, workspace.path)
    except OSError as error:
        return [Proof("start", False, f"A test job could not be set up: {error}.")]
    finally:
        with suppress(OSError):
            output.unlink()
        workspace.remove(sandbox)
        if container:
            container.close()


class _Trial:
    """A job that prints without pause: it runs if, and only if, its output grows."""

    def __init__(self, container: Container, output: Path) -> None:
        self._container, self._output = container, output
        self._ended: asyncio.Future[Exit] = asyncio.get_running_loop().create_future()

    async def run(self, launch: Launch, workspace: Path) -> list[Proof]:
        self._container.start(launch, self._ended.set_result)
        try:
            if not await self._grows():
                exit = self._ended.result() if self._ended.done() else None
                return [Proof("start", False, _why_nothing_starts(exit, workspace))]
            proofs = [Proof("start", True), await self._suspend()]
        finally:
            killed = await self._kill()
        return [*proofs, killed]

    async def _suspend(self) -> Proof:
        try:
            self._container.suspend()
            halted = await self._comes_to_rest()
            self._container.resume()
        except OSError as error:
            return Proof("suspend", False, f"A test job could not be suspended: {error}.")
        if not halted:
            return Proof("suspend", False, "A test job ran on while it was suspended.")
        if not await self._grows():
            return Proof("suspend", False, "A test job did not go on after it was suspended.")
        return Proof("suspend", True)

    async def _kill(self) -> Proof:
        advice = "Check whether security software keeps the agent from ending processes."
        try:
            if not self._ended.done():
                self._container.kill()
        except OSError as error:
            return Proof("kill", False, f"A test job could not be killed: {error}. {advice}")
        await asyncio.wait([self._ended], timeout=PATIENCE_SECONDS)
        if self._ended.done():
            return Proof("kill", True)
        return Proof("kill", False, f"A test job outlived its kill. {advice}")

    def _size(self) -> int:
        try:
            return self._output.stat().st_size
        except FileNotFoundError:
            return 0

    async def _grows(self) -> bool:
        size = self._size()
        await _until(lambda: self._size() > size or self._ended.done())
        return self._size() > size and not self._ended.done()

    async def _comes_to_rest(self) -> bool:
        deadline = time.monotonic() + SETTLE_SECONDS
        while time.monotonic() < deadline:
            size = self._size()
            await asyncio.sleep(STILL_SECONDS)
            if self._size() == size:
                return True
        return False


async def _until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        await asyncio.sleep(0.005)


def _why_nothing_starts(exit: Exit | None, workspace: Path) -> str:
    if exit is None:
        return f"A test job printed nothing in {PATIENCE_SECONDS:g} s."
    if not (failure := exit.failure):
        how = f"signal {exit.signal}" if exit.signal else f"the exit code {exit.code}"
        return f"A test job ended at once, with {how}."
    advice = {
        "account": "Check JOB_UID_RANGE, or set SWITCH_ACCOUNTS = false.",
        "logs": "Check JOB_UID_RANGE and EXECUTE.",
        "container": "Set USE_CGROUPS = false if this host does not let the agent use them.",
        "directory": (
            f"Every folder above {workspace} must let other accounts through (chmod o+x), or "
            "EXECUTE must lie elsewhere."
        ),
    }
    why = failure.detail or f"{os.strerror(failure.errno)}. {advice.get(failure.step, '')}"
    return f"A test job failed at its {failure.step}: {why}".strip()


def _prove_sensing(platform: Platform) -> Proof:
    try:
        senses = platform.sense()
    except OSError as error:
        return Proof("idle sensing", False, f"The machine's use cannot be sensed: {error}.")
    if senses.keyboard_idle is None:
        return Proof("idle sensing", None, "No keyboard or desktop can be watched from here.")
    return Proof("idle sensing", True, f"The last input was {senses.keyboard_idle:,.0f} s ago.")


async def prove_transfer(portal: Portal, folder: Path) -> Proof:
    """A file goes to the portal and comes back, the way that a job's files do."""

    def there_and_back() -> None:
        data = protocol.SELF_TEST_BLOCK * protocol.SELF_TEST_BLOCKS
        sha256, blobs = hashlib.sha256(data).hexdigest(), portal.blobs
        with tempfile.TemporaryDirectory(dir=folder, prefix="self-test-") as scratch:
            sent = Path(scratch, "sent")
            sent.write_bytes(data)
            blobs.upload([LocalFile(sent, sha256, len(data))], skip_known=False)
            blobs.download([(sha256, len(data))], lambda _: Path(scratch, "back"))  # and verifies

    try:
        await in_thread(there_and_back)
    except (TransferError, OSError) as error:
        return Proof("transfer", False, f"A test file did not go to the portal and back: {error}")
    return Proof("transfer", True)

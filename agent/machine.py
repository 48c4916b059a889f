"""What this machine says about itself, and whether it wants a job."""

import os
import shutil
import socket
import sys

from agent import errands
from agent.errors import AgentError
from agent.platforms.base import Platform
from agent.runner import Room
from agent.sandbox import ad_text
from agent.settings import Settings
from agent.workspace import Workspace
from roost import __version__
from roost.classad import Ad, Value, literal
from roost.protocol import AdText, Advert, Claim, Slot

REMEMBERED_SLOT_ADS = 256
PRINT_PYTHON_VERSION = (
    "import sys; assert sys.version_info >= (3, 6); print(sys.version.split()[0])"
)


class Machine:
    def __init__(
        self, name: str, settings: Settings, platform: Platform, workspace: Workspace
    ) -> None:
        self.name, self.settings = name, settings
        self._platform, self._workspace = platform, workspace
        self._detected = platform.describe()
        self.python: str | None = None
        self.pauses: dict[str, str] = {}  # by cause: why it takes no jobs now
        self.revision = ""
        free_kb = max(workspace.free_bytes() // 1024 - settings.reserved_disk_mb * 1024, 0)
        self.slot = Slot(
            id=1,
            cpus=settings.cpus,
            memory_mb=settings.memory_mb,
            disk_kb=free_kb if settings.disk_kb is None else settings.disk_kb,
        )
        self._publish({})

    @property
    def fetches_urls(self) -> bool:
        return self.settings.allow_url_inputs and self.python is not None

    async def probe(self) -> None:
        """Find out, as a job would, that programs start and which interpreters there are."""
        answer = await self._try(self._platform.trivial_command)
        if answer.exit.code != 0:
            raise AgentError(self._why_nothing_starts(answer))
        found: dict[str, Value] = {}
        for python in self._pythons():
            answer = await self._try([python, "-I", "-S", "-c", PRINT_PYTHON_VERSION])
            if answer.exit.code == 0:
                self.python, found["PythonVersion"] = python, answer.output[-40:]
                break
        if self.settings.python and not self.python:
            raise AgentError(
                f"{self.settings.origin('PYTHON')}: a job's account cannot run "
                f"{self.settings.python} as Python 3.6 or later. Check its path and permissions."
            )
        if shell := shutil.which("pwsh", path=self._platform.job_path):
            answer = await self._try([shell, "-NoProfile", "-Command", "exit 0"])
            found["HasPowerShell"] = answer.exit.code == 0
        self._publish(found)

    async def _try(self, argv: list[str]) -> errands.Answer:
        return await errands.probe(argv, self._platform, self._workspace)

    def _pythons(self) -> list[str]:
        search_path = self._platform.job_path
        if chosen := self.settings.python:
            return [shutil.which(chosen, path=search_path) or chosen]
        return [
            path for path in (shutil.which("python3", path=search_path), sys.executable) if path
        ]

    def _why_nothing_starts(self, answer: errands.Answer) -> str:
        if not (failure := answer.exit.failure):
            return f"A test job did not run. {answer.output}".strip()
        advice = {
            "account": "Check JOB_UID_RANGE, or set SWITCH_ACCOUNTS = false.",
            "logs": "Check JOB_UID_RANGE and EXECUTE.",
            "container": "Set USE_CGROUPS = false if this host does not let the agent use them.",
            "directory": (
                f"Every folder above {self._workspace.path} must let other accounts through "
                "(chmod o+x), or EXECUTE must lie elsewhere."
            ),
        }
        cause = os.strerror(failure.errno)
        return f"A test job failed at its {failure.step}: {cause}. {advice.get(failure.step, '')}"

    def _publish(self, probed: dict[str, Value]) -> None:
        values: dict[str, Value] = {
            **self._detected,
            "TotalCpus": float(self.slot.cpus),
            "TotalMemory": self.slot.memory_mb,
            "TotalDisk": self.slot.disk_kb,
            "UtsnameNodename": socket.gethostname(),
            "FileSystemDomain": self.settings.file_system_domain,
            "HasFileTransfer": True,
            "HasUrlTransfer": self.fetches_urls,
            "HasPython": self.python is not None,
            "HasPowerShell": False,
            "JobContainment": self._platform.containment(),
            "JobAccounts": self._platform.switches_accounts,
            "RoostVersion": __version__,
            **probed,
        }
        texts = {name: literal(value) for name, value in values.items()}
        texts |= {"Start": self.settings.start, "Rank": self.settings.rank}
        # Names ignore case, so an owner's attribute replaces ours however it is spelt.
        self._texts = Ad.from_text(texts | self.settings.attributes).to_text()
        named = self._texts | {"Machine": literal(self.name)}
        self._ad, self._ad_text = Ad.from_text(named), ad_text(named)
        self._slot_texts: dict[tuple[object, ...], str] = {}
        self._takes_all = self._ad.find("start") is True

    def advert(self) -> Advert:
        return Advert(
            ad=self._texts,
            slots=[self.slot],
            runs_anyone=self._platform.switches_accounts or self.settings.trust_all_users,
            version=__version__,
            paused=" ".join(self.pauses.values())[:4000],
            revision=self.revision,
            settings=self.settings.in_force,
            config_problems=self.settings.problems,
        )

    def short_of_disk(self) -> bool:
        return self._workspace.free_bytes() < self.settings.reserved_disk_mb * 2**20

    def objection(self, claim: Claim, free: Room) -> str | None:
        if self.pauses:
            return " ".join(self.pauses.values())
        if self._takes_all:
            return None
        slot = self._slot_ad(f"slot{claim.slot}", claim.slot, free, self.slot)
        slot |= {"SlotType": '"Partitionable"', "PartitionableSlot": "true", "State": '"Unclaimed"'}
        my = Ad.from_text(slot, parent=self._ad)
        job = Ad.from_text(claim.job_ad, parent=_job_defaults(claim))
        start = my.lookup("Start")
        return None if start and start.holds(my, job) else "The machine's START refuses the job."

    def _slot_ad(self, name: str, number: int, free: Room | Claim, size: Slot | Claim) -> AdText:
        return {
            "Name": literal(f"{name}@{self.name}"),
            "SlotID": str(number),
            "Cpus": str(free.cpus),
            "Memory": str(free.memory_mb),
            "Disk": str(free.disk_kb),
            "TotalSlotCpus": str(size.cpus),
            "TotalSlotMemory": str(size.memory_mb),
            "TotalSlotDisk": str(size.disk_kb),
        }

    def slot_ad_text(self, claim: Claim) -> str:
        """The job's .machine.ad."""
        key = (claim.slot_name, claim.owner, claim.cpus, claim.memory_mb, claim.disk_kb)
        if key not in self._slot_texts:
            if len(self._slot_texts) >= REMEMBERED_SLOT_ADS:
                self._slot_texts.clear()
            self._slot_texts[key] = ad_text(self._claimed_slot_ad(claim))
        return self._ad_text + self._slot_texts[key]

    def _claimed_slot_ad(self, claim: Claim) -> AdText:
        owner = literal(claim.owner)
        return self._slot_ad(claim.slot_name, claim.slot, claim, claim) | {
            "SlotType": '"Dynamic"',
            "DynamicSlot": "true",
            "DSlotId": claim.slot_name.partition("_")[2] or "1",
            "State": '"Claimed"',
            "Activity": '"Busy"',
            "RemoteOwner": owner,
            "RemoteUser": owner,
        }


def _job_defaults(claim: Claim) -> Ad:
    sizes = {"RequestCpus": claim.cpus, "RequestMemory": claim.memory_mb}
    return Ad({"Owner": claim.owner, "RequestDisk": claim.disk_kb, **sizes})

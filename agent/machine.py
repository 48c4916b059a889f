"""What this machine says about itself, and whether it wants a job."""

import socket
import time
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import starmap

from msgspec.structs import replace

from agent import adverts, gpus, slot_ads
from agent.errors import AgentError
from agent.interpreters import find_interpreters
from agent.launches import Grant
from agent.limits import stock
from agent.platforms.base import Platform
from agent.sandbox import ad_text
from agent.sensing import Sensor
from agent.settings import Settings
from agent.workspace import Workspace
from roost import __version__
from roost.classad import Ad, Value, literal
from roost.config.resources import GPUS
from roost.protocol import AdText, Advert, Claim, Device, Upgradability

REMEMBERED_SLOT_ADS = 256
FRESH_SECONDS = 1.0  # what START reads is no older than this
_NO_GRANT = Grant()


class Machine:
    def __init__(
        self, name: str, settings: Settings, platform: Platform, workspace: Workspace
    ) -> None:
        self.name, self.settings = name, settings
        self._platform, self._workspace = platform, workspace
        self.python: str | None = None
        self.probed_with: str | None = None  # the PYTHON setting of the last probe
        self.pauses: dict[str, str] = {}  # by cause: why it takes no jobs now
        self.closed = ""  # why it takes none, where the portal has ordered that
        self.revision, self.config_refused = "", False
        self.problems: dict[str, list[str]] = {}  # by cause
        self.upgrades: Upgradability | None = None
        self.datasets: dict[str, str] = {}  # the readable ones
        self.enrolment: dict[str, Value] = {}  # what only the portal's record says
        # What probe scripts have printed, for one slot alone or with None for all.
        self.probe_values: Callable[[Ad | None], AdText] = lambda slot: {}
        self.sensor = Sensor(platform, int(str(platform.describe()["DetectedCpus"])))
        self._facts = platform.describe() | {"HasPowerShell": False}
        self._since = int(time.time())
        self.publish()

    @property
    def fetches_urls(self) -> bool:
        return self.settings.allow_url_inputs and self.python is not None

    async def probe(self) -> None:
        """Raises AgentError if PYTHON names one that a job cannot run."""
        if self._platform.obstacle():
            return
        chosen = self.probed_with = self.settings.python
        self.python, found = await find_interpreters(chosen, self._platform, self._workspace)
        self._facts.pop("PythonVersion", None)
        self.add_facts(found)
        if chosen and not self.python:
            raise AgentError(
                f"{self.settings.origin('PYTHON')}: a job's account cannot run "
                f"{chosen} as Python 3.6 or later. Check its path and permissions."
            )

    def add_facts(self, facts: dict[str, Value]) -> None:
        self._facts |= facts
        self.publish()

    def publish(self) -> None:
        """Builds the ads anew. Later parts win: facts, senses, settings, probes."""
        settings = self.settings
        facts = {name: literal(value) for name, value in self._values().items()}
        self._fixed = Ad.from_text(facts | gpus.shared_properties(self._devices(GPUS)))
        self._sensed = Ad(self.sensor.values, self._fixed)
        probed = self.probe_values(None)
        owners = settings.policy | settings.attributes | probed
        self._ad = Ad.from_text(owners, self._sensed)
        totals = Counter({GPUS: 0})
        for slot in settings.slots:
            totals.update(stock(slot))
        values: dict[str, Value] = {f"Total{name}": count for name, count in totals.items()}
        self._whole = Ad(values | self.enrolment | {"Machine": self.name}, self._ad)
        self._slots, self._slot_ads = {}, {}
        idle = {"State": '"Unclaimed"', "Activity": '"Idle"'}
        for slot in settings.slots:
            identity = slot_ads.identity(self.name, slot)
            own = idle | slot.ad
            own |= self.probe_values(Ad(identity, Ad.from_text(own, self._whole)))
            self._slots[slot.id] = replace(slot, ad=own)
            self._slot_ads[slot.id] = Ad(identity, Ad.from_text(own, self._whole))
        self._takes_all = {n for n, ad in self._slot_ads.items() if ad.find("start") is True}
        self._turning = [(ad, adverts.turning_points(ad, probed)) for ad in self._slot_ads.values()]
        self._senses_matter = any(points for _, points in self._turning)
        self._texts: dict[tuple[object, ...], str] = {}

    def _values(self) -> dict[str, Value]:
        settings = self.settings
        values: dict[str, Value] = {
            "TotalCpus": float(settings.cpus),
            "TotalMemory": settings.memory_mb,
            "TotalDisk": settings.disk_kb,
            "UtsnameNodename": socket.gethostname(),
            "FileSystemDomain": settings.file_system_domain,
            "HasFileTransfer": True,
            "HasUrlTransfer": self.fetches_urls,
            "HasPython": self.python is not None,
            "JobContainment": self._platform.containment(),
            "JobAccounts": self._platform.switches_accounts,
            "RoostVersion": __version__,
            "DaemonStartTime": self._since,
            "EnteredCurrentState": self._since,
            "EnteredCurrentActivity": self._since,
            **self._platform.attributes(),
            **self._facts,
        }
        for name in settings.datasets:
            values[f"HasDataset_{name}"] = name in self.datasets
        values |= {f"Dataset_{name}": path for name, path in self.datasets.items()}
        for name in settings.slots[0].devices:
            values[f"Detected{name}"] = ",".join(device.id for device in self._devices(name))
        return values

    def _devices(self, name: str) -> list[Device]:
        return [device for slot in self.settings.slots for device in slot.devices.get(name, ())]

    def sense(self) -> None:
        settings = self.settings
        self.sensor.look(3 * settings.polling_seconds)
        self._show_senses()
        self.sensor.judge_cpu(settings.cpu_busy, self._whole)
        self._show_senses()
        self._texts = {}

    def _show_senses(self) -> None:
        self._sensed = self._ad.parent = Ad(self.sensor.values, self._fixed)

    def answers(self) -> list[Value]:
        """While these stay the same, the portal's copy of START judges every job as ours does."""
        return [point.evaluate(ad) for ad, points in self._turning for point in points]

    def advert(self) -> Advert:
        settings, ad = self.settings, self._ad.to_text()
        read = {
            name for each in self._slot_ads.values() for name in each.closure(("start", "rank"))
        }
        # The portal tells jobs apart by every attribute that an advertised expression reads.
        private = {name for name in settings.policy if name.lower() not in read}
        problems = [problem for each in self.problems.values() for problem in each]
        limit = settings.start_limits[0] if settings.start_limits else (0, 0)
        return Advert(
            ad=_without(ad, private),
            slots=[replace(slot, ad=_without(slot.ad, private)) for slot in self._slots.values()],
            runs_anyone=self._platform.switches_accounts or settings.trust_all_users,
            version=__version__,
            paused=" ".join(self.pauses.values())[:4000],
            max_jobs=settings.max_jobs,
            start_count=limit[0],
            start_seconds=limit[1],
            revision=self.revision,
            settings=settings.in_force,
            config_problems=[each[:4000] for each in problems + settings.problems][:50],
            config_refused=self.config_refused,
            upgrades=self.upgrades,
        )

    def short_of_disk(self) -> bool:
        return self._workspace.free_bytes() < self.settings.reserved_disk_mb * 2**20

    def slot_ad(self, claim: Claim) -> Ad:
        """The claim's slot while it is empty."""
        return self._slot_ads.get(claim.slot, self._whole)

    def claimed_ad(self, claim: Claim) -> Ad:
        values = slot_ads.claimed(self.name, self._slots.get(claim.slot), claim)
        return Ad(values, self.slot_ad(claim))

    def objection(self, claim: Claim, holders: Iterable[Claim]) -> str | None:
        if self.pauses or self.closed:
            return " ".join(self.pauses.values()) or self.closed
        if claim.slot in self._takes_all:
            return None
        if claim.slot not in self._slots:
            return "The machine no longer has that slot."
        if self._senses_matter and self.sensor.age() > FRESH_SECONDS:
            self.sense()
        my = slot_ads.unclaimed(self.slot_ad(claim), self._slots[claim.slot], holders)
        start = my.lookup("Start")
        willing = start and start.holds(my, slot_ads.job(claim))
        return None if willing else "The machine's START refuses the job."

    def slot_ad_text(self, claim: Claim) -> str:
        """The job's .machine.ad."""
        if claim.resources:
            return ad_text(self.claimed_ad(claim).to_text())
        name = slot_ads.naming(self.name, claim)
        key = (claim.slot, *name, claim.owner, claim.cpus, claim.memory_mb, claim.disk_kb)
        if key not in self._texts:
            if len(self._texts) >= REMEMBERED_SLOT_ADS:
                self._texts.clear()
            self._texts[key] = ad_text(_without(self.claimed_ad(claim).to_text(), set(name)))
        return self._texts[key] + "".join(starmap(_line, name.items()))

    def grant(self, claim: Claim) -> Grant:
        if not (claim.devices or self.datasets):
            return _NO_GRANT
        variables = {}
        for name, path in self.datasets.items():
            variables[f"DATASET_{name}"] = variables[f"DATASET_{name.upper()}"] = path
        for name, ids in claim.devices.items():
            names = [f"_CONDOR_Assigned{name}", *self.settings.device_variables.get(name, ())]
            variables |= dict.fromkeys(names if ids else (), ",".join(ids))
        given = [each for each in self._devices(GPUS) if each.id in claim.devices.get(GPUS, ())]
        if given:
            variables |= gpus.gpu_variables(given)
        return Grant(variables, {}, list(self.datasets.values()), list(map(gpus.full_id, given)))


@lru_cache(maxsize=4096)
def _line(name: str, value: str | int) -> str:
    return ad_text({name: literal(value)})


def _without(ad: AdText, names: set[str]) -> AdText:
    return {name: text for name, text in ad.items() if name not in names}

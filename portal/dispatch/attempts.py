"""The attempts that hold a slot, and how they are made."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from django.utils import timezone

from portal.jobs import models, sql
from portal.jobs.models import job_id
from portal.matchmaking.machines import Hold
from portal.storage import folders
from portal.workflows.clashes import warn_of_rivals
from portal.workflows.folder import NodeView, seen_by
from roost import protocol
from roost.classad import Ad, literal
from roost.submit import staging
from roost.submit.job import Job

from .backlog import OpenBatch
from .log_rate import Allowance, for_a_job
from .policy import Options
from .roster import Agent
from .steps import OpenStep, Past

_COLUMNS = (
    *("id", "job_id", "number", "machine_id", "slot", "slot_name", "cpus", "memory_mb"),
    *("disk_kb", "resources", "devices", "ahead", "state", "claimed"),
    *("version", "restored", "filled"),
)


@dataclass(eq=False, slots=True)
class Live:
    id: str
    agent: Agent
    batch: OpenBatch
    hold: Hold
    number: int
    past: Past
    claimed_wall: float
    job: Job  # with its `$$(...)` filled in
    version: int
    filled: dict[str, str] | None = None  # each `$$(...)` -> its value
    inputs: Sequence[protocol.InputFile] = ()
    sent: int = 0  # with which Claims of this session; 0 if in an earlier one
    started: float | None = None
    stage: str = ""  # running or suspended, as the event feed last heard
    stretch_started: float | None = None  # since its start or its last checkpoint
    usage: protocol.Usage | None = None
    # It has ended in the database, and keeps its slot until the machine says that it is gone.
    stopping: bool = False
    log_ends: dict[str, int] = field(default_factory=dict)
    log_allowance: Allowance = field(default_factory=for_a_job)

    @property
    def proc(self) -> int:
        return self.hold.proc

    @property
    def step(self) -> OpenStep:
        return self.batch.step_of(self.proc).in_version(self.version)

    @property
    def options(self) -> Options:
        return self.step.options.of(self.proc, self.past.own)

    def has_run_since(self, moment: float) -> None:
        """Only its machine knows how long it ran while the portal was down."""
        if self.started is None or moment >= self.started:
            return
        if self.stretch_started == self.started and self.options.checkpoint_code is None:
            self.stretch_started = moment
        self.started, self.hold.since = moment, min(self.hold.since, moment)

    def ad(self, *layers: protocol.AdText) -> protocol.AdText:
        starts, since = str(self.number), str(int(self.claimed_wall))
        running = {
            "JobStatus": "2",
            "EnteredCurrentStatus": since,
            "JobStartDate": self.past.history.get("JobStartDate", since),
            "NumHolds": self.past.history.get("NumHolds", "0"),
            "JobCurrentStartDate": since,
            "JobCurrentStartExecutingDate": since,
            "ShadowBday": since,
            "RemoteHost": literal(f"{self.hold.name}@{self.agent.machine.name}"),
            **dict.fromkeys(("NumJobStarts", "NumShadowStarts", "JobRunCount"), starts),
        }
        return self.step.ad(self.job, self.past, running, *layers)


def new_id(wall: float) -> str:
    """Random, after a time that keeps the table's index in order."""
    return f"{max(0, int(wall * 1000)):012x}{os.urandom(10).hex()}"


def prepare(live: Live) -> protocol.Claim:
    """Raises StagingError."""
    hold, options, step = live.hold, live.options, live.step
    size, ad = hold.size, live.ad()
    if staging.uses_placeholders(live.job):
        live.filled = live.filled or {}
        live.job = staging.bind(live.job, Ad.from_text(ad), hold.slot.held_ad(hold), live.filled)
        ad = live.ad()
    view = folders.view(step.folder)
    if step.row.node is not None:
        view = seen_by(view, live.batch.id, step.row.node)
    live.job = staging.with_real_initialdir(live.job, view)
    files = staging.stage(live.job, view)
    if isinstance(view, NodeView):
        warn_of_rivals(live.batch.id, view)
    restored = _checkpoint(live)
    live.inputs = [*files.inputs, *restored] if restored else files.inputs
    # As the job's processes see it: with plain sizes, and with its earlier starts only.
    ad["NumJobStarts"] = str(live.number - 1)
    if not options.memory_is_limit:
        ad["RequestMemory"] = str(size.memory_mb)
    if not options.disk_is_limit:
        ad["RequestDisk"] = str(size.disk_kb)
    spelled = hold.slot.spellings
    return protocol.Claim(
        attempt=live.id,
        batch=live.batch.id,
        proc=live.proc,
        owner=live.batch.queued.owner.name,
        slot=hold.slot.id,
        slot_name=hold.name,
        cpus=size.cpus,
        memory_mb=size.memory_mb,
        disk_kb=size.disk_kb,
        resources={spelled.get(name, name): amount for name, amount in size.extras},
        devices={spelled.get(name, name): ids for name, ids in hold.devices.items()},
        job_ad=ad,
        arguments=list(live.job.arguments),
        environment=live.job.environment,
        executable=files.executable,
        executable_transferred=files.executable_transferred,
        stdin=files.stdin,
        merge_stderr=files.merge_stderr,
        inputs=files.inputs,
        directories=files.directories,
        urls=files.urls,
        restored=restored,
        outputs=files.outputs,
        new_folders=files.new_folders,
        enters=live.job.enters or "",
        in_place=files.in_place,
        image=files.image,
        checkpointing=_checkpointing(options, files),
        memory_is_limit=options.memory_is_limit,
        disk_is_limit=options.disk_is_limit,
        kill_signal=options.kill_signal,
        grace_seconds=options.grace_seconds,
        ahead=hold.ahead,
    )


def _checkpointing(options: Options, files: staging.Staging) -> protocol.Checkpointing | None:
    if options.checkpoint_code is None and not options.checkpoint_on_evict:
        return None
    return protocol.Checkpointing(
        exit_code=options.checkpoint_code,
        on_evict=options.checkpoint_on_evict,
        files=files.checkpoint_files,
    )


def _checkpoint(live: Live) -> list[protocol.InputFile]:
    if not live.past.checkpoint:
        return []
    saved = models.Output.objects.filter(
        attempt__job=job_id(live.batch.id, live.proc),
        attempt__number=live.past.checkpoint,
        kind=models.OutputKind.CHECKPOINT,
    )
    columns = saved.values_list("path", "sha256", "size", "executable")
    return [protocol.InputFile(*row) for row in columns]


def insert(lives: Sequence[Live]) -> None:
    now = sql.moment(timezone.now())
    rows = [
        (
            *(live.id, job_id(live.batch.id, hold.proc), live.number, hold.slot.machine.id),
            *(hold.slot.id, hold.name, *hold.size.basics),
            json.dumps(dict(hold.size.extras)) if hold.size.extras else None,
            json.dumps(hold.devices) if hold.devices else None,
            *(hold.ahead, "claimed", now, live.version, live.past.checkpoint),
            json.dumps(live.filled) if live.filled else None,
        )
        for live in lives
        for hold in (live.hold,)
    ]
    sql.insert("jobs_attempt", _COLUMNS, rows)

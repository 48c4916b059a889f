"""A step of an open batch, as the dispatcher reads its jobs."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeVar

from django.db.models import F

from portal.jobs import ads, definitions, models, moves, sql
from portal.matchmaking.caches import Inputs
from portal.matchmaking.projection import Projection
from portal.matchmaking.shapes import SHAPE_ATTRIBUTES, TERMS_ATTRIBUTES, Terms, terms_of
from portal.matchmaking.sizes import DEFAULT_REQUESTS, Request, request_attributes, request_of
from portal.storage import folders
from roost.classad import Ad
from roost.protocol import LARGE_INPUT_BYTES, AdText, InputFile, cache_key
from roost.submit import staging
from roost.submit.findings import DescriptionError
from roost.submit.job import Job
from roost.submit.step import Step as Definition

from . import policy

T = TypeVar("T")
_NOW = re.compile(r"\btime\s*\(\s*\)|\bCurrentTime\b", re.IGNORECASE)


class Past(NamedTuple):
    """What a job has of its own: edits, and what its attempts left."""

    edits: AdText = {}
    history: AdText = {}
    attempts: int = 0
    completions: int = 0
    checkpoint: int = 0
    version: int | None = None

    @property
    def own(self) -> AdText:
        return {name.lower(): text for name, text in (self.edits | self.history).items()}


NO_PAST = Past()


def pasts(batch: int, procs: Sequence[int]) -> dict[int, Past]:
    """Only of those jobs that have one."""
    keys = [
        key
        for condition, parameters in moves.selections(batch, procs)
        for (key,) in sql.run(
            f"SELECT id FROM jobs_job WHERE {condition}"
            " AND (attempts > 0 OR edits IS NOT NULL OR version IS NOT NULL)",
            parameters,
        )
    ]
    found = {}
    for chunk in sql.chunks(keys):
        ended = models.Attempt.objects.filter(job__in=chunk, ended__isnull=False)
        newest = ended.filter(number__gte=F("job__attempts") - 1).order_by("number")
        last = {
            each.job_id: each for each in newest.select_related("machine").defer("machine__advert")
        }
        jobs = list(models.Job.objects.filter(pk__in=chunk))
        careers = ads.careers(batch, jobs)
        for job in jobs:
            history = ads.history(job, last.get(job.pk)) | careers.get(job.proc, {})
            found[job.proc] = Past(
                job.edits or {}, history, job.attempts, job.completions, job.checkpoint, job.version
            )
    return found


class OpenStep:
    def __init__(
        self,
        row: models.Step,
        identity: AdText,
        machines_read: frozenset[str],
        version: int | None = None,
    ) -> None:
        self.row, self.identity, self.machines_read = row, identity, machines_read
        self.batch = row.batch_id
        if row.node is not None:  # its jobs enter the queue when their turn comes
            self.identity = identity | {"QDate": str(int(row.rest_changed.timestamp()))}
        self.rows_stop = row.rest.start  # the jobs below it are known to have rows
        self.version = row.version if version is None else version
        self._others: dict[int, OpenStep] = {}
        self._last_inputs: tuple[object, Inputs] = None, {}

    def in_version(self, version: int | None) -> "OpenStep":
        """The step as it is for a job that a fix has given files or a description of its own."""
        if version is None or version == self.version:
            return self
        if version not in self._others:
            self._others[version] = OpenStep(self.row, self.identity, self.machines_read, version)
        return self._others[version]

    @cached_property
    def folder(self) -> str:
        return definitions.folder_of(self.row, self.version)

    @cached_property
    def definition(self) -> Definition:
        return definitions.of(self.row, self.version)

    @cached_property
    def _varying(self) -> frozenset[str]:
        fixed = {name.lower() for name in (*self.row.edits, *self.identity, *ads.NEVER_RAN)}
        return self.definition.varying - fixed

    @cached_property
    def _base(self) -> Ad:
        try:
            first = self.definition.job(self.batch, self.row.first).ad
        except DescriptionError:  # it was checked as batch 1; each job is held at its claim
            first = self.definition.job(1, self.row.first).ad
        shared = {name: text for name, text in first.items() if name.lower() not in self._varying}
        status = ads.status(models.State.IDLE, self.row.rest_changed)
        texts = ads.overlaid(
            DEFAULT_REQUESTS, shared, self.row.edits, ads.NEVER_RAN, status, self.identity
        )
        return Ad.from_text({name: _anchored(name, text) for name, text in texts.items()})

    def _attribute(self, proc: int, name: str) -> str | None:
        try:
            text = self.definition.attribute(self.batch, proc, name)
        except DescriptionError:
            return None  # making its claim fails in the same way, and holds it with the message
        return text and _anchored(name, text)

    def _projection(self, roots: Iterable[str], compute: Callable[[Ad], T]) -> Projection[T]:
        return Projection(self._base, self._varying, self._attribute, roots, compute)

    @cached_property
    def terms(self) -> Projection[Terms]:
        read = self.machines_read
        roots = (*SHAPE_ATTRIBUTES, *TERMS_ATTRIBUTES, *read)
        return self._projection(roots, lambda ad: terms_of(ad, read))

    @cached_property
    def request(self) -> Projection[Request]:
        return self._projection(request_attributes(self._base), request_of)

    @cached_property
    def options(self) -> Projection[policy.Options]:
        return self._projection(policy.OPTION_ATTRIBUTES, policy.options_of)

    @cached_property
    def _has_large_files(self) -> bool:
        return folders.view(self.folder).largest_size >= LARGE_INPUT_BYTES

    def large_inputs(self, proc: int) -> Inputs:
        """As far as they are known before the job has a machine."""
        if not self._has_large_files:
            return {}
        try:
            job = self.definition.job(self.batch, proc)
            named = (job.executable, job.input, job.initialdir, job.transfer_input_files)
            if named != self._last_inputs[0]:
                view = folders.view(self.folder)
                staged = staging.stage(staging.with_real_initialdir(job, view), view)
                self._last_inputs = named, large_among(staged.inputs)
        except (DescriptionError, staging.StagingError):
            return {}
        return self._last_inputs[1]

    def periodic(self) -> Projection[policy.Decision | None]:
        """A new one for each round, since what it computes depends on the time."""
        return self._projection(policy.PERIODIC_ATTRIBUTES, policy.periodic)

    @cached_property
    def has_periodic_policy(self) -> bool:
        """In any version. Only a batch that its user has changed can have more than one."""
        if self.row.gated:
            return False
        is_mended = self.row.batch.revision and self.row.node is None
        versions = range(definitions.newest(self.row.batch) + 1) if is_mended else [self.version]
        return any(
            name in step._base or name in step._varying
            for step in map(self.in_version, versions)
            for name in policy.PERIODIC_TESTS
        )

    def ad(self, job: Job, past: Past, *layers: Mapping[str, str]) -> AdText:
        return ads.overlaid(
            DEFAULT_REQUESTS,
            job.ad,
            self.row.edits,
            past.edits,
            ads.NEVER_RAN,
            past.history,
            *layers,
            self.identity,
        )


def large_among(files: Iterable[InputFile]) -> Inputs:
    return {cache_key(f.sha256): f.size for f in files if f.size >= LARGE_INPUT_BYTES}


def _anchored(name: str, text: str) -> str:
    """`deferral_time = time() + 60` counts from the submit, or its time would never come."""
    return _NOW.sub("QDate", text) if name.lower() == "deferraltime" else text

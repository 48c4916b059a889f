"""Batches and their jobs. States change only through `moves`."""

from django.conf import settings
from django.db import models
from django.utils import timezone

from portal.pool.models import Machine
from portal.storage.models import Folder

PROC_BITS = 32
PROC_MASK = 2**PROC_BITS - 1


def job_id(batch: int, proc: int) -> int:
    """A job's primary key. It is known before the row exists, and a batch is one range of keys."""
    return batch << PROC_BITS | proc


class State(models.TextChoices):
    IDLE = "idle"
    RUNNING = "running"
    HELD = "held"
    COMPLETED = "completed"
    FAILED = "failed"
    REMOVED = "removed"


class Trial(models.TextChoices):
    RUNNING = "running"
    PASSED = "passed"
    FAILED = "failed"


class Batch(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="batches")
    name = models.TextField()
    # Its user chose the name. An owner's batches of one chosen name share their limits.
    named = models.BooleanField(default=False)
    source = models.TextField()  # a roost.submit Source, as JSON; may hold the user's environment
    findings = models.JSONField(default=list)  # warnings and notes given at submit
    idempotency_key = models.CharField(max_length=200, blank=True)
    created = models.DateTimeField(default=timezone.now)
    finished = models.DateTimeField(null=True)  # set while no job is idle, running or held
    # Rises with each change that the dispatcher did not make, so that it reads the batch again.
    revision = models.BigIntegerField(default=0)

    notification = models.CharField(max_length=10, blank=True)  # as the command, in lower case
    notify_user = models.TextField(blank=True)
    # Its jobs have moved since its owner was last told, and since its results were last mirrored.
    untold = models.BooleanField(default=False)
    unmirrored = models.BooleanField(default=False)
    # It may have jobs with `leave_in_queue`, which condor_q lists even after they have ended.
    lingers = models.BooleanField(db_default=False, default=False)
    workflow = models.BooleanField(db_default=False, default=False)  # see portal.workflows
    trial = models.CharField(max_length=10, choices=Trial, blank=True)
    trial_jobs = models.IntegerField(default=0)
    max_failures = models.IntegerField(default=0)
    failed_at_stop = models.IntegerField(default=0)  # when `max_failures` last stopped it

    total = models.IntegerField()
    idle = models.IntegerField(default=0)
    running = models.IntegerField(default=0)
    held = models.IntegerField(default=0)
    completed = models.IntegerField(default=0)
    failed = models.IntegerField(default=0)
    removed = models.IntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(fields=["id"], condition=models.Q(finished=None), name="open_batches"),
            models.Index(fields=["owner", "name"], name="batches_by_name"),
            models.Index(fields=["id"], condition=models.Q(untold=True), name="untold_batches"),
            models.Index(fields=["id"], condition=models.Q(unmirrored=True), name="to_mirror"),
            models.Index(fields=["id"], condition=models.Q(lingers=True), name="lingering"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "idempotency_key"],
                condition=~models.Q(idempotency_key=""),
                name="one_batch_for_a_key",
            ),
            models.CheckConstraint(
                condition=models.Q(
                    total=models.F("idle")
                    + models.F("running")
                    + models.F("held")
                    + models.F("completed")
                    + models.F("failed")
                    + models.F("removed")
                ),
                name="counters_add_up",
            ),
        ]

    def __str__(self) -> str:
        return f"batch {self.pk}"


class Step(models.Model):
    """A `queue` statement: the jobs `first` to `first + count - 1`.

    Only the first `rows` of them have a Job row. The rest never ran, and share one state.
    """

    batch = models.ForeignKey(Batch, models.CASCADE, related_name="steps")
    folder = models.ForeignKey(Folder, models.PROTECT, related_name="steps")
    first = models.IntegerField()
    count = models.IntegerField()
    definition = models.BinaryField()  # a roost.submit Step; read it through `definitions`
    edits = models.JSONField(default=dict)  # attribute -> expression text, over the definition
    version = models.IntegerField(db_default=0, default=0)  # of its jobs that name none
    # In a workflow: its node's number, whether its jobs must wait, and the values of late macros.
    node = models.IntegerField(null=True)
    gated = models.BooleanField(db_default=False, default=False)
    macros = models.JSONField(default=dict)
    rows = models.IntegerField(default=0)
    rest_state = models.CharField(max_length=10, choices=State, default=State.IDLE)
    rest_reason_code = models.CharField(max_length=40, blank=True)
    rest_reason = models.TextField(blank=True)
    rest_changed = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["batch", "first"], name="steps_in_order"),
            models.CheckConstraint(
                condition=models.Q(rows__lte=models.F("count")), name="rows_within_step"
            ),
        ]

    def __str__(self) -> str:
        return f"step of batch {self.batch_id} from job {self.first}"

    @property
    def stop(self) -> int:
        return self.first + self.count

    @property
    def rest(self) -> range:
        return range(self.first + self.rows, self.stop)


class Version(models.Model):
    """A batch's description and folder after a fix. Version 0, as submitted, has no row."""

    batch = models.ForeignKey(Batch, models.CASCADE, db_index=False, related_name="versions")
    number = models.IntegerField()
    folder = models.ForeignKey(Folder, models.PROTECT, related_name="versions")
    source = models.TextField()  # as the batch's

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch", "number"], name="one_version")]

    def __str__(self) -> str:
        return f"version {self.number} of batch {self.batch_id}"


class StepVersion(models.Model):
    """A step's definition in that version. It makes the same number of jobs."""

    version = models.ForeignKey(Version, models.CASCADE, related_name="steps")
    step = models.ForeignKey(Step, models.CASCADE, related_name="versions")
    definition = models.BinaryField()

    def __str__(self) -> str:
        return f"step {self.step_id} in {self.version}"


class Job(models.Model):
    """What has happened to a job. What it is comes from its step."""

    id = models.BigIntegerField(primary_key=True)
    state = models.CharField(max_length=10, choices=State)
    changed = models.DateTimeField()
    reason_code = models.CharField(max_length=40, blank=True)  # a roost.reasons.Reason
    reason = models.TextField(blank=True)
    cause = models.TextField(db_default="")  # while failed, or held for a fault: see `causes`
    reason_subcode = models.BigIntegerField(db_default=0)
    attempts = models.IntegerField(db_default=0)  # also the number of the newest attempt
    completions = models.IntegerField(db_default=0)  # exits since submit or rerun: uses up retries
    result = models.IntegerField(db_default=0)  # the attempt whose outputs count; 0 for none
    checkpoint = models.IntegerField(db_default=0)  # the attempt whose checkpoint is restored
    edits = models.JSONField(null=True)  # over its step's
    version = models.IntegerField(null=True)  # of its next attempt; null: its step's

    class Meta:
        indexes = [
            models.Index(fields=["state", "id"], name="jobs_by_state"),
            models.Index(
                models.F("id").bitrightshift(PROC_BITS),
                *("cause", "state", "id"),
                condition=models.Q(cause__gt=""),
                name="jobs_by_cause",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.batch_id}.{self.proc}"

    @property
    def batch_id(self) -> int:
        return self.id >> PROC_BITS

    @property
    def proc(self) -> int:
        return int(self.id & PROC_MASK)


class AttemptState(models.TextChoices):
    CLAIMED = "claimed"
    STAGING = "staging"
    RUNNING = "running"
    SUSPENDED = "suspended"
    RETURNING = "returning"
    ENDED = "ended"


LIVE = models.Q(ended=None)
LOST = "lost"  # the one outcome that no agent reports


def _by_blob(column: str, name: str) -> models.Index:
    """Tells the collector whether a blob is still needed."""
    return models.Index(fields=[column], condition=models.Q(**{f"{column}__gt": ""}), name=name)


class Attempt(models.Model):
    id = models.CharField(primary_key=True, max_length=32)  # sorts by the time of the claim
    job = models.ForeignKey(
        Job, models.CASCADE, db_constraint=False, db_index=False, related_name="tries"
    )
    number = models.IntegerField()  # from 1
    machine = models.ForeignKey(
        Machine, models.PROTECT, db_constraint=False, db_index=False, related_name="attempts"
    )
    slot = models.IntegerField()
    slot_name = models.CharField(max_length=30)  # "slot1_3"
    cpus = models.IntegerField()
    memory_mb = models.BigIntegerField()
    disk_kb = models.BigIntegerField()
    resources = models.JSONField(null=True)  # lower-cased name -> amount
    devices = models.JSONField(null=True)  # lower-cased name -> ids, as of GPUs
    ahead = models.BooleanField(db_default=False)  # claimed beyond the slot's size
    # With the job's number, these give its exact inputs and command line.
    version = models.IntegerField(db_default=0)
    restored = models.IntegerField(db_default=0)  # the attempt whose checkpoint it started from
    filled = models.JSONField(null=True)  # each `$$(...)` -> its value on the machine

    state = models.CharField(max_length=10, choices=AttemptState)
    claimed = models.DateTimeField()
    started = models.DateTimeField(null=True)
    ended = models.DateTimeField(null=True)

    outcome = models.CharField(max_length=20, db_default="")  # a protocol.Outcome, or LOST
    exit_code = models.BigIntegerField(null=True)
    signal = models.IntegerField(null=True)
    message = models.TextField(db_default="")
    notices = models.JSONField(null=True)
    run_seconds = models.FloatField(db_default=0)
    cpu_seconds = models.FloatField(db_default=0)
    peak_memory_kb = models.BigIntegerField(db_default=0)
    used_disk_kb = models.BigIntegerField(db_default=0)

    # Until `reported`, a stream is in LogChunks. An empty one has no blob.
    reported = models.BooleanField(db_default=False)
    stdout_sha256 = models.CharField(max_length=64, db_default="")
    stdout_size = models.BigIntegerField(db_default=0)
    stdout_destination = models.TextField(db_default="")  # empty: the description names no file
    stderr_sha256 = models.CharField(max_length=64, db_default="")
    stderr_size = models.BigIntegerField(db_default=0)
    stderr_destination = models.TextField(db_default="")  # also empty if it was merged into stdout

    class Meta:
        indexes = [
            models.Index(fields=["machine"], condition=LIVE, name="live_by_machine"),
            _by_blob("stdout_sha256", "stdout_by_blob"),
            _by_blob("stderr_sha256", "stderr_by_blob"),
        ]
        constraints = [
            models.UniqueConstraint(fields=["job", "number"], name="attempts_in_order"),
            models.UniqueConstraint(fields=["job"], condition=LIVE, name="one_live_attempt"),
        ]

    def __str__(self) -> str:
        return self.id


class OutputKind(models.TextChoices):
    FILE = "file"
    DIRECTORY = "directory"  # an empty one
    CHECKPOINT = "checkpoint"


class Output(models.Model):
    """Something that an attempt brought back. The batch's owner holds its blob."""

    attempt = models.ForeignKey(
        Attempt, models.CASCADE, db_constraint=False, related_name="outputs"
    )
    kind = models.CharField(max_length=10, choices=OutputKind)
    path = models.TextField()  # in the sandbox
    # Where HTCondor would put it, from the job folder. It may start with "../" or "/".
    destination = models.TextField()
    sha256 = models.CharField(max_length=64, blank=True)
    size = models.BigIntegerField(default=0)
    executable = models.BooleanField(default=False)

    class Meta:
        indexes = [_by_blob("sha256", "outputs_by_blob")]

    def __str__(self) -> str:
        return self.path


class LogChunk(models.Model):
    """Part of the bounded tail of a stream that has not come back whole."""

    attempt = models.ForeignKey(
        Attempt, models.CASCADE, db_constraint=False, db_index=False, related_name="log_chunks"
    )
    stream = models.CharField(max_length=6)
    offset = models.BigIntegerField()
    data = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["attempt", "stream", "offset"], name="one_log_chunk")
        ]

    def __str__(self) -> str:
        return f"{self.stream} from {self.offset}"


class Bar(models.Model):
    """The machine failed jobs of the batch that another then completed."""

    batch = models.ForeignKey(Batch, models.CASCADE, db_index=False, related_name="bars")
    machine = models.ForeignKey(Machine, models.CASCADE, related_name="bars")
    created = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["batch", "machine"], name="one_bar")]

    def __str__(self) -> str:
        return f"machine {self.machine_id} is barred from batch {self.batch_id}"


class FeedEntry(models.Model):
    """One thing that happened to a set of jobs. `journal` writes it, and `feed` reads it."""

    batch = models.ForeignKey(
        Batch, models.CASCADE, db_constraint=False, db_index=False, related_name="feed_entries"
    )
    at = models.DateTimeField()
    kind = models.CharField(max_length=10)  # a roost.feed_records.EventKind
    jobs = models.TextField()  # a list of journal.Span, as JSON
    reason_code = models.CharField(max_length=40, blank=True)
    reason_subcode = models.BigIntegerField(default=0)
    message = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["batch", "id"], name="feed_by_batch")]

    def __str__(self) -> str:
        return self.kind


class Event(models.Model):
    batch = models.ForeignKey(
        Batch, models.CASCADE, db_constraint=False, db_index=False, related_name="events"
    )
    proc = models.IntegerField(null=True)  # null: the whole batch
    at = models.DateTimeField(default=timezone.now)
    kind = models.CharField(max_length=20)  # a move's name, "submit", "edit", "bar", "trial_passed"
    actor = models.CharField(max_length=64, blank=True)  # a user's name; empty for the portal
    reason_code = models.CharField(max_length=40, blank=True)
    message = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["batch", "proc"], name="events_by_job")]

    def __str__(self) -> str:
        return self.kind

"""A workflow's nodes, how far each has come, and the files that they have written."""

from django.db import models

from portal.jobs.models import Batch


class Phase(models.TextChoices):
    WAITING = "waiting"  # for its parents, or for the subdag that holds it
    PRE = "pre"
    QUEUED = "queued"  # for room in its category
    READY = "ready"  # for room in its workflow
    JOB = "job"
    POST = "post"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


ENDED = (Phase.DONE, Phase.FAILED, Phase.CANCELLED)
SPOILED = (Phase.FAILED, Phase.CANCELLED)
STAGED = (Phase.PRE, Phase.JOB, Phase.POST)  # named as the stage whose jobs may run


class Status(models.IntegerChoices):
    """DAGMan's DAG_STATUS."""

    OK = 0
    NODE_FAILED = 2
    ABORTED = 3
    REMOVED = 4


class Workflow(models.Model):
    batch = models.OneToOneField(Batch, models.CASCADE, primary_key=True, related_name="progress")
    directory = models.TextField(blank=True)  # the job folder on the submitter's machine
    shape = models.BigIntegerField(default=0)  # random; a new one whenever nodes or edges change
    seen = models.BigIntegerField(default=0)  # its nodes have followed the feed up to this entry
    stalled = models.BooleanField(default=False)  # its gated jobs are held behind a held one

    def __str__(self) -> str:
        return f"workflow {self.batch_id}"


class Node(models.Model):
    """Node 0 is the workflow itself, as a subdag. `store` reads and writes these rows."""

    id = models.BigIntegerField(primary_key=True)  # of batch and number, as a job's
    batch = models.ForeignKey(
        Batch, models.CASCADE, db_constraint=False, db_index=False, related_name="nodes"
    )
    name = models.TextField()  # with its subdags' names before it; empty for a join
    spec = models.BinaryField()  # a roost.dag Node
    jobs = models.TextField()  # JSON: each stage's first proc, and the one after its last
    scope = models.IntegerField()  # the subdag that holds it
    category = models.TextField(blank=True)  # a hash of its name
    priority = models.BigIntegerField()
    rank = models.TextField()  # see roost.dag.ancestry

    phase = models.CharField(max_length=10, choices=Phase)
    waiting = models.IntegerField()  # parents that are not done
    retries = models.IntegerField()  # used so far
    pre_code = models.BigIntegerField(null=True)
    job_code = models.BigIntegerField(null=True)
    exit_code = models.BigIntegerField(null=True)
    # Of a subdag's own nodes, FINAL apart:
    unended = models.IntegerField()
    failed = models.IntegerField()
    cancelled = models.IntegerField()
    status = models.IntegerField(choices=Status)  # once it is aborted or removed

    class Meta:
        indexes = [
            models.Index(
                fields=["batch", "scope", "phase", "category", "-priority", "id"],
                name="nodes_in_category",
            ),
            models.Index(
                fields=["batch", "scope", "phase", "-priority", "id"], name="nodes_in_turn"
            ),
        ]

    def __str__(self) -> str:
        return self.name


class Written(models.Model):
    """A file or a directory that a node has put in the workflow's folder."""

    batch = models.ForeignKey(
        Batch, models.CASCADE, db_constraint=False, db_index=False, related_name="written"
    )
    key = (
        models.BigIntegerField()
    )  # a hash of batch and path, since a path may be too long to index
    path = models.TextField()
    node = models.BigIntegerField(db_index=True)  # its key
    rank = models.TextField()  # the node's, with the stage
    job = models.BigIntegerField(db_index=True)  # its key
    attempt = models.IntegerField()
    sandbox_path = models.TextField()
    sha256 = models.CharField(max_length=64, blank=True)  # empty for a directory
    size = models.BigIntegerField()
    executable = models.BooleanField()

    class Meta:
        indexes = [models.Index(fields=["key", "rank"], name="written_by_path")]

    def __str__(self) -> str:
        return self.path

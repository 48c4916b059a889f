"""Which files a batch's table reads, and a cache of what it has read.

The cache is by column, so that sorting or plotting 100,000 jobs loads 200 rows.
"""

from django.db import models

from portal.jobs.models import Batch

SLICE_JOBS = 500


class Sheet(models.Model):
    batch = models.OneToOneField(
        Batch, models.CASCADE, primary_key=True, db_constraint=False, related_name="sheet"
    )
    sources = models.JSONField(default=list)
    automatic = models.BooleanField(default=True)
    suggestions = models.JSONField(default=list)
    suggested_at = models.CharField(max_length=100, blank=True)  # the batch's state at that time
    behind = models.BooleanField(default=False)  # its owner has seen it incomplete

    class Meta:
        indexes = [
            models.Index(fields=["batch"], condition=models.Q(behind=True), name="sheets_behind")
        ]

    def __str__(self) -> str:
        return f"the table of batch {self.pk}"


class Slice(models.Model):
    """One part of the table (facts, parameters or a source) for SLICE_JOBS jobs in a row."""

    batch = models.ForeignKey(
        Batch, models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    part = models.TextField()
    number = models.IntegerField()
    stamp = models.CharField(max_length=200)  # it holds while its jobs have this stamp
    unread = models.IntegerField()
    tallies = models.TextField()  # JSON: each column's Tally, in order

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["batch", "part", "number"], name="one_slice")
        ]

    def __str__(self) -> str:
        return f"slice {self.number} of {self.part}"


class Strip(models.Model):
    """A slice's cells of one column, as MessagePack lists."""

    batch = models.ForeignKey(
        Batch, models.CASCADE, db_constraint=False, db_index=False, related_name="+"
    )
    part = models.TextField()
    name = models.TextField()
    number = models.IntegerField()
    numbers = models.BinaryField()
    texts = models.BinaryField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["batch", "part", "name", "number"], name="one_strip")
        ]

    def __str__(self) -> str:
        return self.name

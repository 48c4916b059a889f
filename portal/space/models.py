"""Times that are floats are steady time: see `portal.storage.clock`."""

from django.conf import settings
from django.db import models
from django.utils import timezone

from portal.jobs.models import Batch
from portal.pool.models import UserGroup


class Policy(models.Model):
    """One row, or none for the defaults: no quota, and nothing expires."""

    default_quota = models.BigIntegerField(null=True)  # bytes, for each user without their own
    retention_days = models.PositiveIntegerField(null=True)

    def __str__(self) -> str:
        return "the storage policy"


class Quota(models.Model):
    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="quota"
    )
    group = models.OneToOneField(UserGroup, models.CASCADE, null=True, related_name="quota")
    bytes = models.BigIntegerField(null=True)  # null: no limit, whatever the default

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(user=None, group__isnull=False)
                | models.Q(user__isnull=False, group=None),
                name="quota_has_one_subject",
            )
        ]

    def __str__(self) -> str:
        return f"quota of {self.user or self.group}"


class Term(models.Model):
    """How long a batch has been finished, and whether it is to be kept."""

    batch = models.OneToOneField(Batch, models.CASCADE, primary_key=True, related_name="term")
    kept = models.BooleanField(default=False)
    # The batch's `finished` that `since` belongs to: a rerun starts a new term.
    finished = models.DateTimeField(null=True)
    since = models.FloatField(default=0, db_index=True)
    warned = models.FloatField(null=True)
    bytes = models.BigIntegerField(default=0)  # its size then

    def __str__(self) -> str:
        return f"term of batch {self.batch_id}"


class Deletion(models.Model):
    """A batch that is gone. It stays, so that an old link can say what happened."""

    batch = models.BigIntegerField(primary_key=True)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    actor = models.CharField(max_length=64, blank=True)  # empty: it expired
    at = models.DateTimeField(default=timezone.now)
    folders = models.JSONField(default=list)
    purged = models.BooleanField(default=False)  # its jobs' rows have gone too

    class Meta:
        indexes = [
            models.Index(fields=["batch"], condition=models.Q(purged=False), name="to_purge")
        ]

    def __str__(self) -> str:
        return f"deletion of batch {self.batch}"


class Roll(models.Model):
    """The attempts that a machine had at one moment.

    Once they have all reported, nothing can still name what the machine uploaded before it.
    """

    holder = models.CharField(primary_key=True, max_length=40)
    taken = models.FloatField()
    attempts = models.JSONField()

    def __str__(self) -> str:
        return f"roll of {self.holder}"


class Bookmark(models.Model):
    """Where the collector's walk over a table goes on."""

    walk = models.CharField(primary_key=True, max_length=20)
    after = models.CharField(max_length=64)

    def __str__(self) -> str:
        return self.walk

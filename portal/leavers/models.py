from django.conf import settings
from django.db import models

from portal.jobs.models import Batch


class HandOver(models.Model):
    """What a closed account owns is on its way to the successor. The last chunk deletes it."""

    leaver = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="hand_over"
    )
    successor = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    ordered_by = models.CharField(max_length=100, blank=True)

    def __str__(self) -> str:
        return f"from {self.leaver} to {self.successor}"


class Inheritance(models.Model):
    """The batch has changed hands. Its jobs still run with its submitter's environment."""

    batch = models.OneToOneField(Batch, models.CASCADE, primary_key=True, related_name="+")
    submitter = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")

    def __str__(self) -> str:
        return f"batch {self.batch_id}, submitted by user {self.submitter_id}"


def is_inherited(batch: Batch) -> bool:
    """If so, its owner must not be shown its jobs' environment."""
    return Inheritance.objects.filter(batch=batch.pk).exclude(submitter=batch.owner_id).exists()

from django.db import models
from django.utils import timezone


class Entry(models.Model):
    """Something that was done. It holds names, not keys, so it outlives what it names."""

    at = models.DateTimeField(default=timezone.now, db_index=True)
    actor = models.CharField(max_length=100, blank=True)
    via = models.CharField(max_length=10)
    address = models.CharField(max_length=64, blank=True)
    action = models.CharField(max_length=60)  # "kind.verb"
    target = models.CharField(max_length=300, blank=True)
    details = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["action", "id"], name="entries_by_action")]

    def __str__(self) -> str:
        return f"{self.action} {self.target}"

from django.conf import settings
from django.db import models
from django.utils import timezone

from portal.jobs.models import Batch


class Notice(models.Model):
    """News of a batch, or of an owner's batches of one name."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="notices")
    batch = models.ForeignKey(Batch, models.CASCADE, related_name="notices")  # the newest
    kind = models.CharField(max_length=10)  # "started", "completed", "failed", "held", "expiring"
    batches = models.IntegerField()
    counts = models.JSONField()  # state -> jobs
    message = models.TextField()
    created = models.DateTimeField(default=timezone.now)
    seen = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["owner"], condition=models.Q(seen=False), name="unseen_notices")
        ]

    def __str__(self) -> str:
        return self.message


class WebhookHost(models.Model):
    """A scheme, host and port to which an admin lets the portal post."""

    origin = models.CharField(max_length=300, unique=True)

    def __str__(self) -> str:
        return self.origin


class Webhook(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="webhooks")
    url = models.TextField()
    secret = models.CharField(max_length=100)  # signing needs the secret itself, not a digest
    last_answer = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.url


class Delivery(models.Model):
    """A notice on its way to a webhook or a mail address. Success deletes it."""

    notice = models.ForeignKey(Notice, models.CASCADE, related_name="deliveries")
    webhook = models.ForeignKey(Webhook, models.CASCADE, null=True, related_name="+")
    address = models.EmailField(blank=True)
    tries = models.IntegerField(default=0)
    due = models.DateTimeField(null=True, default=timezone.now, db_index=True)  # null: given up
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.address or str(self.webhook)

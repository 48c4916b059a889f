from django.conf import settings
from django.db import models


class Sample(models.Model):
    """The pool at one minute."""

    minute = models.BigIntegerField(primary_key=True)  # since 1970
    cores = models.BigIntegerField()
    used_cores = models.BigIntegerField()
    idle_jobs = models.BigIntegerField()

    def __str__(self) -> str:
        return f"minute {self.minute}"


class Tally(models.Model):
    """A sum over one user's attempts in one hour, so that the overview reads no attempt."""

    hour = models.BigIntegerField()  # since 1970
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    what = models.CharField(max_length=20)  # see `tallies`
    amount = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["hour", "owner", "what"], name="one_tally")]

    def __str__(self) -> str:
        return self.what

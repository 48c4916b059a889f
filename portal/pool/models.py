from django.conf import settings
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone


class JoinToken(models.Model):
    """Lets machines enrol. Only a digest of the secret is kept."""

    digest = models.CharField(max_length=64, unique=True)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="join_tokens")
    note = models.CharField(max_length=100, blank=True)
    machine_group = models.CharField(max_length=64, blank=True)  # of the machines that use it
    created = models.DateTimeField(default=timezone.now)
    expires = models.DateTimeField()
    max_uses = models.PositiveIntegerField()
    uses = models.PositiveIntegerField(default=0)
    revoked = models.BooleanField(default=False)
    for_portals_own = models.BooleanField(default=False)  # made by `roost up` for its own agent
    needs_approval = models.BooleanField(default=False)  # of each machine, by an admin

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(uses__lte=models.F("max_uses")), name="token_within_uses"
            )
        ]

    def __str__(self) -> str:
        return f"join token {self.pk}"


class Standing(models.TextChoices):
    ACTIVE = "active"
    PAUSED = "paused"  # takes no jobs, and its running ones are suspended
    DRAINING = "draining"  # takes no jobs, and its running ones finish
    RETIRED = "retired"  # takes no jobs, and its running ones go elsewhere
    REVOKED = "revoked"  # its credential is refused, and its name is free again


class Machine(models.Model):
    """An enrolled agent. Its owner, group and standing come from here, never from its ad."""

    name = models.CharField(max_length=100)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="machines")
    group = models.CharField(max_length=64, blank=True)
    standing = models.CharField(max_length=10, choices=Standing, default=Standing.ACTIVE)
    credential_digest = models.CharField(max_length=64, unique=True)
    is_portals_own = models.BooleanField(default=False)
    # For `local` and `scheduler` jobs. While no machine has it, the portal's own runs them.
    runs_local_jobs = models.BooleanField(default=False)
    enrolled = models.DateTimeField(default=timezone.now)
    join_token = models.ForeignKey(JoinToken, models.SET_NULL, null=True, related_name="+")
    lineage = models.TextField(blank=True)  # the protocol.Lineage of its last Hello, as JSON
    told_pin = models.CharField(max_length=32, blank=True)  # of the last CA that it was told of
    lent = models.BooleanField(default=False)  # it runs with --exit-when-idle
    # When a lent machine left. It counts as revoked, except that it may come back.
    departed = models.DateTimeField(null=True)

    # The dispatcher alone writes these, so others save with `update_fields`.
    connected = models.BooleanField(default=False)
    last_seen = models.DateTimeField(null=True)
    quarantined = models.DateTimeField(null=True)  # an admin may also clear it
    advert = models.TextField(blank=True)  # a protocol.Advert, as JSON

    class Meta:
        constraints = [
            models.UniqueConstraint(
                Lower("name"), condition=~models.Q(standing="revoked"), name="machine_name_once"
            )
        ]

    def __str__(self) -> str:
        return self.name


class JoinRequest(models.Model):
    """A machine that waits for approval, or was denied it. It holds one use of its token."""

    token = models.ForeignKey(JoinToken, models.CASCADE, related_name="requests")
    name = models.CharField(max_length=100)
    credential_digest = models.CharField(max_length=64, unique=True)
    address = models.CharField(max_length=64, blank=True)
    lent = models.BooleanField(default=False)
    asked = models.DateTimeField(default=timezone.now)
    denied = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.name

    @property
    def code(self) -> str:
        """The agent prints it too, so that an admin can tell it from another of the same name."""
        return self.credential_digest[:6]


class RefusedJoin(models.Model):
    """One kind of refusal of one name from one address, however often it was repeated."""

    name = models.CharField(max_length=100)
    address = models.CharField(max_length=64, blank=True)
    code = models.CharField(max_length=32)
    message = models.TextField()
    count = models.PositiveBigIntegerField(default=1)
    last = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.name}: {self.code}"


class ConfigLayer(models.Model):
    """Configuration text for the whole pool, for a group of machines, or for one machine."""

    group = models.CharField(max_length=64, blank=True)
    machine = models.OneToOneField(Machine, models.CASCADE, null=True, related_name="layer")
    text = models.TextField(blank=True)
    changed = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["group"], condition=models.Q(machine=None), name="one_layer_for_a_group"
            ),
            models.CheckConstraint(
                condition=models.Q(machine=None) | models.Q(group=""), name="layer_has_one_scope"
            ),
        ]

    def __str__(self) -> str:
        if self.machine:
            return f"machine {self.machine.name}"
        return f"group {self.group}" if self.group else "pool"


class Share(models.Model):
    """A claim on the pool. Its usage decays, and is as it stood at `usage_at`."""

    weight = models.FloatField(default=1)
    max_cores = models.PositiveIntegerField(null=True, blank=True)
    usage = models.FloatField(default=0)  # core-seconds; the dispatcher alone writes it
    usage_at = models.DateTimeField(default=timezone.now)

    class Meta:
        abstract = True
        constraints = [
            models.CheckConstraint(condition=models.Q(weight__gt=0), name="%(class)s_has_weight")
        ]


class UserGroup(Share):
    name = models.CharField(max_length=64)
    members = models.ManyToManyField(settings.AUTH_USER_MODEL, related_name="user_groups")

    class Meta(Share.Meta):
        constraints = [
            *Share.Meta.constraints,
            models.UniqueConstraint(Lower("name"), name="group_name_once"),
        ]

    def __str__(self) -> str:
        return self.name


class UserShare(Share):
    """A user without one has the defaults."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, related_name="share")
    may_run_local_jobs = models.BooleanField(default=False)  # admins always may

    def __str__(self) -> str:
        return f"share of user {self.user_id}"


class Limit(models.Model):
    """A named resource of the whole pool, which jobs list in `concurrency_limits`."""

    name = models.CharField(max_length=100, unique=True)  # in lower case
    max_running = models.PositiveIntegerField(null=True, blank=True)
    max_starts_per_second = models.FloatField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name

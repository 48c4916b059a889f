from typing import ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.contrib.auth.hashers import make_password
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from roost.account_records import SCOPES

MAX_NAME_LENGTH = 64


def every_scope() -> list[str]:
    return list(SCOPES)


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(username__iexact=username)

    def create_superuser(self, username: str, password: str | None) -> "User":
        """For Django's `createsuperuser` command."""
        return self.create(username=username, password=make_password(password), is_admin=True)


class User(AbstractBaseUser):
    username = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    email = models.EmailField(blank=True)
    is_admin = models.BooleanField(default=False)
    is_active = models.BooleanField(default=True)
    from_directory = models.BooleanField(default=False, db_default=False)  # LDAP has its password
    created = models.DateTimeField(default=timezone.now)

    objects: ClassVar[UserManager] = UserManager()

    USERNAME_FIELD = "username"

    class Meta:
        constraints = [models.UniqueConstraint(Lower("username"), name="user_name_in_any_case")]

    def __str__(self) -> str:
        return self.username


class ApiToken(models.Model):
    """Stands for its user in the API. Only a digest of the secret is kept."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    scopes = models.JSONField(default=every_scope)
    digest = models.CharField(max_length=64, unique=True)
    created = models.DateTimeField(default=timezone.now)
    expires = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name


class SignInLink(models.Model):
    """Signs its user in once, or lets them choose a new password. Using it deletes it."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    expires = models.DateTimeField()
    resets = models.BooleanField(default=False, db_default=False)

    def __str__(self) -> str:
        return f"sign-in link {self.pk}"


class Invitation(models.Model):
    """Lets one person make an account. Using it deletes it."""

    digest = models.CharField(max_length=64, unique=True)
    email = models.EmailField(blank=True)
    username = models.CharField(max_length=MAX_NAME_LENGTH, blank=True)  # empty: they choose
    is_admin = models.BooleanField(default=False)
    groups = models.ManyToManyField("pool.UserGroup", related_name="+")
    invited_by = models.ForeignKey(User, models.CASCADE, related_name="invitations")
    expires = models.DateTimeField()

    def __str__(self) -> str:
        return self.email or self.username or f"invitation {self.pk}"


class ResetRequest(models.Model):
    """Somebody has asked for a reset link, and housekeeping has yet to look."""

    who = models.CharField(max_length=254)  # a name or a mail address, as typed
    via = models.CharField(max_length=10)
    address = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return f"reset request {self.pk}"


class Strike(models.Model):
    """One try that counts against a rate limit."""

    key = models.CharField(max_length=64, db_index=True)  # a digest
    at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.key

"""Times that are floats are steady time: see `clock`."""

import secrets

from django.conf import settings
from django.db import models
from django.utils import timezone


def new_id() -> str:
    return secrets.token_hex(16)


class Blob(models.Model):
    """File content, stored once. A row exists only after its bytes are durable."""

    sha256 = models.CharField(primary_key=True, max_length=64)
    size = models.BigIntegerField()
    data = models.BinaryField(null=True)  # null: the bytes are in the blob store

    def __str__(self) -> str:
        return self.sha256


class Holding(models.Model):
    """A holder ("user:3", "machine:5") has shown that it has a blob's bytes, or was given them."""

    holder = models.CharField(max_length=40)
    blob = models.ForeignKey(Blob, models.PROTECT, db_constraint=False, related_name="holdings")
    # When it was last uploaded or asked for. Null once a folder or a result has taken it up.
    wanted = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["holder", "blob"], name="one_holding")]

    def __str__(self) -> str:
        return f"{self.holder} holds {self.blob_id}"


class Upload(models.Model):
    """A large file under way. It holds `size` bytes until it ends or is swept."""

    id = models.CharField(primary_key=True, max_length=32, default=new_id)
    holder = models.CharField(max_length=40)
    key = models.CharField(max_length=64)  # the promised hash, or else a digest of the fingerprint
    verified = models.BooleanField()  # whether `key` is a promised hash
    name = models.TextField()
    size = models.BigIntegerField()
    received = models.BigIntegerField(default=0)  # this many bytes are durable
    touched = models.FloatField(default=0)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["holder", "key", "verified", "size"], name="one_upload"
            ),
            models.CheckConstraint(
                condition=models.Q(received__lte=models.F("size")), name="upload_within_size"
            ),
        ]

    def __str__(self) -> str:
        return self.name


class Piece(models.Model):
    """A chunk of an upload, as an object in S3. It outlives its upload until it is collected."""

    upload = models.ForeignKey(Upload, models.DO_NOTHING, db_constraint=False, related_name="+")
    name = models.CharField(max_length=100)
    offset = models.BigIntegerField(null=True)  # null: it does not count, or not yet
    size = models.BigIntegerField(default=0)
    since = models.FloatField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["upload", "offset"], name="one_piece")]

    def __str__(self) -> str:
        return self.name


class Transit(models.Model):
    """A file on its way into the store, or out of it."""

    token = models.CharField(max_length=32, db_index=True)
    sha256 = models.CharField(max_length=64, db_index=True)
    leaving = models.BooleanField()
    since = models.FloatField()

    def __str__(self) -> str:
        return self.sha256


class Damage(models.Model):
    """The blob is not what its hash says. Nobody is sent it, and whoever has it is asked for it."""

    blob = models.OneToOneField(
        Blob, models.CASCADE, primary_key=True, db_constraint=False, related_name="damage"
    )
    problem = models.CharField(max_length=20)
    found = models.DateTimeField(default=timezone.now)
    told = models.BooleanField(default=False)  # admins have been mailed

    def __str__(self) -> str:
        return f"{self.blob_id} is {self.problem}"


class Clock(models.Model):
    """One row."""

    seconds = models.FloatField(default=0)
    seen = models.DateTimeField(default=timezone.now)  # the wall clock at the last tick

    def __str__(self) -> str:
        return f"{self.seconds} s"


class Total(models.Model):
    """The size of a holder's holdings, as far as they are `Counted`."""

    holder = models.CharField(primary_key=True, max_length=40)
    bytes = models.BigIntegerField()

    def __str__(self) -> str:
        return self.holder


class Counted(models.Model):
    """One row."""

    through = models.BigIntegerField()  # a holding's id

    def __str__(self) -> str:
        return str(self.through)


class Fingerprint(models.Model):
    """What a file of some path, size and time held, for a browser that cannot hash it."""

    holder = models.CharField(max_length=40)
    key = models.CharField(max_length=64)
    blob = models.ForeignKey(Blob, models.CASCADE, db_constraint=False, related_name="+")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["holder", "key"], name="one_fingerprint")]

    def __str__(self) -> str:
        return self.key


class Folder(models.Model):
    """An uploaded tree. It never changes."""

    id = models.CharField(primary_key=True, max_length=32, default=new_id)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="folders")
    digest = models.CharField(max_length=64, default="")  # of its manifest
    files = models.IntegerField(default=0)
    bytes = models.BigIntegerField(default=0)
    complete = models.BooleanField(default=True)  # false while its entries are written or deleted
    # When it was last uploaded. Null once a batch or a template has taken it up.
    wanted = models.FloatField(null=True)

    class Meta:
        indexes = [models.Index(fields=["owner", "digest"], name="folder_by_content")]

    def __str__(self) -> str:
        return self.id


class FolderEntry(models.Model):
    """A file or, with no blob, an empty directory."""

    folder = models.ForeignKey(
        Folder, models.CASCADE, db_constraint=False, db_index=False, related_name="entries"
    )
    path = models.TextField()
    blob = models.ForeignKey(Blob, models.PROTECT, null=True, db_constraint=False, related_name="+")
    size = models.BigIntegerField(default=0)
    executable = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["folder", "path"], name="one_entry")]
        indexes = [models.Index(fields=["folder", "id"], name="entries_in_order")]

    def __str__(self) -> str:
        return self.path

from django.conf import settings
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from portal.pool.models import UserGroup
from portal.storage.models import Folder


class Template(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="templates")
    name = models.CharField(max_length=200)
    about = models.TextField(blank=True)
    source = models.TextField()  # a roost.submit Source, as JSON, with none of the environment
    # The batch's whole folder, for its owner's later changes; and the part that runs may take.
    origin = models.ForeignKey(Folder, models.PROTECT, related_name="+")
    folder = models.ForeignKey(Folder, models.PROTECT, related_name="templates")
    fields = models.JSONField(default=list)  # of TemplateField
    groups = models.ManyToManyField(UserGroup, related_name="templates")
    changed = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint("owner", Lower("name"), name="template_name_once")]

    def __str__(self) -> str:
        return self.name

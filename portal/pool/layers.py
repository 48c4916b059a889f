"""The configuration layers that the portal sends to machines."""

import hashlib
import re
from collections.abc import Mapping
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet
from django.utils import timezone

from portal.db import write
from portal.jobs import notify
from portal.pool import layer_lines, machine_actions, names
from portal.pool.actions import enrolled
from portal.pool.models import ConfigLayer, Machine, Standing
from portal.refusals import Refusal
from roost.config.checking import check_layer
from roost.pool_records import Layer
from roost.submit.findings import Finding

MAX_CHARACTERS = 100_000
MAX_LINES_AT_ONCE = 100


class Scope(NamedTuple):
    """Whom a layer is for. With neither field, the pool."""

    group: str = ""
    machine: Machine | None = None

    @property
    def name(self) -> str:
        return str(ConfigLayer(group=self.group, machine=self.machine))

    @property
    def beneath(self) -> list["Scope"]:
        """The layers that its machines read before it."""
        if self.machine and self.machine.group:
            return [Scope(), Scope(self.machine.group)]
        return [Scope()] if self.machine or self.group else []

    def machines(self) -> QuerySet[Machine]:
        if self.machine:
            return enrolled().filter(pk=self.machine.pk)
        return enrolled().filter(group=self.group) if self.group else enrolled()


def scope_of(group: str | None = None, machine: int | None = None) -> Scope:
    if machine is not None:
        return Scope(machine=machine_actions.find(machine))
    return Scope() if group is None else Scope(names.machine_group(group))


def read(scope: Scope) -> Layer:
    stored = ConfigLayer.objects.filter(**scope._asdict()).first()
    return _record(stored or ConfigLayer(**scope._asdict()))


def listed() -> list[Layer]:
    """Those that have text: the pool's, then groups', then machines'."""
    stored = ConfigLayer.objects.exclude(text="").exclude(machine__standing=Standing.REVOKED)
    found = map(_record, stored.select_related("machine"))
    return sorted(found, key=lambda each: (bool(each.machine), bool(each.group), each.name.lower()))


def _record(layer: ConfigLayer) -> Layer:
    return Layer(
        name=str(layer),
        group=layer.group,
        machine=layer.machine_id,
        text=layer.text,
        version=hashlib.sha256(layer.text.encode()).hexdigest()[:16],
        changed=layer.changed if layer.pk else None,
    )


def tidied(text: str) -> str:
    """A browser's or a Windows editor's text as any other."""
    if len(text) > MAX_CHARACTERS:
        message = f"A layer holds at most {MAX_CHARACTERS:,} characters. Shorten it."
        raise Refusal(message, code="too_large", status=413)
    text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
    return text.removesuffix("\n") + "\n" if text.strip() else ""


def check(scope: Scope, text: str) -> list[Finding]:
    if "\0" in text:  # a comment may hold any other byte, but the database refuses this one
        line = text.count("\n", 0, text.index("\0")) + 1
        message = "This line holds a NUL. Save the file as UTF-8."
        return [Finding("error", "encoding", line, message, scope.name)]
    found = check_layer(text, [read(each).text for each in scope.beneath])
    return [msgspec.structs.replace(each, file=scope.name) for each in found]


def save(scope: Scope, text: str, version: str) -> Layer:
    """`version` is that of the text from which the edit began."""
    text = tidied(text)
    findings = check(scope, text)
    if any(each.level == "error" for each in findings):
        errors = " ".join(str(each) for each in findings if each.level == "error")
        extra = {"findings": findings}
        raise Refusal(f"Nothing was saved. {errors}", code="bad_configuration", extra=extra)
    with write():
        layer = _locked(scope)
        if text != layer.text:
            if version != _record(layer).version:
                raise Refusal(
                    "Nothing was saved: somebody else changed this layer after you read it.",
                    code="edit_conflict",
                    status=409,
                )
            layer.text, layer.changed = text, timezone.now()
            layer.save()
            notify.pool_changed()
            notify.publish("machine", scope.machines().values_list("pk", flat=True))
    if scope.group and text and not scope.machines().exists():
        command = f"roost machine NAME --group {scope.group}"
        message = f'No machine is in this group yet. Add one with "{command}".'
        findings.append(Finding("warning", "empty-group", None, message, scope.name))
    return msgspec.structs.replace(_record(layer), findings=findings)


def set_lines(scope: Scope, settings: Mapping[str, str]) -> Layer:
    if len(settings) > MAX_LINES_AT_ONCE:
        raise Refusal(f"Set at most {MAX_LINES_AT_ONCE} names at once.", code="invalid")
    with write():
        before = _record(_locked(scope))
        text = before.text
        for name, value in settings.items():
            text = tidied(layer_lines.written(text, {name: value}))
        return save(scope, text, before.version)


def _locked(scope: Scope) -> ConfigLayer:
    return ConfigLayer.objects.select_for_update().get_or_create(**scope._asdict())[0]

"""The forms of a fix and of a resubmission."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec
from django import forms
from django.http import QueryDict

from portal.jobs.forms import EditForm
from portal.refusals import Refusal
from roost.submit import rewriting
from roost.submit.findings import Finding
from roost.submit.source import Source
from roost.submit.values import Items

MAX_SETTINGS = 30
CODE = {"class": "code", "spellcheck": "false", "autocomplete": "off"}
_REQUESTS = {"request_cpus": "Cores", "request_memory": "Memory", "request_disk": "Disk"}


def key_field() -> forms.CharField:
    """So that a form which is sent twice makes one batch."""
    return forms.CharField(widget=forms.HiddenInput, max_length=200, initial=secrets.token_hex)


def folder_field(label: str, help_text: str = "") -> forms.CharField:
    """Holds the id of what parts/attach.html has uploaded."""
    return forms.CharField(
        label=label, help_text=help_text, required=False, max_length=32, widget=forms.HiddenInput
    )


class CheckedForm(forms.Form):
    """Keeps what was typed when an action refuses it."""

    findings: list[Finding] = []

    @contextmanager
    def refusing(self) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            if refusal.code == "key_reused":
                self.data = self.data.copy()  # type: ignore[attr-defined]
                self.data["key"] = secrets.token_hex()
                refusal.message = "This form has already made a batch. Send it again for another."
            whole = [Finding("error", refusal.code, None, refusal.message)]
            self.findings = msgspec.convert(refusal.extra.get("findings", whole), list[Finding])


def _settings(source: Source, items: Items) -> dict[str, str]:
    """A queue variable hides the macro of its name, and has no one value until it is set."""
    columns = {rewriting.key_of(name := items.prefix + each): name for each in items.names}
    plain = rewriting.plain_settings(source)
    return {name: text for name, text in plain.items() if rewriting.key_of(name) not in columns} | {
        name: source.variables.get(key, "") for key, name in columns.items() if key not in _REQUESTS
    }


class ChangesForm(CheckedForm):
    """A box for each of the description's settings, files to replace, and the description."""

    upload = folder_field("Replace files", "Each takes the place of the file of its name.")
    text = forms.CharField(required=False, strip=False)

    def __init__(
        self, data: QueryDict | None, source: Source, items: Items, **initial: Any
    ) -> None:
        super().__init__(data, initial={"text": source.text, **initial})
        self.source = source
        settings = {} if source.is_workflow else _settings(source, items)
        self._present = dict(list(settings.items())[:MAX_SETTINGS])
        for name in self._present.keys() - _REQUESTS.keys():
            hint = {"placeholder": "as in each row"} if name.lower() in items.by_macro() else {}
            self.fields[f"set-{name}"] = self._box(name, name, **hint)
        for name, label in _REQUESTS.items():
            example = EditForm.base_fields[name].widget.attrs["placeholder"]
            self.fields[f"set-{name}"] = self._box(name, label, placeholder=example)

    def _box(self, name: str, label: str, **attributes: str) -> forms.CharField:
        return forms.CharField(
            label=label,
            required=False,
            max_length=10_000,
            initial=self._present.get(name, ""),
            widget=forms.TextInput(CODE | attributes),
        )

    def show_instead(self, settings: Mapping[str, str]) -> None:
        self.initial.update({f"set-{name}": text for name, text in settings.items()})

    def requests(self) -> list[forms.BoundField]:
        return [self[f"set-{name}"] for name in _REQUESTS]

    def macros(self) -> list[forms.BoundField]:
        return [self[f"set-{name}"] for name in self._present if name not in _REQUESTS]

    def changes(self) -> dict[str, Any]:
        """Only what differs from the description. A request that is left empty stays."""
        given = self.cleaned_data
        typed = {name[4:]: text for name, text in given.items() if name.startswith("set-")}
        is_edited = given["text"].rstrip().splitlines() != self.source.text.rstrip().splitlines()
        return {
            "settings": {
                name: text
                for name, text in typed.items()
                if f"set-{name}" in self.data
                and text != self._present.get(name, "")
                and (text or name not in _REQUESTS)
            },
            "files": given["upload"] or None,
            "text": given["text"].replace("\r\n", "\n") if is_edited and given["text"] else None,
        }


class FixForm(ChangesForm):
    rest = forms.BooleanField(required=False)

    def changes(self) -> dict[str, Any]:
        """A request that was shown in place of the description's counts whenever it is changed."""
        found = super().changes()
        for name in _REQUESTS:
            text = self.cleaned_data[f"set-{name}"]
            if text and text != self.initial.get(f"set-{name}", text):
                found["settings"][name] = text
        return found


class ResubmitForm(ChangesForm):
    name = forms.CharField(label="Batch name (optional)", required=False, max_length=200)
    key = key_field()

"""The form that a template is, and the one in which its owner marks its fields."""

from collections.abc import Iterable, Sequence
from typing import Any

from django import forms
from django.http import QueryDict
from msgspec.structs import replace

from portal.failures.forms import CODE, CheckedForm, folder_field, key_field
from roost.template_records import TemplateChange, TemplateField, TemplateRun

from . import filling

_KINDS = [("", "Fixed"), ("text", "Text"), ("number", "Number"), ("choice", "Choice")]
_FILE_KINDS = [("", "Fixed"), ("file", "Asked for")]


class FillForm(CheckedForm):
    name = forms.CharField(label="Batch name (optional)", required=False, max_length=200)
    key = key_field()

    def __init__(self, data: QueryDict | None, fields: Sequence[TemplateField]) -> None:
        super().__init__(data)
        self._asked = {f"field-{each.name}": each for each in fields}
        self.fields |= {name: _box(each) for name, each in self._asked.items()}

    def boxes(self) -> list[tuple[TemplateField, forms.BoundField]]:
        return [(each, self[name]) for name, each in self._asked.items()]

    def clean(self) -> dict[str, Any]:
        for name, each in self._asked.items():
            typed = self.cleaned_data.get(name)
            if each.kind == "file" and not (typed or each.optional):
                self.add_error(name, "Choose the files." if each.many else "Choose a file.")
            elif each.kind != "file" and typed is not None:
                try:
                    filling.checked(each, typed)
                except filling.BadValue as error:
                    self.add_error(name, error.problem)
        return self.cleaned_data

    def run(self) -> TemplateRun:
        asked = TemplateRun(name=self.cleaned_data["name"])
        for name, each in self._asked.items():
            (asked.files if each.kind == "file" else asked.values)[each.name] = self.cleaned_data[
                name
            ]
        return asked


def _box(field: TemplateField) -> forms.CharField:
    label = field.label + " (optional)" * field.optional
    if field.kind == "file":
        return folder_field(label, field.help)
    widget: forms.Widget = forms.TextInput({"autocomplete": "off"})
    if field.kind == "choice":
        widget = forms.Select(choices=[(each, each) for each in field.choices])
    elif field.kind == "number":
        # Not type="number", which reads "1,5" by the browser's language, or drops it.
        widget.attrs["inputmode"] = "decimal" if (field.minimum or -1) >= 0 else "text"
    return forms.CharField(
        label=label, help_text=field.help, initial=field.default, required=False, widget=widget
    )


def _small(label: str, length: int, **attributes: str) -> forms.CharField:
    widget = forms.TextInput({"autocomplete": "off", **attributes})
    return forms.CharField(label=label, required=False, max_length=length, widget=widget)


class MarkForm(forms.Form):
    """One macro or file, and whether it is a field."""

    kind = forms.ChoiceField(required=False)
    label = _small("Label", 200)
    help = _small("Hint (optional)", 1024)
    default = _small("Default", 1024, **CODE)
    choices = _small("Choices, with commas", 10_000, **CODE)
    minimum = forms.FloatField(label="At least", required=False)
    maximum = forms.FloatField(label="At most", required=False)
    optional = forms.BooleanField(label="May be left empty", required=False)

    def __init__(self, data: QueryDict | None, offered: TemplateField, is_marked: bool) -> None:
        prefix = f"{'file' if offered.kind == 'file' else 'macro'}-{offered.name}"
        initial = {name: getattr(offered, name) for name in self.base_fields}
        initial |= {"choices": ", ".join(offered.choices), "kind": offered.kind * is_marked}
        initial["label"] = offered.label or offered.name.replace("_", " ").capitalize()
        is_shown = data is not None and f"{prefix}-kind" in data
        super().__init__(data if is_shown else None, prefix=prefix, initial=initial)
        self.offered = offered
        self.fields["kind"] = forms.ChoiceField(
            label=offered.name,
            required=False,
            choices=_FILE_KINDS if offered.kind == "file" else _KINDS,
        )
        if offered.kind == "file":
            self.fields["label"].initial = self.initial["label"] = offered.label or offered.name
            self.fields["optional"].label = "If left empty, use this one"

    def marked(self) -> TemplateField | None:
        if not self.is_bound or not self.cleaned_data["kind"]:
            return None
        given = dict(self.cleaned_data)
        if "choices" in self.changed_data:  # or a choice that holds a comma would be split
            given["choices"] = [each.strip() for each in given["choices"].split(",")]
        else:
            given["choices"] = self.offered.choices
        return replace(self.offered, **given)


class EditForm(CheckedForm):
    name = forms.CharField(label="Name", max_length=200)
    about = forms.CharField(
        label="What it does (optional)",
        required=False,
        max_length=2000,
        widget=forms.Textarea({"rows": 3}),
    )
    text = forms.CharField(strip=False)
    groups = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)

    def __init__(
        self,
        data: QueryDict | None,
        initial: dict[str, Any],
        groups: Iterable[str],
        marked: Sequence[TemplateField],
        offered: Sequence[TemplateField],
    ) -> None:
        super().__init__(data, initial=initial)
        self.fields["groups"].choices = [(name, name) for name in groups]  # type: ignore[attr-defined]
        names = {each.name.lower() for each in marked}
        self.marks = [MarkForm(data, each, is_marked=True) for each in marked]
        self.marks += [
            MarkForm(data, each, is_marked=False)
            for each in offered
            if each.name.lower() not in names
        ]

    def is_valid(self) -> bool:
        return super().is_valid() and all(each.is_valid() for each in self.marks if each.is_bound)

    def change(self, batch: int | None) -> TemplateChange:
        given = self.cleaned_data
        return TemplateChange(
            batch=batch,
            name=given["name"],
            about=given["about"],
            text=given["text"].replace("\r\n", "\n"),
            fields=[field for each in self.marks if (field := each.marked())],
            groups=given["groups"],
        )

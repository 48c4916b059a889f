"""A layer's text, with plain fields for its common lines."""

from collections.abc import Iterable
from typing import Any

from django import forms

from portal.pool import layer_lines, layers
from roost.pool_records import Layer

PRESETS = {
    "dedicated": "Dedicated",
    "desktop": "Desktop",
    "nights_and_weekends": "Nights and weekends",
    "load_ceiling": "Load ceiling",
}


def _line(label: str, otherwise: str) -> forms.CharField:
    """Free text, since a value may be a sum or a macro. The layer's check judges it."""
    return forms.CharField(
        label=label,
        required=False,
        show_hidden_initial=True,
        widget=forms.TextInput({"placeholder": otherwise, "spellcheck": "false"}),
    )


class LayerForm(forms.Form):
    """A field is written into the text only if it was changed, so typing in the text wins."""

    POLICY = forms.CharField(
        label="When jobs may run", required=False, show_hidden_initial=True, widget=forms.Select
    )
    MAX_JOBS = _line("Most jobs at once", "No limit")
    MAX_STARTS_PER_SECOND = _line("Most starts a second", "No limit")
    RESERVED_CPUS = _line("Cores left to the owner", "0")
    RESERVED_MEMORY = _line("Memory left to the owner", "0, or e.g. 4GB")
    MAX_LOAD = _line("No start above a load of", "No ceiling")

    @classmethod
    def showing(cls, text: str, beneath: Iterable[Layer]) -> "LayerForm":
        form = cls(initial=field_values(text))
        unset = "Not set here"
        for layer in beneath:
            for name, value in field_values(layer.text).items():
                inherited = f"{PRESETS.get(value, value)} ({layer.name})"
                if value and name == "POLICY":
                    unset = inherited
                elif value:
                    form.fields[name].widget.attrs["placeholder"] = inherited
        typed = form.initial["POLICY"]
        select: Any = form.fields["POLICY"].widget
        select.choices = ({typed: typed, "": unset} | PRESETS).items()
        return form

    def edited_text(self) -> str:
        # A backslash at the end would swallow the next line.
        changed = {name: self.data.get(name, "").rstrip("\\ ") for name in self.changed_data}
        return layer_lines.written(layers.tidied(self.data.get("text", "")), changed)


def field_values(text: str) -> dict[str, str]:
    found = layer_lines.values(text)
    values = {name: found.get(name, "") for name in LayerForm.base_fields}
    if values["POLICY"].lower() in PRESETS:
        values["POLICY"] = values["POLICY"].lower()
    return values

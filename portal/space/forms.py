from typing import Any

from django import forms

from roost.storage_records import MAX_DAYS, parse_size


class SizeField(forms.CharField):
    def clean(self, value: Any) -> int | None:
        text = super().clean(value)
        try:
            return parse_size(text) if text else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None

    def prepare_value(self, value: Any) -> Any:
        """Exactly, so that saving the form again changes nothing."""
        if not isinstance(value, int):
            return value
        for power, unit in (4, "TB"), (3, "GB"), (2, "MB"), (1, "KB"):
            number = f"{value / 1024**power:.3f}".rstrip("0").rstrip(".")
            if value >= 1024**power and parse_size(text := f"{number} {unit}") == value:
                return text
        return f"{value} B"


class PolicyForm(forms.Form):
    default_quota = SizeField(
        label="Quota of each user", required=False, help_text="As 500 GB. Empty: no limit."
    )
    retention_days = forms.IntegerField(
        label="Delete finished batches after (days)",
        required=False,
        min_value=1,
        max_value=MAX_DAYS,
        help_text="Empty: never. Owners are warned first, and can keep a batch.",
    )


class QuotaForm(forms.Form):
    kind = forms.ChoiceField(label="For a", choices=[("user", "User"), ("group", "Group")])
    name = forms.CharField(label="Name", max_length=150)
    quota = SizeField(label="Quota", required=False, help_text="As 2 TB. Empty: no limit.")

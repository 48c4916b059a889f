"""The forms of the Sharing page."""

from typing import Any

from django import forms
from django.db.models.functions import Lower

from portal.accounts.models import User
from portal.pool import names
from portal.pool.share_actions import RANGES


def _within(name: str) -> dict[str, Any]:
    return dict(zip(("min_value", "max_value"), RANGES[name], strict=True))


def _unless_empty(meaning: str) -> forms.NumberInput:
    return forms.NumberInput({"placeholder": meaning})


def _name(example: str, hint: str) -> forms.CharField:
    widget = forms.TextInput({"placeholder": f"e.g. {example}", "autofocus": True})
    return forms.CharField(max_length=names.MAX_LENGTH, widget=widget, help_text=hint)


class ShareForm(forms.Form):
    weight = forms.FloatField(
        help_text="In a busy pool, a weight of 2 gets twice the cores that a weight of 1 gets.",
        **_within("weight"),
    )
    max_cores = forms.IntegerField(
        label="Most cores at once",
        required=False,
        widget=_unless_empty("No cap"),
        help_text="It holds even in an empty pool. Running jobs are not stopped.",
        **_within("max_cores"),
    )


class UserShareForm(ShareForm):
    may_run_local_jobs = forms.BooleanField(
        label="May run local and scheduler jobs", required=False
    )


class GroupForm(ShareForm):
    name = _name("physics", "Jobs have it in OwnerGroups, and may name it as accounting_group.")
    members = forms.ModelMultipleChoiceField(
        User.objects.order_by(Lower("username")),
        to_field_name="username",
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    field_order = ["name"]


class LimitForm(forms.Form):
    name = _name("database", "A description asks for it with concurrency_limits = NAME.")
    max_running = forms.IntegerField(
        label="Most in use at once",
        required=False,
        widget=_unless_empty("No limit"),
        help_text="A job takes one, or two if it asks for NAME:2.",
        **_within("max_running"),
    )
    max_starts_per_second = forms.FloatField(
        label="Most starts a second",
        required=False,
        widget=_unless_empty("No limit"),
        help_text="0.1 is one start in ten seconds.",
        **_within("max_starts_per_second"),
    )

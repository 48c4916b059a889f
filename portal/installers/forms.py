from datetime import timedelta

from django import forms
from django.utils import timezone

from portal.accounts.models import User
from portal.pool.actions import DEFAULT_DAYS, DEFAULT_USES, MAX_USES, create_join_token
from portal.pool.models import JoinToken


class JoinTokenForm(forms.Form):
    note = forms.CharField(
        label="Note (optional)",
        max_length=100,
        required=False,
        widget=forms.TextInput({"placeholder": "e.g. Lab 2 desktops"}),
    )
    max_uses = forms.IntegerField(
        label="Machines it admits", min_value=1, max_value=MAX_USES, initial=DEFAULT_USES
    )
    days = forms.IntegerField(
        label="Days it lasts", min_value=1, max_value=3650, initial=DEFAULT_DAYS
    )
    owner = forms.ModelChoiceField(
        User.objects.filter(is_active=True).order_by("username"),
        label="The machines’ owner",
        empty_label=None,
        help_text="An agent that cannot switch accounts runs only its owner’s jobs.",
    )
    needs_approval = forms.BooleanField(label="An admin approves each machine", required=False)

    def save(self, default_note: str) -> tuple[JoinToken, str]:
        given = self.cleaned_data
        return create_join_token(
            given["owner"],
            expires=timezone.now() + timedelta(days=given["days"]),
            max_uses=given["max_uses"],
            note=given["note"] or default_note,
            needs_approval=given["needs_approval"],
        )

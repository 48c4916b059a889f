"""The forms of the account pages. The rules behind them are in `actions`."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.contrib.auth.forms import AuthenticationForm
from django.utils import timezone

from portal.accounts.models import MAX_NAME_LENGTH, User


def _password(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, widget=widget, help_text=help_text)


class SignInForm(AuthenticationForm):
    error_messages = {
        **AuthenticationForm.error_messages,
        "invalid_login": "The name or the password is wrong.",
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["username"].label = "Name"


class PasswordForm(forms.Form):
    current = _password("Current password", "current-password")
    new = _password("New password", "new-password", "At least 8 characters.")
    again = _password("New password again", "new-password")

    def __init__(self, user: User, data: Any = None) -> None:
        super().__init__(data)
        self.user = user
        if not user.has_usable_password():
            del self.fields["current"]

    def clean_current(self) -> None:
        if not self.user.check_password(self.cleaned_data["current"]):
            raise forms.ValidationError("The current password is wrong.")

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.cleaned_data.get("new"):
            raise forms.ValidationError("The two passwords differ. Type them again.")


class TokenForm(forms.Form):
    name = forms.CharField(
        label="What it is for", max_length=100, widget=forms.TextInput({"placeholder": "My laptop"})
    )
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[("", "Never"), (30, "In 30 days"), (90, "In 90 days"), (365, "In a year")],
        coerce=int,
        required=False,
    )

    @property
    def expires(self) -> datetime | None:
        days = self.cleaned_data["days"]
        return timezone.now() + timedelta(days=days) if days else None


class UserForm(forms.Form):
    username = forms.CharField(label="Name", max_length=MAX_NAME_LENGTH)
    email = forms.EmailField(label="Email (optional)", required=False, max_length=254)
    is_admin = forms.BooleanField(label="Admin", required=False)

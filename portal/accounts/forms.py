"""The forms of the account pages. The rules behind them are in `actions`."""

from datetime import datetime, timedelta
from typing import Any

from django import forms
from django.db.models.functions import Lower
from django.http import HttpRequest
from django.utils import timezone

from portal.accounts import passwords
from portal.accounts.models import MAX_NAME_LENGTH, Invitation, User
from portal.pages.forms import refusals_on
from portal.pool.models import UserGroup
from portal.refusals import Refusal
from roost.account_records import SCOPES, NewInvitation


def _password(label: str, autocomplete: str, help_text: str = "") -> forms.CharField:
    widget = forms.PasswordInput({"autocomplete": autocomplete})
    return forms.CharField(label=label, strip=False, widget=widget, help_text=help_text)


def _name(label: str, longest: int = MAX_NAME_LENGTH) -> forms.CharField:
    attributes = {"autofocus": True, "autocapitalize": "none", "autocomplete": "username"}
    return forms.CharField(label=label, max_length=longest, widget=forms.TextInput(attributes))


def _groups() -> "forms.ModelMultipleChoiceField[UserGroup]":
    groups = UserGroup.objects.order_by(Lower("name"))
    return forms.ModelMultipleChoiceField(
        groups, required=False, to_field_name="name", widget=forms.CheckboxSelectMultiple
    )


class SignInForm(forms.Form):
    username = _name("Name")
    password = _password("Password", "current-password")

    def __init__(self, request: HttpRequest, **options: Any) -> None:
        super().__init__(**options)

    def clean(self) -> None:
        if not self.errors:
            with refusals_on(self):
                given = self.cleaned_data
                self.user = passwords.user_with(given["username"], given["password"])


class ForgottenForm(forms.Form):
    who = _name("Name or mail address", 254)


class NewPasswordForm(forms.Form):
    new = _password("New password", "new-password", "At least 8 characters.")
    again = _password("New password again", "new-password")

    def clean_again(self) -> None:
        if self.cleaned_data["again"] != self.cleaned_data.get("new"):
            raise forms.ValidationError("The two passwords differ. Type them again.")


class PasswordForm(NewPasswordForm):
    current = _password("Current password", "current-password")
    field_order = ["current"]

    def __init__(self, user: User, data: Any = None) -> None:
        super().__init__(data)
        self.user = user
        if not user.has_usable_password():
            del self.fields["current"]

    def clean_current(self) -> None:
        try:
            passwords.require_current(self.user, self.cleaned_data["current"])
        except Refusal as refusal:
            raise forms.ValidationError(refusal.message) from None


class AcceptanceForm(NewPasswordForm):
    username = _name("Name")
    field_order = ["username"]

    def __init__(self, invitation: Invitation, data: Any = None) -> None:
        suggested = invitation.username or invitation.email.partition("@")[0]
        super().__init__(data, initial={"username": suggested})
        self.fields["username"].disabled = bool(invitation.username)
        self.fields["new"].label, self.fields["again"].label = "Password", "Password again"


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
    may = forms.ChoiceField(label="It may", required=False)

    def __init__(self, user: User, data: Any = None) -> None:
        super().__init__(data)
        choices = [("", "Do all that I may"), ("read write", "Run jobs"), ("read", "Only read")]
        if user.is_admin:
            choices.append(("read admin", "Only read, as an admin"))
        self.fields["may"].choices = choices  # type: ignore[attr-defined]

    @property
    def scopes(self) -> list[str]:
        return self.cleaned_data["may"].split() or list(SCOPES)

    @property
    def expires(self) -> datetime | None:
        days = self.cleaned_data["days"]
        return timezone.now() + timedelta(days=days) if days else None


class UserForm(forms.Form):
    username = forms.CharField(label="Name", max_length=MAX_NAME_LENGTH)
    email = forms.EmailField(label="Email (optional)", required=False, max_length=254)
    is_admin = forms.BooleanField(label="Is an admin", required=False)


class DetailsForm(forms.Form):
    email = forms.EmailField(required=False, max_length=254, help_text="For notices and resets.")
    is_admin = forms.BooleanField(label="Is an admin", required=False)
    groups = _groups()


class InvitationForm(forms.Form):
    email = forms.EmailField(label="Email (optional)", required=False, max_length=254)
    username = forms.CharField(
        label="Name (optional)",
        required=False,
        max_length=MAX_NAME_LENGTH,
        widget=forms.TextInput({"placeholder": "They choose"}),
    )
    days = forms.TypedChoiceField(
        label="Expires",
        choices=[(1, "In a day"), (7, "In a week"), (30, "In 30 days")],
        coerce=int,
        initial=7,
    )
    is_admin = forms.BooleanField(label="Is an admin", required=False)
    groups = _groups()

    def asked(self) -> NewInvitation:
        given = dict(self.cleaned_data)
        return NewInvitation(groups=[group.name for group in given.pop("groups")], **given)

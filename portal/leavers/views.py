"""The page and the API that close an account."""

from django import forms
from django.db.models.functions import Lower
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from portal.accounts.authentication import IsAdmin
from portal.accounts.models import User
from portal.accounts.queries import user_named
from portal.leavers import closing
from portal.pages.access import for_admins
from portal.pages.forms import refusals_on
from portal.pages.replies import done
from portal.typed_api import TypedView, body
from roost.account_records import Closing, Estate


class CloseForm(forms.Form):
    def __init__(self, request: HttpRequest, leaver: User) -> None:
        super().__init__(request.POST if request.method == "POST" else None)
        others = User.objects.filter(is_active=True).exclude(pk=leaver.pk)
        self.fields["successor"] = forms.ModelChoiceField(
            others.order_by(Lower("username")),
            label="Successor",
            to_field_name="username",
            required=not leaver.is_active,
            empty_label="Nobody, for now" if leaver.is_active else "Choose a user",
            help_text="They can then read every file and result. This cannot be undone.",
        )


@for_admins
def close(request: HttpRequest, name: str) -> HttpResponse:
    leaver = user_named(name)
    form = CloseForm(request, leaver)
    if form.is_valid():
        with refusals_on(form):
            closing.close(leaver, successor := form.cleaned_data["successor"])
            message = f"The account {leaver} is closed."
            if successor:
                verb = "is being handed" if closing.estate_of(leaver).successor else "now belongs"
                message += f" What it owned {verb} to {successor}."
            return done(request, message, "sign-in" if leaver == request.user else "users")
    context = {"person": leaver, "form": form, "estate": closing.estate_of(leaver)}
    return render(request, "leavers/close.html", context)


class Close(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(request=Closing, responses=Estate)
    def post(self, request: Request, name: str) -> Response:
        """Closes the account, and hands what it owns to the successor. Answers what is left."""
        leaver, successor = user_named(name), body(request, Closing).successor
        closing.close(leaver, user_named(successor) if successor else None)
        return Response(closing.estate_of(leaver))


class Owned(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(responses=Estate)
    def get(self, request: Request, name: str) -> Response:
        return Response(closing.estate_of(user_named(name)))


urlpatterns = [
    path("users/<str:name>/close/", close, name="close-user"),
    path("api/v1/users/<str:name>/close/", Close.as_view()),
    path("api/v1/users/<str:name>/estate/", Owned.as_view()),
]

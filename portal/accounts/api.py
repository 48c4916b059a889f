"""The API of accounts and personal tokens."""

from typing import Any

from django.contrib.auth import update_session_auth_hash
from django.db.models import QuerySet
from django.http import Http404
from django.urls import path
from drf_spectacular.utils import extend_schema
from rest_framework import mixins
from rest_framework.authentication import SessionAuthentication
from rest_framework.decorators import action
from rest_framework.permissions import AllowAny
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.routers import SimpleRouter
from rest_framework.serializers import BaseSerializer
from rest_framework.views import APIView
from rest_framework.viewsets import GenericViewSet

from portal import paging
from portal.accounts import actions, invitations, passwords, queries, resets, scopes, serializers
from portal.accounts.authentication import IsAdmin, caller, token_of
from portal.accounts.models import ApiToken, User
from portal.audit import origin, trail
from portal.pages.addresses import portal_address
from portal.refusals import Refusal
from portal.typed_api import PAGING, TypedView, body, page_of
from roost import account_records as records


def _validated(form: type[BaseSerializer[Any]], request: Request) -> Any:
    serializer = form(data=request.data)
    serializer.is_valid(raise_exception=True)
    return serializer.validated_data


def _created(token: ApiToken, secret: str) -> Response:
    shown = serializers.CreatedTokenSerializer(token, context={"secret": secret})
    return Response(shown.data, status=201)


class Me(APIView):
    @extend_schema(responses=serializers.UserSerializer)
    def get(self, request: Request) -> Response:
        """The calling user."""
        return Response(serializers.UserSerializer(caller(request)).data)


class MyPassword(APIView):
    @extend_schema(request=serializers.PasswordSerializer, responses={204: None})
    def put(self, request: Request) -> Response:
        """Sets the caller's password, and signs their other browsers out."""
        user, given = caller(request), _validated(serializers.PasswordSerializer, request)
        if (token := token_of(request)) and not user.has_usable_password():
            # With no current password to show, the token alone would buy a full login.
            is_admin = User.objects.filter(pk=user.pk, is_admin=True).exists()
            scopes.require_within(token, ["admin"] if is_admin else [], None)
        passwords.require_current(user, given["current"])
        actions.set_password(user, given["new"])
        if isinstance(request.successful_authenticator, SessionAuthentication):
            update_session_auth_hash(request, user)
        return Response(status=204)


class _ForStrangers(APIView):
    authentication_classes = []
    permission_classes = [AllowAny]


class Login(_ForStrangers):
    @extend_schema(
        request=serializers.LoginSerializer, responses={201: serializers.CreatedTokenSerializer}
    )
    def post(self, request: Request) -> Response:
        """Trades a name and a password for a new API token."""
        given = _validated(serializers.LoginSerializer, request)
        user = passwords.user_with(given["username"], given["password"])
        with origin.as_user(user.username):
            trail.record("sign_in.passed", user, "password")
            return _created(*actions.create_token(user, given["name"]))


class Forgotten(_ForStrangers):
    @extend_schema(request=serializers.ForgottenSerializer, responses={202: None})
    def post(self, request: Request) -> Response:
        """Asks for a reset link by mail. The answer is the same whether or not the user exists."""
        resets.ask(**_validated(serializers.ForgottenSerializer, request))
        return Response(status=202)


class Reset(_ForStrangers):
    @extend_schema(request=serializers.ResetSerializer, responses={204: None})
    def post(self, request: Request) -> Response:
        """Uses a reset link up, and sets the password."""
        resets.reset(**_validated(serializers.ResetSerializer, request))
        return Response(status=204)


class Accept(_ForStrangers):
    @extend_schema(
        request=serializers.AcceptanceSerializer, responses={201: serializers.UserSerializer}
    )
    def post(self, request: Request) -> Response:
        """Uses an invitation up, and makes the account."""
        user = invitations.accept(**_validated(serializers.AcceptanceSerializer, request))
        return Response(serializers.UserSerializer(user).data, status=201)


class Invitations(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(parameters=PAGING, responses=page_of(records.Invitation))
    def get(self, request: Request) -> Response:
        """Those that can still be used, newest first."""
        after, limit = paging.bounds(request)
        pending = invitations.pending()
        found = list((pending if after is None else pending.filter(pk__lt=after))[: limit + 1])
        last = found[limit - 1].pk if len(found) > limit else None
        return paging.page(request, list(map(invitations.row_of, found[:limit])), last)

    @extend_schema(request=records.NewInvitation, responses={201: records.Invitation})
    def post(self, request: Request) -> Response:
        """It is mailed if it has a mail address and the portal a mail server."""
        asked = body(request, records.NewInvitation)
        made = invitations.invite(caller(request), asked, portal_address(request))
        return Response(made, status=201)


class OneInvitation(TypedView):
    permission_classes = [IsAdmin]

    @extend_schema(responses={204: None})
    def delete(self, request: Request, id: int) -> Response:
        invitations.revoke(id)
        return Response(status=204)


class Tokens(mixins.ListModelMixin, mixins.DestroyModelMixin, GenericViewSet[ApiToken]):
    """The caller's personal API tokens. Deleting one revokes it."""

    queryset = ApiToken.objects.none()
    serializer_class = serializers.TokenSerializer

    def get_queryset(self) -> QuerySet[ApiToken]:
        return caller(self.request).tokens.all()

    def get_object(self) -> ApiToken:
        try:
            return super().get_object()
        except Http404:
            message = 'You have no such token. "roost token" lists yours.'
            raise Refusal(message, code="not_found", status=404) from None

    @extend_schema(responses={201: serializers.CreatedTokenSerializer})
    def create(self, request: Request) -> Response:
        given = _validated(serializers.TokenSerializer, request)
        if parent := token_of(request):
            given = {"scopes": parent.scopes, "expires": parent.expires, **given}
            scopes.require_within(parent, given["scopes"], given["expires"])
        return _created(*actions.create_token(caller(request), **given))

    def perform_destroy(self, instance: ApiToken) -> None:
        actions.revoke_token(instance)


class CurrentToken(APIView):
    """The token of this request. It needs no scope."""

    @extend_schema(responses=serializers.TokenSerializer)
    def get(self, request: Request) -> Response:
        return Response(serializers.TokenSerializer(self._token(request)).data)

    @extend_schema(responses={204: None})
    def delete(self, request: Request) -> Response:
        actions.revoke_token(self._token(request))
        return Response(status=204)

    def _token(self, request: Request) -> ApiToken:
        if token := token_of(request):
            return token
        raise Refusal("This request came with no API token.", code="not_found", status=404)


class Users(mixins.ListModelMixin, mixins.RetrieveModelMixin, GenericViewSet[User]):
    """Accounts, for admins. An account is closed (`is_active`), never deleted."""

    queryset = User.objects.prefetch_related("user_groups")
    serializer_class = serializers.UserSerializer
    permission_classes = [IsAdmin]
    lookup_field = "username"
    lookup_value_regex = "[^/]+"

    def get_object(self) -> User:
        return queries.user_named(self.kwargs["username"])

    @extend_schema(request=serializers.NewUserSerializer, responses={201: serializer_class})
    def create(self, request: Request) -> Response:
        user = actions.add_user(**_validated(serializers.NewUserSerializer, request))
        return Response(self.get_serializer(user).data, status=201)

    def partial_update(self, request: Request, username: str) -> Response:
        user = self.get_object()
        actions.update_user(user, **_validated(serializers.UserSerializer, request))
        return Response(self.get_serializer(user).data)

    @extend_schema(request=None, responses={201: serializers.LinkSerializer})
    @action(detail=True, methods=["post"], url_path="sign-in-link")
    def sign_in_link(self, request: Request, username: str) -> Response:
        """A link that signs this user in once."""
        link = actions.create_sign_in_link(self.get_object())
        return Response({"url": portal_address(request) + link}, status=201)

    @extend_schema(request=None, responses={201: serializers.LinkSerializer})
    @action(detail=True, methods=["post"], url_path="reset-link")
    def reset_link(self, request: Request, username: str) -> Response:
        """A link with which this user chooses a new password."""
        link = resets.create_link(self.get_object())
        return Response({"url": portal_address(request) + link}, status=201)


_router = SimpleRouter()
_router.register("tokens", Tokens, basename="api-token")
_router.register("users", Users, basename="api-user")

urlpatterns = [
    path("login/", Login.as_view()),
    path("login/forgotten/", Forgotten.as_view()),
    path("login/reset/", Reset.as_view()),
    path("login/invitation/", Accept.as_view()),
    path("invitations/", Invitations.as_view()),
    path("invitations/<int:id>/", OneInvitation.as_view()),
    path("me/", Me.as_view()),
    path("me/password/", MyPassword.as_view()),
    path("tokens/current/", CurrentToken.as_view()),
    *_router.urls,
]

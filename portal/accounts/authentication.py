"""Who is calling the API, and what they may do."""

from django.utils import timezone
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import BasePermission
from rest_framework.request import Request

from portal.accounts import scopes
from portal.accounts.models import ApiToken, User
from portal.accounts.secrets import digest
from portal.audit import origin
from portal.prepared import Lookup

_TOKEN = Lookup(ApiToken, "digest = %s", related="user")


def bearer_token(header: str) -> str | None:
    """The token in an Authorization header, or None for another scheme."""
    scheme, _, token = header.partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def find_token(secret: str) -> ApiToken | None:
    """One read and no write, since it runs for every request."""
    if (found := _TOKEN.first(digest(secret))) is None:
        return None
    expired = found.expires is not None and found.expires <= timezone.now()
    if "admin" not in found.scopes:
        found.user.is_admin = False  # in memory alone, where every check of rights reads it
    return found if found.user.is_active and not expired else None


def user_for_token(secret: str) -> User | None:
    """For reading, which every token may."""
    found = find_token(secret)
    return found.user if found else None


def caller(request: Request) -> User:
    """The user behind a request that has passed its view's permissions."""
    assert isinstance(request.user, User)
    return request.user


def token_of(request: Request) -> ApiToken | None:
    """None for a browser's session."""
    return request.auth if isinstance(request.auth, ApiToken) else None


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, ApiToken] | None:
        token = bearer_token(request.META.get("HTTP_AUTHORIZATION", ""))
        if token is None:
            return None
        found = find_token(token)
        if found is None:
            raise AuthenticationFailed(
                "The API token is unknown, expired or revoked. "
                'Make a new one on the portal, and run "roost login" again.'
            )
        scopes.require(found, scopes.needed(request.method or "", request.path))
        return found.user, found

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class IsAdmin(BasePermission):
    message = "Only an admin may do this."

    def has_permission(self, request: Request, view: object) -> bool:
        origin.current().used_admin_rights = True
        if (token := token_of(request)) and "admin" not in token.scopes:
            self.message += ' This API token lacks the scope "admin".'
        return isinstance(request.user, User) and request.user.is_admin

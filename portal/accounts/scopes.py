"""What an API token may do: all that its user may, less what its scopes leave out."""

import re
from collections.abc import Iterable
from datetime import datetime

from portal.accounts.models import ApiToken
from portal.refusals import Refusal
from roost.account_records import SCOPES

_READING = ("GET", "HEAD", "OPTIONS")
_READING_BY_POST = re.compile(
    r"/api/v1/(blobs/fetch|blobs/[0-9a-f]{64}/doubt|check|feed|fit|form)/?"
)
# Even their lists are secret: a webhook's address lets anyone post to it.
_OWN_CREDENTIALS = re.compile(r"/api/v1/(tokens|webhooks)/.*", re.DOTALL)
_WAYS_IN = re.compile(r"/api/v1/(me|users|invitations|join-tokens|join-requests)/.*", re.DOTALL)
_ITSELF = "/api/v1/tokens/current/"


def ordered(scopes: Iterable[str]) -> list[str]:
    """Every token may read."""
    given = {"read", *scopes}
    return [scope for scope in SCOPES if scope in given]


def needed(method: str, path: str) -> set[str]:
    """By the method, so that a new route is closed to a reading token. "admin" is not asked for:
    without it, the caller is simply no admin."""
    if path == _ITSELF:
        return set()
    reads = method in _READING or _READING_BY_POST.fullmatch(path)
    is_account = _OWN_CREDENTIALS.fullmatch(path) or (not reads and _WAYS_IN.fullmatch(path))
    return {"read" if reads else "write", *(["account"] if is_account else [])}


def require(token: ApiToken, scopes: Iterable[str]) -> None:
    if missing := [scope for scope in ordered(scopes) if scope not in token.scopes]:
        named = " and ".join(f'"{scope}"' for scope in missing)
        raise Refusal(
            f'The API token "{token}" lacks the scope {named}. Use another, or make one on your '
            "account's page.",
            code="missing_scope",
            status=403,
        )


def require_within(parent: ApiToken, scopes: Iterable[str], expires: datetime | None) -> None:
    """A token makes no way in that is wider, or lasts longer, than itself."""
    require(parent, scopes)
    if parent.expires and (expires is None or expires > parent.expires):
        raise Refusal(
            f'The API token "{parent}" expires on {parent.expires:%Y-%m-%d at %H:%M} UTC, and '
            "makes no way in that lasts longer. Use your account's page.",
            code="outlives_token",
            status=403,
        )

"""`Client.tokens`: the user's own API tokens."""

from collections.abc import Sequence
from datetime import datetime

from roost.account_records import Token

from .connection import Connection


class TokensClient:
    def __init__(self, portal: Connection) -> None:
        self._portal = portal

    def list(self) -> Sequence[Token]:
        return list(self._portal.rows("tokens/", Token))

    def current(self) -> Token:
        """The one that this client sends."""
        return self._portal.get("tokens/current/", Token)

    def create(
        self, name: str, *, scopes: Sequence[str] | None = None, expires: datetime | None = None
    ) -> Token:
        """What is not given is as on this client's token, which is also the most it may be.

        A time without a zone is this machine's.
        """
        given = {"name": name, "scopes": scopes, "expires": expires and expires.astimezone()}
        asked = {field: value for field, value in given.items() if value is not None}
        return self._portal.post("tokens/", asked, Token)

    def revoke(self, id: int | None = None) -> None:
        """Without an id, this client's own."""
        self._portal.delete(f"tokens/{'current' if id is None else id}/")

"""Logging in and out."""

from typing import Any, Self

from roost.client import addresses
from roost.client.errors import RoostError

from .base import Calls


class AccountCalls(Calls):
    @classmethod
    def login(
        cls, url: str, *, token: str = "", user: str = "", password: str = "", pin: str = ""
    ) -> Self:
        """Checks a token, or trades a name and a password for one, and stores it for later.

        A password goes to a portal with a CA of its own only with that CA's `pin`, or its
        fingerprint.
        """
        import platform
        from contextlib import closing

        from roost import follower, login
        from roost.client.connection import Connection

        url = addresses.tidy(url)
        if user:
            label = f"roost login on {platform.node()}"[:100]
            portal = Connection(url, "", addresses.tidy_pin(pin))
            with closing(portal.session):
                asked = {"username": user, "password": password, "name": label}
                token = portal.post("login/", asked, dict[str, Any])["token"]
        if not token.strip():
            raise RoostError("Give an API token, or a user's name and password.", "not_logged_in")
        with cls(url, token) as client:
            client.whoami()
            url = client.url
        login.save(url, token.strip())
        follower.resume()  # it may have been waiting for a valid token
        return client

    @staticmethod
    def logout() -> bool:
        """Forgets the stored login, and says whether there was one. The token stays valid."""
        from roost import login

        existed = login.path().exists()
        login.path().unlink(missing_ok=True)
        return existed

    def whoami(self) -> str:
        """The name of the token's user."""
        return str(self._portal.get("me/", dict[str, Any]).get("username"))

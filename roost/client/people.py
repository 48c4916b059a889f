"""`Client.people`: accounts, invitations and the audit log. All of it is for admins."""

import time
from collections.abc import Sequence
from datetime import datetime
from itertools import islice
from urllib.parse import quote

from roost import account_records as records

from .connection import Connection

_POLL_SECONDS = 1


def _user(name: str) -> str:
    return f"users/{quote(name, safe='')}/"


class PeopleClient:
    def __init__(self, portal: Connection) -> None:
        self._portal = portal

    def users(self) -> list[records.Account]:
        return list(self._portal.rows("users/", records.Account))

    def user(self, name: str) -> records.Account:
        return self._portal.get(_user(name), records.Account)

    def add(self, name: str, *, email: str = "", is_admin: bool = False) -> records.Account:
        given = {"username": name, "email": email, "is_admin": is_admin}
        return self._portal.post("users/", given, records.Account)

    def change(
        self,
        name: str,
        *,
        email: str | None = None,
        is_admin: bool | None = None,
        is_active: bool | None = None,
        groups: Sequence[str] | None = None,
    ) -> records.Account:
        """Changes what is given. `groups` replaces the user's groups."""
        given = {"email": email, "is_admin": is_admin, "is_active": is_active, "groups": groups}
        changes = {field: value for field, value in given.items() if value is not None}
        return self._portal.send("PATCH", _user(name), changes, records.Account)

    def sign_in_link(self, name: str) -> str:
        return self._portal.post(f"{_user(name)}sign-in-link/", {}, records.Link).url

    def reset_link(self, name: str) -> str:
        return self._portal.post(f"{_user(name)}reset-link/", {}, records.Link).url

    def estate(self, name: str) -> records.Estate:
        return self._portal.get(f"{_user(name)}estate/", records.Estate)

    def close(self, name: str, successor: str = "", *, wait: bool = True) -> records.Estate:
        """What the account still owns. The portal finishes a hand-over whether or not one waits."""
        left = self._portal.post(f"{_user(name)}close/", records.Closing(successor), records.Estate)
        while wait and left.successor:
            time.sleep(_POLL_SECONDS)
            left = self.estate(name)
        return left

    def invite(
        self,
        email: str = "",
        *,
        username: str = "",
        is_admin: bool = False,
        groups: Sequence[str] = (),
        days: int = 7,
    ) -> records.Invitation:
        """The answer holds its link, which is not given again."""
        asked = records.NewInvitation(
            email=email, username=username, is_admin=is_admin, groups=list(groups), days=days
        )
        return self._portal.post("invitations/", asked, records.Invitation)

    def invitations(self) -> list[records.Invitation]:
        return list(self._portal.rows("invitations/", records.Invitation))

    def revoke_invitation(self, id: int) -> None:
        self._portal.delete(f"invitations/{id}/")

    def audit(
        self,
        search: str = "",
        *,
        actor: str = "",
        action: str = "",
        since: datetime | None = None,
        before: datetime | None = None,
        limit: int = 50,
    ) -> list[records.AuditEntry]:
        """Newest first. A time without a zone is this machine's."""
        rows = self._portal.rows(
            "audit/",
            records.AuditEntry,
            search=search,
            actor=actor,
            action=action,
            since=since and since.astimezone().isoformat(),
            before=before and before.astimezone().isoformat(),
            limit=min(limit, 1000),
        )
        return list(islice(rows, limit))

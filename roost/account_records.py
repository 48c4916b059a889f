"""What the REST API and the Python client say about accounts and the audit log."""

from datetime import datetime

from msgspec import Struct

SCOPES = {
    "read": "See the queue, the machines, and one's own files and logs",
    "write": "Upload, submit, and change things",
    "account": "Manage tokens, passwords, webhooks and other ways in",
    "admin": "Use the user's admin rights, if they have any",
}


class Account(Struct, kw_only=True):
    username: str
    email: str
    is_admin: bool
    is_active: bool
    has_password: bool
    from_directory: bool
    groups: list[str]
    created: datetime
    last_login: datetime | None


class Token(Struct, kw_only=True):
    """An API token. `token` is its secret, which is given once, as it is made."""

    id: int
    name: str
    scopes: list[str]
    created: datetime
    expires: datetime | None
    token: str | None = None


class Link(Struct):
    url: str


class NewInvitation(Struct, kw_only=True, forbid_unknown_fields=True):
    """Without a `username`, whoever accepts it chooses one."""

    email: str = ""
    username: str = ""
    is_admin: bool = False
    groups: list[str] = []
    days: int = 7


class Invitation(Struct, kw_only=True):
    """`url` is given once, as it is made. `mail_error` says why a mail did not leave."""

    id: int
    email: str
    username: str
    is_admin: bool
    groups: list[str]
    invited_by: str
    expires: datetime
    url: str | None = None
    mailed: bool = False
    mail_error: str = ""


class Closing(Struct, forbid_unknown_fields=True):
    """Without a successor, what the account owns stays its own."""

    successor: str = ""


class Estate(Struct, kw_only=True):
    """What an account still owns. `successor` is set while that is being handed over."""

    batches: int
    open_batches: int
    folders: int
    templates: int
    machines: int
    successor: str | None


class AuditEntry(Struct, kw_only=True):
    """`via` is "page", "api", "command", "agent" or "portal"."""

    id: int
    at: datetime
    actor: str
    via: str
    address: str
    action: str
    target: str
    details: str

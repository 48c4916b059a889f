"""Reads roles.txt."""

from pathlib import Path
from string import Template
from typing import NamedTuple
from urllib.parse import quote

ROLES = ("nobody", "owner", "member", "other", "admin", "machine", "revoked")
USERS = ROLES[1:5]


class Row(NamedTuple):
    method: str
    path: str
    cells: dict[str, str]
    sent: str

    def __str__(self):
        return f"{self.method} {self.path}"

    @property
    def is_api(self):
        """Users send it their token, and to a page their session's cookie."""
        return self.path.startswith(("/api/", "/metrics")) and self.path != "/api/v1/docs/"

    @property
    def is_djangos(self):
        """The others are served by the ASGI application itself."""
        return self.method != "SOCKET" and not self.path.startswith(("/agent/", "/api/v1/blobs"))

    @property
    def allowed(self):
        """The first user for whom it works."""
        return next((role for role in USERS if self.cells[role] == "yes"), "admin")

    def filled(self, names):
        """Its path, query and body."""
        path = self.path.format_map({name: quote(str(each)) for name, each in names.items()})
        sent = Template(self.sent).substitute(names)
        return (path, sent[1:], "") if sent.startswith("?") else (path, "", sent)


def _rows():
    for line in Path(__file__).with_name("roles.txt").read_text().splitlines():
        if line and not line.startswith(("#", "METHODS")):
            methods, path, *rest = line.split(maxsplit=2 + len(ROLES))
            cells = dict(zip(ROLES, rest[: len(ROLES)], strict=True))
            for method in methods.split(","):
                yield Row(method, path, cells, "".join(rest[len(ROLES) :]))


ROWS = list(_rows())

"""What a site's admin and users do: accounts, join tokens, sessions and submits."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import requests

from roost import Client

_DESCRIPTION = """executable = /bin/sleep
transfer_executable = false
arguments = $(Process)
output = out.$(Process)
request_memory = {memory}
requirements = OpSys == "LINUX" && TotalCpus >= 1
hold = {hold}
queue {jobs}
"""


class Site:
    def __init__(
        self, url: str, admin_token: str, query: Callable[[str], list[Any]], scratch: Path
    ) -> None:
        self.url, self.query, self._folder = url, query, scratch / "job"
        self._tokens, self._submits = {"admin": admin_token}, 0
        self._folder.mkdir()

    def _as_admin(self, path: str, **body: object) -> Any:
        with _session() as http:
            http.headers["Authorization"] = f"Bearer {self._tokens['admin']}"
            answer = http.post(f"{self.url}/api/v1/{path}", json=body)
        answer.raise_for_status()
        return answer.json()

    def _sign_in(self, http: requests.Session, user: str) -> None:
        http.get(self._as_admin(f"users/{user}/sign-in-link/")["url"]).raise_for_status()

    def add_user(self, user: str) -> None:
        self._as_admin("users/", username=user)
        with _session() as http:
            self._sign_in(http, user)
            http.headers["X-CSRFToken"] = http.cookies["csrftoken"]
            answer = http.post(f"{self.url}/api/v1/tokens/", json={"name": "load"})
        answer.raise_for_status()
        self._tokens[user] = answer.json()["token"]

    def cookie(self, user: str) -> str:
        """Of a new session."""
        with _session() as http:
            self._sign_in(http, user)
            return "; ".join(f"{each.name}={each.value}" for each in http.cookies)

    def join_token(self, uses: int) -> str:
        return str(self._as_admin("join-tokens/", max_uses=uses)["token"])

    def submit(self, user: str, jobs: int, hold: bool = False) -> int:
        self._submits += 1
        text = _DESCRIPTION.format(memory=1000 + self._submits, hold=hold, jobs=jobs)
        with Client(self.url, self._tokens[user]) as client:
            return client.submit(text=text, directory=self._folder).batch

    def waiting(self) -> int:
        return int(self.query("SELECT COALESCE(SUM(idle), 0) FROM jobs_batch")[0][0])


def _session() -> requests.Session:
    http = requests.Session()
    http.trust_env = False
    return http

"""What an admin does with installers, and what then shows on the portal."""

import html
import re
from urllib.parse import urlsplit

import requests

OLD_VERSION = "0.0.1"


class Admin(requests.Session):
    def __init__(self, pool):
        super().__init__()
        self.pool, self.trust_env = pool, False
        self.verify = str(pool.authority())
        self.get(pool.url + urlsplit(pool.sign_in_link()).path).raise_for_status()

    def _press(self, kind):
        url, form = f"{self.pool.url}/machines/add/", {"max_uses": 9, "days": 1, "owner": 1}
        form |= {"kind": kind, "csrfmiddlewaretoken": self.cookies["csrftoken"]}
        answer = self.post(url, form, headers={"Referer": url})
        answer.raise_for_status()
        return answer

    def download(self, kind, target):
        target.write_bytes(self._press(kind).content)
        return target

    def commands(self):
        found = re.findall(r'class="copyable"><code>(.*?)</code>', self._press("commands").text)
        return dict(zip(("linux", "windows", "plain"), map(html.unescape, found), strict=True))


def machine(pool, name):
    return next((row for row in pool.get("machines/")["results"] if row["name"] == name), None)


def await_machine(pool, name, **wanted):
    def matches():
        row = machine(pool, name)
        return row if row and wanted.items() <= row.items() else None

    return pool.wait_until(matches, f"{name} to have {wanted}", timeout=90)


def order_upgrade(pool, row):
    answer = pool.request("POST", f"/api/v1/machines/{row['id']}/upgrade/")
    assert answer.ok, answer.text


def await_failed_upgrade(pool):
    def failure():
        (row,) = pool.get("upgrades/")["results"]
        return row["state"] == "failed" and row["message"]

    return pool.wait_until(failure, "the upgrade's failure", timeout=90)


def submit(pool, description, **files):
    folder = pool.folder({"job.sub": description, **files})
    return pool.json("submit", "job.sub", cwd=folder)["batch"]


def output_of(pool, job):
    return pool.request("GET", f"/api/v1/jobs/{job}/stdout/file/").text

"""Speaks to the storage routes as a script of one's own would."""

import hashlib
import json
import random
import socket
import time
from urllib.parse import urlsplit

import requests

from portal.accounts.actions import create_token
from portal.accounts.models import User
from roost.transfer import Blobs, LocalFile

MIB = 2**20


def sha(content):
    return hashlib.sha256(content).hexdigest()


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def offer(name, content):
    return {"name": name, "size": len(content), "sha256": sha(content)}


def entry(path, content, executable=False):
    return {"path": path, "sha256": sha(content), "size": len(content), "executable": executable}


def pack_body(offers, contents):
    index = json.dumps(offers).encode()
    return len(index).to_bytes(4) + index + b"".join(contents)


def local_file(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return LocalFile(path, sha(content), len(content))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def refusal(response):
    return response.status_code, response.json()["code"]


class Person(requests.Session):
    """A user with a token. Routes are relative to /api/v1/."""

    def __init__(self, name, portal):
        super().__init__()
        self.portal = portal
        self.user = User.objects.create(username=name)
        self.holder = f"user:{self.user.pk}"
        self.headers["Authorization"] = f"Bearer {create_token(self.user, 'tests')[1]}"
        self.trust_env = False
        self.blobs = Blobs(self, f"{portal}/api/v1/blobs", patience=30)

    def request(self, method, url, **options):
        address = url if "://" in url else f"{self.portal}/api/v1/{url}"
        return super().request(method, address, **options)

    def store(self, *contents):
        offers = [offer("file", content) for content in contents]
        self.post("blobs/pack", data=pack_body(offers, contents)).raise_for_status()

    def folder(self, files, **more):
        self.store(*files.values())
        entries = [entry(path, content) for path, content in files.items()]
        response = self.post("folders/", json={"files": entries, **more})
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def entries(self, folder):
        return self.get(f"folders/{folder}/entries/?limit=10000").json()["results"]

    def contents(self, folder):
        """By path; None for an empty directory."""
        return {
            found["path"]: found["sha256"] and self.get(f"blobs/{found['sha256']}").content
            for found in self.entries(folder)
        }

    def begin(self, name, content):
        return self.post("blobs/uploads", json=offer(name, content)).json()

    def chunk(self, upload, offset, data):
        headers = {"Upload-Offset": str(offset)}
        return self.patch(f"blobs/uploads/{upload['id']}", data=data, headers=headers)

    def headers_only(self, method, route, **headers):
        """A connection on which a request's head has been sent, and no more."""
        address = urlsplit(self.portal)
        connection = socket.create_connection((address.hostname, address.port), timeout=60)
        fields = {"Host": address.netloc, "Authorization": self.headers["Authorization"]}
        fields |= {name.replace("_", "-"): value for name, value in headers.items()}
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        connection.sendall(f"{method} /api/v1/{route} HTTP/1.1\r\n{lines}\r\n".encode())
        return connection


def status_on(connection):
    return int(connection.recv(12, socket.MSG_WAITALL).split()[1])

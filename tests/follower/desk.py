"""A user's machine in this process. Its requests go to Django, and its follower runs on demand."""

import io
import json

import requests
from django.test import Client as Browser

import roost
from portal.accounts.actions import create_token
from portal.storage import blobs
from roost.follower import places, shelf
from roost.follower.rounds import Rounds
from roost.userlog.reading import LogReader

URL = "http://testserver"


class Desk(requests.adapters.BaseAdapter):
    def __init__(self, sim, folder):
        self.sim, self.folder = sim, folder
        self.is_down, self.starts = False, []
        self.token_row, self.token = create_token(sim.user, "desk")
        self.following = roost.Client(URL, self.token).following
        folder.mkdir()

    def submit(self, text="queue", **options):
        batch = self.sim.submit(f"log = job.log\n{text}", **options)
        self.following.add(batch.pk, self.folder)
        return batch

    def follow(self):
        """A new follower, until it has caught up."""
        for each in shelf.all_in(places.home()):
            rounds = Rounds(each)
            for _ in range(100):
                if not (each.has_work() and rounds.round(each.account())):
                    break
            else:
                raise AssertionError("The follower does not come to rest.")

    def states(self):
        return {row.batch: row.state for row in self.following.list(all=True)}

    def codes(self, log="job.log"):
        """Without the events of file transfer and of memory."""
        events = LogReader(self.folder / log).read()
        return [(each.proc, each.code) for each in events if each.code not in (6, 40)]

    def files(self):
        found = (path for path in self.folder.rglob("*") if path.is_file())
        return {
            path.relative_to(self.folder).as_posix(): path.read_bytes()
            for path in found
            if path.suffix != ".log"
        }

    def open_session(self, url, pin):
        session = requests.Session()
        session.trust_env = False
        session.mount(URL, self)
        return url, session

    def send(self, request, **_):
        if self.is_down:
            raise requests.ConnectionError("Connection refused")
        response = requests.Response()
        if request.path_url.endswith("/blobs/fetch"):
            try:
                content = b"".join(map(blobs.read, json.loads(request.body)["sha256s"]))
                response.status_code = 200
            except blobs.Damaged as error:
                content = json.dumps({"code": error.code, "detail": str(error)}).encode()
                response.status_code = 500
        else:
            answer = Browser(headers={"Authorization": request.headers["Authorization"]}).generic(
                request.method, request.path_url, request.body or b"", "application/json"
            )
            response.status_code, content = answer.status_code, answer.content
        response.raw = io.BytesIO(content)
        return response

    def close(self):
        pass

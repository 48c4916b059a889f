"""The portal's side of the agent protocol, spoken by hand."""

import hashlib
import secrets
from contextlib import ExitStack

import msgspec
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from roost import protocol
from tests.dispatch.simulation import LINUX, slot
from tests.e2e.scripts import Script

pytestmark = [pytest.mark.postgres, pytest.mark.stack]


class Machine:
    def __init__(self, pool, sockets):
        self.pool, self.sockets = pool, sockets
        self.name, self.credential = secrets.token_hex(4), secrets.token_hex(20)
        enrol = protocol.Enrol(token=pool.join_token, name=self.name, credential=self.credential)
        assert self.post(protocol.ENROL_PATH, enrol).ok

    def post(self, path, message):
        body = msgspec.json.encode(message)
        return self.pool.request("POST", path, token=self.credential, data=body)

    def open(self):
        url = self.pool.url.replace("http", "ws") + protocol.SOCKET_PATH
        headers = {"Authorization": f"Bearer {self.credential}"}
        return self.sockets.enter_context(connect(url, additional_headers=headers, proxy=None))

    def hello(self):
        socket = self.open()
        advert = protocol.Advert(ad=LINUX, slots=[slot()], runs_anyone=True)
        socket.send(msgspec.json.encode(protocol.Hello(advert=advert, attempts=[])))
        self.session = msgspec.json.decode(socket.recv(30), type=protocol.Welcome).session
        return socket

    def poll(self, seen=0):
        return self.post(protocol.POLL_PATH, protocol.Poll(session=self.session, seen=seen))

    def submit(self, body):
        return Script(self.pool, body, f'requirements = Machine == "{self.name}"\nqueue')

    def read(self, sha256):
        return self.pool.request("GET", f"{protocol.BLOBS_PATH}/{sha256}", token=self.credential)


@pytest.fixture
def machine(shared_pool):
    with ExitStack() as sockets:
        yield lambda: Machine(shared_pool, sockets)


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        list(iter(lambda: socket.recv(30), None))
    return closed.value.rcvd.code


def test_claims_are_sent_again_until_a_poll_has_seen_them(machine):
    one = machine()
    one.hello()
    one.submit("true")
    first = one.poll().json()
    assert len(first["claims"]) == 1
    assert one.poll().json() == first


def test_a_machine_reads_only_the_blobs_of_its_own_live_claims(machine):
    one, other = machine(), machine()
    one.hello(), other.hello()
    script = one.submit("echo private")
    sha256 = hashlib.sha256((script.folder / "run.sh").read_bytes()).hexdigest()
    one.poll()
    assert (one.read(sha256).status_code, other.read(sha256).status_code) == (200, 404)
    one.pool.roost("rm", script.batch)
    one.hello()
    assert one.read(sha256).status_code == 404


def test_a_claim_that_no_poll_took_goes_back_when_the_socket_closes(machine):
    one = machine()
    socket = one.hello()
    script = one.submit("true")
    script.reach("running")
    socket.close()
    assert script.reach("idle")["attempts"] == 0


def test_a_new_session_ends_the_old_and_no_other_machine_can_use_it(machine):
    one, other = machine(), machine()
    first, old_session = one.hello(), one.session
    one.hello()
    assert close_code(first) == protocol.CLOSE_REPLACED
    other.session, one.session = one.session, old_session
    assert (one.poll().status_code, other.poll().status_code) == (409, 409)


@pytest.mark.parametrize(
    "text", ["{", '{"type": "reports"}', "[" * 100_000], ids=["cut", "incomplete", "deep"]
)
def test_a_malformed_message_closes_only_its_own_socket(machine, text):
    one = machine()
    for socket in (one.open(), one.hello()):
        socket.send(text)
        assert close_code(socket) == protocol.CLOSE_BAD_MESSAGE


def test_a_revoked_machine_is_thrown_out_and_stays_out(machine):
    one = machine()
    socket = one.hello()
    one.pool.manage("revoke_machine", one.name)
    assert close_code(socket) == close_code(one.open()) == protocol.CLOSE_REVOKED
    assert (one.poll().status_code, one.read("0" * 64).status_code) == (401, 401)

"""Each folder here is a release, as `record.py` found it. Its files never change."""

import json
from pathlib import Path

import msgspec
import pytest
from websockets.sync.client import connect

import roost
from roost import protocol
from tests.released import stored, surface

RELEASES = sorted(each.parent for each in Path(__file__).parent.glob(f"*/{stored.ARCHIVE}"))
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda each: each.name)


def transcript(release):
    lines = (release / "messages.jsonl").read_text().splitlines()
    return [(line["kind"], line["message"]) for line in map(json.loads, lines)]


def as_written(value, written):
    """The parts of a decoded value that its JSON had, defaults included."""
    if isinstance(value, protocol.Message):
        return {
            key: each if key == "type" else as_written(getattr(value, key), each)
            for key, each in written.items()
        }
    if isinstance(value, list):
        return [as_written(*pair) for pair in zip(value, written, strict=True)]
    return msgspec.json.decode(msgspec.json.encode(value))


def test_this_version_is_recorded():
    assert roost.__version__ in {each.name for each in RELEASES}


@pytest.mark.postgres
@each_release
def test_stored_data_opens_whole_and_its_work_goes_on(release, bare_pool):
    pool, expected = bare_pool, json.loads((release / "expected.json").read_text())
    secrets = stored.unpack(release, pool)
    pool.start_portal()
    for route, found in stored.answers(pool, expected["answers"]).items():
        was = expected["answers"][route]
        assert {path: found.get(path, "gone") for path in was} == was, route
    signing_in = {"username": "admin", "password": secrets["password"]}
    assert pool.request("POST", "/api/v1/login/", json=signing_in).ok
    assert pool.roost("q", "--all", env={"ROOST_URL": "", "ROOST_TOKEN": ""}).stdout

    stored.resume(pool)
    assert stored.results(pool) == expected["results"]
    (unheard,) = pool.get("batches/?name=unheard")["results"]
    assert pool.get(f"jobs/{unheard['batch']}.0/")["attempts"] == 1
    assert "All is sound" in pool.manage("verify")


@each_release
def test_no_route_option_setting_or_field_has_gone(release):
    released = set((release / "surface.txt").read_text().splitlines())
    assert surface.breaks(released, surface.lines()) == []


def test_a_break_would_be_seen():
    released = {"roost q", "roost q --all", "POST /a <- : object", "needs POST /a <- x"}
    added = {"roost q --new", "needs POST /a <- y", "POST /b <- : object", "needs POST /b <- y"}
    current = released - {"roost q --all", "needs POST /a <- x"} | added
    assert surface.breaks(released, current) == ["needs POST /a <- y", "roost q --all"]


@each_release
def test_every_recorded_message_still_means_the_same(release):
    for kind, message in transcript(release):
        read = msgspec.json.decode(json.dumps(message), type=getattr(protocol, kind))
        assert as_written(read, message) == message


@each_release
def test_the_words_of_a_released_agent_still_get_a_job_done(release, pool):
    said = transcript(release)
    enrol = next(message for kind, message in said if kind == "Enrol")
    sent = [message for kind, message in said if kind == "FromAgent"]
    hello, *_ = (each for each in sent if each["type"] == "hello")
    adverts = [each for each in sent if each["type"] == "advert"]
    advert = {**[hello["advert"], *adverts][-1], "revision": ""}
    reports = (report for each in sent for report in each.get("reports", ()))
    ended = next(each for each in reports if each.get("exit_code") == 3)
    credential = enrol["credential"]

    assert pool.request("POST", "/agent/v1/enrol", json=enrol | {"token": pool.join_token}).ok
    folder = pool.folder({"job.sub": "executable = run.sh\nqueue", "run.sh": "#!/bin/sh\n"})
    pool.roost("submit", "job.sub", cwd=folder)
    url, headers = f"ws{pool.url[4:]}/agent/v1/socket", {"Authorization": f"Bearer {credential}"}
    with connect(url, additional_headers=headers, proxy=None) as socket:
        heard = map(json.loads, iter(lambda: socket.recv(120), None))
        socket.send(json.dumps(hello | {"advert": advert}))
        session = next(each for each in heard if each["type"] == "welcome")["session"]
        poll = {"session": session, "seen": 0}
        claims = pool.request("POST", "/agent/v1/poll", json=poll, token=credential).json()
        report = ended | {"attempt": claims["claims"][0]["attempt"]}
        socket.send(json.dumps({"type": "reports", "number": 1, "reports": [report]}))
        assert next(each for each in heard if each["type"] == "ack")["number"] == 1
    assert pool.get("jobs/1.0/")["exit_code"] == 3
    assert pool.request("GET", "/api/v1/jobs/1.0/stderr/file/").text == "no such thing\n"

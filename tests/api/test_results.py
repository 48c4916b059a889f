import base64
import hashlib
import io
import zipfile

import pytest

from portal.jobs import actions, results
from portal.jobs.moves import Move
from tests.api import history
from tests.pages.batches import SCRIPT, submit


def unzipped(api, route):
    response = api.client.get(f"/api/v1/{route}")
    with zipfile.ZipFile(io.BytesIO(b"".join(response.streaming_content))) as archive:
        assert len(set(archive.namelist())) == len(archive.namelist())
        return {name: archive.read(name) for name in archive.namelist()}


def test_the_zip_is_the_job_folder_and_keeps_every_result(api, alice):
    batch = submit(alice)
    own = [("r", "res/0.txt", b"own"), ("empty", "empty", None), ("x", "../../x", b"outside")]
    history.run(batch, 0, files=[("out", "out", b"0"), *own], stdout=b"unnamed")
    history.run(batch, 1, files=[("out", "out", b"1")], stdout_destination="logs/1.out")
    assert unzipped(api, f"batches/{batch.pk}/zip/") == {
        "res/0.txt": b"own",
        "empty/": b"",
        "logs/1.out": b"",
        f"{batch.pk}.0/out": b"0",
        f"{batch.pk}.0/x": b"outside",
        f"{batch.pk}.0/stdout.txt": b"unnamed",
        f"{batch.pk}.1/out": b"1",
    }
    assert unzipped(api, f"jobs/{batch.pk}.1/zip/") == {"out": b"1", "logs/1.out": b""}


def test_only_the_attempt_that_counts_gives_results(api, alice):
    batch = submit(alice, 4)
    for proc, last in enumerate([Move.COMPLETE, Move.HOLD, Move.REQUEUE, Move.FAIL]):
        history.run(batch, proc, Move.RETRY, [("f", f"f{proc}", b"first")])
        history.run(batch, proc, last, [("f", f"f{proc}", b"last")])
    actions.rerun(alice, batch, [3])
    expected = {"f0": b"last", "f1": b"last", "f2": b"first"}
    assert unzipped(api, f"batches/{batch.pk}/zip/") == expected
    assert api.client.get(f"/api/v1/jobs/{batch.pk}.0/files/f?attempt=1").content == b"first"


@pytest.mark.parametrize("rows_per_query", [1, 2, 3, 5000])
def test_paging_loses_and_repeats_no_result(api, alice, monkeypatch, rows_per_query):
    monkeypatch.setattr(results, "_ROWS_PER_QUERY", rows_per_query)
    batch, expected = submit(alice, 6), []
    for proc, count in enumerate([2, 0, 5, 1, 3]):
        history.run(batch, proc, files=[(f"f{n}", f"{proc}-{n}", b"x") for n in range(count)])
        expected += [f"{proc}-{n}" for n in range(count)]
    listed = api.rows(f"batches/{batch.pk}/results/", limit=2)
    assert [each["destination"] for each in listed] == expected


def test_a_result_names_the_input_that_it_replaces(api, alice):
    batch = submit(alice, 1)
    history.run(batch, 0, files=[("new", "new", b"x"), ("run.sh", "run.sh", b"changed")])
    replaced = [each["replaces"] for each in api.rows(f"jobs/{batch.pk}.0/results/")]
    assert replaced == [None, hashlib.sha256(SCRIPT.encode()).hexdigest()]


def test_one_file_honours_range_and_is_never_a_page(api, alice):
    batch = submit(alice, 1)
    history.run(batch, 0, files=[("a/б.html", "б.html", b"<script>")])
    url = f"/api/v1/jobs/{batch.pk}.0/files/a/б.html"
    part = api.client.get(url, HTTP_RANGE="bytes=1-6", HTTP_ACCEPT="text/html")
    assert (part.status_code, part.content) == (206, b"script")
    assert api.client.get(url, {"inline": "1"})["Content-Type"].startswith("text/plain")
    assert api.get(f"jobs/{batch.pk}.0/files/absent", 404)["code"] == "no_such_file"


def read(api, batch, **query):
    piece = api.get(f"jobs/{batch.pk}.0/stdout/", **query)
    return piece["offset"], base64.b64decode(piece["data"]), piece["open"]


def test_a_log_is_read_by_the_same_offsets_before_and_after_its_end(api, alice):
    batch = submit(alice, 1)
    assert read(api, batch) == (0, b"", False)
    attempt = history.start(batch, 0)
    history.log(attempt, 0, b"one\xff")
    history.log(attempt, 4, b"two ")
    history.log(attempt, 0, b"other", "stderr")
    assert read(api, batch) == (0, b"one\xfftwo ", True)
    assert read(api, batch, offset=2, limit=4) == (2, b"e\xfftw", True)
    assert read(api, batch, offset=-3) == (5, b"wo ", True)
    assert read(api, batch, offset=8) == (8, b"", True)
    api.get(f"jobs/{batch.pk}.0/stdout/file/", 404)
    history.end(attempt, stdout=b"one\xfftwo three")
    assert read(api, batch, offset=8) == read(api, batch, offset=-5) == (8, b"three", False)
    assert read(api, batch, offset=99) == (99, b"", False)
    assert api.client.get(f"/api/v1/jobs/{batch.pk}.0/stdout/file/").content == b"one\xfftwo three"


def test_a_gap_in_a_live_log_shows_in_the_offset(api, alice):
    batch = submit(alice, 1)
    attempt = history.start(batch, 0)
    history.log(attempt, 0, b"ab")
    history.log(attempt, 10, b"cd")
    assert read(api, batch) == (0, b"ab", True)
    assert read(api, batch, offset=2) == (10, b"cd", True)


def test_a_stopped_jobs_log_stays_open_only_while_its_machine_can_hand_it_in(api, alice):
    batch = submit(alice, 1)
    attempt = history.start(batch, 0)
    history.log(attempt, 0, b"so far")
    actions.hold(alice, batch)
    assert read(api, batch) == (0, b"so far", False)
    attempt.machine.connected = True
    attempt.machine.save()
    assert read(api, batch) == (0, b"so far", True)
    assert api.get(f"jobs/{batch.pk}.0/stdout/", 404, attempt=5)["code"] == "no_such_log"

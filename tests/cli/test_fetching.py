"""Fetch's rules, on a real disk, against a portal whose results the test dictates."""

import hashlib
import json
import os
import time
from datetime import datetime

import pytest

from roost import Client, RoostError
from roost.client import placing, receipts
from tests.cli.fake_portal import Raw, batch, page

AN_HOUR = 3600


def sha(content):
    return hashlib.sha256(content).hexdigest()


class Batch:
    def __init__(self, portal, folder):
        self.portal, self.folder, self.results, self.blobs = portal, folder, [], {}
        self.during_download = lambda: None
        portal.routes["batches/7/"] = batch()
        portal.routes["jobs/7.1/why/"] = {}
        portal.routes["batches/7/results/"] = lambda _: page(self.results)
        portal.routes["blobs/fetch"] = self._contents

    def _contents(self, asked):
        self.during_download()
        wanted = json.loads(asked.body)["sha256s"]
        if lost := next((each for each in wanted if each not in self.blobs), None):
            refusal = {"detail": f"The portal's copy of {lost} is corrupt.", "code": "damaged"}
            return Raw(500, json.dumps(refusal).encode())
        return Raw(200, b"".join(self.blobs[each] for each in wanted))

    def add(self, proc, destination, content=b"result", **fields):
        self.blobs[sha(content)] = content
        path = (destination or "stdout.txt").rpartition("/")[2]
        about = {"proc": proc, "attempt": 1, "kind": "file", "path": path, "size": len(content)}
        self.results.append(about | {"destination": destination, "sha256": sha(content)} | fields)

    def record(self, age, outside=()):
        """As a submit from this folder does. With a negative age, all that is there is older."""
        created = datetime.fromisoformat(batch()["created"])
        receipt = receipts.Receipt(time.time() - age, bytes(self.folder), list(map(bytes, outside)))
        receipts.save(receipts.place(self.portal.url, 7, created), receipt)

    def fetch(self, id=7, to=None, **options):
        with Client() as client:
            return client.fetch(id, to or self.folder, **options)

    def files(self):
        found = (path for path in self.folder.rglob("*") if path.is_file())
        return {str(path.relative_to(self.folder)): path.read_bytes() for path in found}

    def downloads(self):
        return sum(asked.route.startswith("blobs") for asked in self.portal.asked)


@pytest.fixture
def seven(portal, tmp_path):
    (tmp_path / "job").mkdir()
    return Batch(portal, tmp_path.resolve() / "job")


def reasons(fetched):
    return {each.path: each.why for each in fetched.set_aside}


def test_results_arrive_with_their_folders_and_exec_bits(seven):
    seven.add(0, "bin/tool", b"same", executable=True)
    seven.add(0, "copy", b"same")
    seven.add(0, "empty", kind="directory", sha256="", size=0)
    seven.add(1, None, b"printed", kind="stdout")
    seven.fetch()
    assert seven.files() == {"bin/tool": b"same", "copy": b"same"}
    assert sorted(os.listdir(seven.folder)) == ["bin", "copy", "empty"]
    assert (seven.folder / "bin/tool").stat().st_mode & 0o100
    assert not (seven.folder / "copy").stat().st_mode & 0o111
    seven.fetch(logs=True)
    assert seven.files()["7.1/stdout.txt"] == b"printed"


def test_damaged_results_are_named_and_the_sound_ones_arrive(seven):
    for proc in range(4):
        seven.add(proc, f"out{proc}", b"%d" % proc)
    del seven.blobs[sha(b"1")], seven.blobs[sha(b"2")]
    told = '"out1" of job 7.1 is corrupt. Also damaged: "out2" of job 7.2. All else'
    with pytest.raises(RoostError, match=told) as raised:
        seven.fetch()
    assert raised.value.code == "damaged"
    assert sorted(os.listdir(seven.folder)) == ["out0", "out3"]


def test_thousands_of_files_take_few_requests_and_a_repeat_takes_none(seven, monkeypatch):
    for proc in range(2500):
        seven.add(proc, f"out/{proc}", b"%d" % proc)
    assert seven.fetch().written == len(seven.files()) == 2500
    assert seven.downloads() == 2
    monkeypatch.delattr(placing, "hash_file")
    again = seven.fetch()
    assert (again.files, again.written, seven.downloads()) == (2500, 0, 2)


def test_a_shared_name_is_kept_for_each_job_even_when_one_job_is_fetched(seven):
    seven.add(0, "out", b"zero")
    seven.add(1, "out", b"one")
    assert reasons(seven.fetch("7.1")) == {"7.1/out": "shared"}
    seven.fetch()
    assert seven.files() == {"7.0/out": b"zero", "7.1/out": b"one"}


@pytest.mark.parametrize("recorded", [True, False])
def test_a_file_changed_since_submit_is_kept_and_an_older_one_is_replaced(seven, portal, recorded):
    seven.add(0, "notes")
    (seven.folder / "notes").write_bytes(b"mine")
    portal.routes["batches/7/"] = batch(age_seconds=AN_HOUR)
    if recorded:
        seven.record(AN_HOUR)
    for _ in range(2):
        assert reasons(seven.fetch()) == {"7.0/notes": "changed"}
        assert seven.files() == {"notes": b"mine", "7.0/notes": b"result"}
    seven.record(-AN_HOUR)
    seven.fetch()
    assert seven.files()["notes"] == b"result"


@pytest.mark.parametrize("age", [AN_HOUR, -AN_HOUR])
def test_an_input_is_judged_by_its_content_and_not_by_its_time(seven, age):
    for name, content in {"touched": b"input", "edited": b"INPUT"}.items():
        seven.add(0, name, replaces=sha(b"input"))
        (seven.folder / name).write_bytes(content)
    seven.record(age)
    seven.fetch()
    assert seven.files() == {"touched": b"result", "edited": b"INPUT", "7.0/edited": b"result"}


def test_a_rerun_replaces_what_was_fetched_unless_it_was_edited(seven):
    seven.record(AN_HOUR)
    for version in (b"first", b"second"):
        seven.results.clear()
        for proc, name in [(0, "kept"), (0, "edited"), (0, "shared"), (1, "shared")]:
            seven.add(proc, name, version)
        seven.fetch()
        if version == b"first":
            (seven.folder / "edited").write_bytes(b"mine")
            (seven.folder / "7.0/shared").write_bytes(b"mine")
    assert seven.files() == {
        **dict.fromkeys(["edited", "7.0/shared"], b"mine"),
        **dict.fromkeys(["kept", "7.0/edited", "7.0_2/shared", "7.1/shared"], b"second"),
    }


def test_a_file_written_during_the_download_is_kept(seven):
    seven.record(AN_HOUR)
    seven.add(0, "out")
    seven.during_download = lambda: (seven.folder / "out").write_bytes(b"mine")
    seven.fetch()
    assert seven.files() == {"out": b"mine", "7.0/out": b"result"}


def test_a_result_leaves_the_folder_only_for_a_place_recorded_at_submit(seven):
    above = seven.folder.parent
    seven.record(0, [above / "results"])
    places = ["../results/a", f"{above}/results/b", "../results-too/c", f"{above}/d", "C:/e"]
    for place in [*places, "x/../../f", f"{seven.folder}/inside"]:
        seven.add(0, place)
    assert reasons(seven.fetch()) == {f"7.0/{name}": "outside" for name in "cdef"}
    assert sorted(os.listdir(above)) == ["job", "results"]
    assert sorted(os.listdir(above / "results")) == ["a", "b"]
    assert "inside" in seven.files()
    elsewhere = seven.fetch(to=seven.folder / "deeper")
    assert reasons(elsewhere)["7.0/a"] == "outside"


def test_nothing_is_written_through_a_link_out_of_the_folder(seven):
    outside = seven.folder.with_name("outside")
    outside.mkdir()
    (outside / "file").write_bytes(b"theirs")
    (seven.folder / "real").mkdir()
    links = {"dir": outside, "file": outside / "file", "new": outside / "new", "inner": "real"}
    for name, target in (links | {"7.0": outside, ".roost-fetch-7": outside}).items():
        (seven.folder / name).symlink_to(target)
    for place in ("dir/a", "file", "new", "inner/b"):
        seven.add(0, place)
    seven.record(-AN_HOUR)
    assert set(reasons(seven.fetch())) == {"7.0_2/dir/a", "7.0_2/file", "7.0_2/new"}
    assert [(path.name, path.read_bytes()) for path in outside.iterdir()] == [("file", b"theirs")]
    assert (seven.folder / "real/b").read_bytes() == b"result"


def test_a_file_or_a_folder_in_the_way_is_left_alone(seven):
    (seven.folder / "a").mkdir()
    (seven.folder / "b").write_bytes(b"mine")
    (seven.folder / "loop").symlink_to("loop")
    for place in ("a", "b/c/d", "loop/e"):
        seven.add(0, place)
    assert reasons(seven.fetch()) == dict.fromkeys(["7.0/a", "7.0/b/c/d", "7.0/loop/e"], "blocked")


def test_one_name_that_the_disk_refuses_does_not_stop_the_rest(seven):
    seven.add(0, "x" * 300)
    seven.add(1, "fine")
    with pytest.raises(RoostError, match=r"of job 7\.0: File name too long"):
        seven.fetch()
    assert seven.files() == {"fine": b"result"}


def test_damaged_content_is_never_put_in_place(seven):
    seven.add(0, "out")
    seven.blobs[sha(b"result")] = b"RESULT"
    with pytest.raises(RoostError, match="SHA-256"):
        seven.fetch()
    assert os.listdir(seven.folder) == []


def test_an_interrupted_fetch_carries_on(seven, portal):
    large = b"x" * (2**20 + 1)
    seven.add(0, "small")
    seven.add(0, "large", large)
    with pytest.raises(RoostError):
        seven.fetch()
    del portal.routes["blobs/fetch"]
    portal.routes[f"blobs/{sha(large)}"] = Raw(200, large)
    seven.fetch()
    assert seven.files() == {"small": b"result", "large": large}


@pytest.mark.parametrize(
    ("name", "spelled"),
    [
        ("a:b/c?.txt", "a_b/c_.txt"),
        ("res/con.txt", "res/_con.txt"),
        ("..\\..\\x", ".._.._x"),
        ("dot./.. /x", "dot_/_/x"),
        ("../falcon/console.txt", "../falcon/console.txt"),
    ],
)
def test_a_name_is_respelled_so_that_windows_can_hold_it(name, spelled):
    assert placing.spelled_for_windows(name) == spelled

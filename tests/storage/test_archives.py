import io
import stat
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from portal.refusals import Refusal
from portal.storage import api, archives, blobs, intake
from tests.storage.clients import MIB, noise, refusal, sha


def zipped(members, modes=None, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (modes or {}).get(name, 0o644) << 16
            archive.writestr(member, content, method)
    return buffer.getvalue()


def with_flags(content, flags):
    patched = bytearray(content)
    for at in (content.index(b"PK\3\4") + 6, content.index(b"PK\1\2") + 8):
        patched[at : at + 2] = flags.to_bytes(2, "little")
    return bytes(patched)


def drop(person, content, **more):
    person.store(content)
    asked = {"zip": {"sha256": sha(content), "name": "job.zip"}, **more}
    return person.post("folders/", json=asked)


@pytest.mark.parametrize(
    ("members", "paths"),
    [
        (["job/", "job/run.sh", "job/in/a"], ["in/a", "run.sh"]),
        (["job/run.sh", "__MACOSX/", "__MACOSX/job/._run.sh"], ["run.sh"]),
        (["job\\run.sh", "job\\in\\a", "job\\out\\"], ["in/a", "run.sh", "out"]),
        (["./", "./run.sh", "./in//a"], ["in/a", "run.sh"]),
        (["run.sh"], ["run.sh"]),
        (["job/in/a"], ["in/a"]),
        (["a/x", "ab/x"], ["a/x", "ab/x"]),
        (["in/a", "out/"], ["in/a", "out"]),
        (["работа/данные.txt"], ["данные.txt"]),
    ],
)
def test_a_zip_becomes_the_folder_that_was_zipped(alice, members, paths):
    folder = drop(alice, zipped(dict.fromkeys(members, b""))).json()["id"]
    assert [found["path"] for found in alice.entries(folder)] == paths


def test_contents_and_exec_bits_are_kept_over_several_commits(alice, monkeypatch):
    monkeypatch.setattr(intake, "MAX_PACK_FILES", 2)
    files = {"run": b"#!/bin/sh", "big": noise(MIB), **{name: name.encode() for name in "abcde"}}
    folder = drop(alice, zipped(files, {"run": 0o755})).json()["id"]
    assert alice.contents(folder) == files
    assert [found["path"] for found in alice.entries(folder) if found["executable"]] == ["run"]


def test_utf8_names_without_their_flag_are_read_as_macos_means_them(alice):
    folder = drop(alice, with_flags(zipped({"größe.txt": b"x"}), 0)).json()["id"]
    assert alice.contents(folder) == {"größe.txt": b"x"}


def test_a_link_becomes_a_copy_of_its_file(alice):
    links = {"j/lib.so": b"lib/a.so.1", "j/lib/a.so.1": b"a.so.1.2"}
    content = zipped({**links, "j/lib/a.so.1.2": b"code"}, dict.fromkeys(links, stat.S_IFLNK))
    found = alice.contents(drop(alice, content).json()["id"])
    assert found == dict.fromkeys(["lib.so", "lib/a.so.1", "lib/a.so.1.2"], b"code")


def test_a_zip_can_extend_a_folder(alice):
    base = alice.folder({"run.sh": b"run"})
    folder = drop(alice, zipped({"data/a": b"a"}), base=base, at="in").json()["id"]
    assert alice.contents(folder) == {"run.sh": b"run", "in/a": b"a"}


GOOD = zipped({"in/a.txt": b"some text"}, method=zipfile.ZIP_STORED)
REFUSED = {
    "not a zip": (b"text", "bad_zip", '"job.zip" is not a zip'),
    "cut short": (GOOD[:-30], "bad_zip", "cut short"),
    "damaged": (GOOD.replace(b"some", b"same"), "bad_zip", 'damaged at "in/a.txt"'),
    "encrypted": (with_flags(GOOD, 1), "bad_zip", 'password for "in/a.txt"'),
    "legacy names": (GOOD.replace(b"a.txt", b"\x84.txt"), "bad_zip", "not in UTF-8"),
    "bzip2": (zipped({"a": b"a"}, method=zipfile.ZIP_BZIP2), "bad_zip", "other than Deflate"),
    "empty": (zipped({}), "bad_zip", "is empty"),
    "twice": (zipped({"a/b": b"", "a\\b": b""}), "bad_zip", '"a/b" twice'),
    "link out": (zipped({"a": b"../b"}, {"a": stat.S_IFLNK}), "bad_zip", 'the link "a"'),
    "link loop": (zipped({"a": b"a"}, {"a": stat.S_IFLNK}), "bad_zip", 'the link "a"'),
    "parent": (zipped({"../evil": b""}), "bad_path", "../evil"),
    "parent on Windows": (zipped({"a\\..\\..\\evil": b""}), "bad_path", "a/../../evil"),
    "absolute": (zipped({"/top/evil": b""}), "bad_path", "/top/evil"),
    "drive": (zipped({"C:\\evil": b""}), "bad_path", "C:/evil"),
    "file and directory": (zipped({"a": b"", "a/b": b""}), "bad_path", '"a" is both'),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_zip_is_refused_with_its_cause(alice, case):
    content, code, words = REFUSED[case]
    response = drop(alice, content)
    assert refusal(response) == (400, code)
    assert words in response.json()["detail"]


def test_expansion_and_the_number_of_members_are_limited(alice, monkeypatch):
    monkeypatch.setattr(archives, "MAX_EXPANDED_BYTES", MIB)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 2)
    assert drop(alice, zipped({"a": noise(2 * MIB)})).status_code == 201
    assert refusal(drop(alice, zipped({"a": bytes(2 * MIB)}))) == (413, "too_large")
    assert refusal(drop(alice, zipped(dict.fromkeys("abc", b"")))) == (413, "too_large")


def test_few_zips_are_unpacked_at_a_time_and_small_folders_do_not_wait(alice, monkeypatch):
    monkeypatch.setattr(api, "TURN_SECONDS", 0)
    assert [drop(alice, b"no zip").status_code for _ in range(3)] == [400] * 3
    with api._Turn() as first, api._Turn() as second:
        first.take()
        second.take()
        assert refusal(drop(alice, GOOD)) == (503, "busy")
        assert alice.contents(alice.folder({"a": b"a"})) == {"a": b"a"}
    assert drop(alice, GOOD).status_code == 201


def test_a_member_that_understates_its_size_is_not_expanded(alice):
    content = zipped({"a": bytes(MIB)})
    response = drop(alice, content.replace(MIB.to_bytes(4, "little"), b"\x09\0\0\0"))
    assert 'damaged at "a"' in response.json()["detail"]


SAMPLE = zipped({"j/a.txt": b"some text " * 9, "j/b": b"b", "j/c/": b""})


@settings(derandomize=True, deadline=None, max_examples=300, suppress_health_check=[*HealthCheck])
@given(st.dictionaries(st.integers(0, len(SAMPLE) - 1), st.integers(0, 255), max_size=4))
def test_any_damage_gives_a_refusal_or_only_true_contents(db, damage):
    content = bytes(damage.get(place, byte) for place, byte in enumerate(SAMPLE))
    blobs.grant("user:1", blobs.put_rows([content]))
    try:
        manifest = archives.unpack("user:1", sha(content), "job.zip")
    except Refusal:
        return
    assert {blobs.read(file.sha256) for file in manifest.files} <= {b"some text " * 9, b"b", b""}

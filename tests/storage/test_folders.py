import pytest
from drf_spectacular.generators import SchemaGenerator
from drf_spectacular.validation import validate_schema

from portal.storage import api, bulk, folders
from portal.storage.models import Folder
from tests.storage.clients import entry, noise, refusal

FILES = {"run.sh": b"#!/bin/sh\n", "data/Данные 1 & 2.txt": b"", "data/big": noise(100_000)}


def test_a_folder_gives_back_what_went_in(alice):
    folder = alice.folder(FILES, directories=["out/empty", "out", "data", "out/empty"])
    assert alice.get(f"folders/{folder}/").json() == {"id": folder, "files": 3, "bytes": 100_010}
    assert alice.contents(folder) == {**FILES, "out/empty": None}
    for path, content in FILES.items():
        assert alice.get(f"folders/{folder}/files/{path}").content == content
    for path in ("data", "out/empty", "RUN.SH"):
        assert refusal(alice.get(f"folders/{folder}/files/{path}")) == (404, "not_found")


def test_a_view_reads_the_folder_and_is_cached(alice, django_assert_num_queries):
    folder = alice.folder(FILES, directories=["out"])
    view = folders.view(folder)
    assert view.names("") == ["data", "out", "run.sh"]
    assert view.read("run.sh", 2) == b"#!"
    with django_assert_num_queries(0):
        assert folders.view(folder) is view


def test_the_cache_of_views_is_bounded(alice, monkeypatch):
    monkeypatch.setattr(folders, "_MAX_CACHED_ENTRIES", 1)
    first, *others = [alice.folder({name: b""}) for name in "abc"]
    view = folders.view(first)
    for other in others:
        folders.view(other)
    assert folders.view(first) is not view


def test_the_same_content_is_the_same_folder_for_one_owner_only(alice, bob):
    folder = alice.folder(FILES)
    assert alice.folder(dict(reversed(FILES.items()))) == folder
    assert alice.folder({**FILES, "more": b""}) != folder
    assert bob.folder(FILES) != folder


def test_entries_come_in_pages(alice, monkeypatch):
    monkeypatch.setattr(folders, "_ENTRIES_AT_A_TIME", 4)
    paths = [f"{top}/{number:02}" for top in ("A", "a", "b_") for number in range(9)]
    folder = alice.folder(dict.fromkeys(paths, b"x"))
    seen, following = [], f"folders/{folder}/entries/?limit=10"
    while following:
        page = alice.get(following).json()
        seen.append([found["path"] for found in page["results"]])
        following = page["next"]
    assert seen == [paths[:10], paths[10:20], paths[20:]]
    assert [file.path for file in folders.manifest_of(folder).files] == paths
    inside = alice.get(f"folders/{folder}/entries/?prefix=a/").json()["results"]
    assert [found["path"] for found in inside] == paths[9:18]


def test_a_half_written_folder_is_never_seen(alice, monkeypatch):
    files = dict.fromkeys("abcde", b"x")
    alice.store(b"x")
    manifest = folders.Manifest([folders.Entry(**entry(path, b"x")) for path in files])
    inserts = iter([bulk.insert])
    with monkeypatch.context() as patch:
        patch.setattr(folders, "_ENTRIES_AT_A_TIME", 2)
        patch.setattr(bulk, "insert", lambda *args: next(inserts)(*args))
        with pytest.raises(StopIteration):
            folders.create(alice.user, manifest)
    assert alice.get(f"folders/{Folder.objects.get().id}/").status_code == 404
    assert alice.contents(alice.folder(files)) == files


def test_a_path_that_leaves_its_folder_is_refused_by_name(alice):
    alice.store(b"")
    bad = ["../x", "a/../../x", "/etc/x", "a//b", "./a", "a/", "..\\x", "a\\..\\..\\x", "C:/x"]
    for path in [*bad, "\\x", "", "a\0b", "x" * 1025]:
        for manifest in ({"files": [entry(path, b"")]}, {"directories": [path]}):
            response = alice.post("folders/", json=manifest)
            assert refusal(response) == (400, "bad_path"), path
            assert path.partition("\0")[0][:100] in response.json()["detail"]
    assert not Folder.objects.exists()


def test_odd_names_that_stay_inside_are_kept(alice):
    files = dict.fromkeys(["a:b", "CON", "A.txt", "a.txt", "..a", "a\\b", " ", "a\nb"], b"x")
    assert alice.contents(alice.folder(files)) == files


@pytest.mark.parametrize(
    ("manifest", "code"),
    [
        ({"files": [entry("a", b"x"), entry("a", b"x")]}, "bad_path"),
        ({"files": [entry("a", b"x"), entry("a.b", b"x"), entry("a/b/c", b"x")]}, "bad_path"),
        ({"files": [entry("a", b"x")], "directories": ["a"]}, "bad_path"),
        ({"files": [entry("a", b"x")], "directories": ["a/b"]}, "bad_path"),
        ({"files": [entry("a", b"never sent")]}, "missing_content"),
        ({"files": [{**entry("a", b"x"), "sha256": "\0"}]}, "missing_content"),
        ({"files": [{**entry("a", b"x"), "size": 2**70}]}, "wrong_size"),
    ],
)
def test_a_manifest_that_contradicts_itself_or_the_content_names_the_file(alice, manifest, code):
    alice.store(b"x")
    response = alice.post("folders/", json=manifest)
    assert refusal(response) == (400, code)
    assert '"a"' in response.json()["detail"]


def test_a_malformed_request_is_refused(alice):
    for body in (b"", b"[", b'{"files": 3}', b'{"file": []}', b'{"at": "\xff"}'):
        assert refusal(alice.post("folders/", data=body)) == (400, "invalid")


def test_too_many_entries_are_refused(alice, monkeypatch):
    monkeypatch.setattr(folders, "MAX_ENTRIES", 2)
    base = alice.folder({"a": b"", "b": b""})
    for manifest in (
        {"directories": list("abc")},
        {"base": base, "directories": ["c"]},
        {"directories": ["a/b/c", "a/bb/c"]},
    ):
        assert refusal(alice.post("folders/", json=manifest)) == (413, "too_many_files")
    assert alice.post("folders/", json={"directories": ["a/b/c", "a/b/d"]}).status_code == 201
    assert refusal(alice.post("folders/", json={"directories": [""] * 2**20})) == (413, "too_large")


def test_a_folder_is_extended_into_a_new_one(alice):
    first = {"run.sh": b"run", "in/a": b"old", "in/b": b"b"}
    base = alice.folder(first, directories=["in/c", "logs"])
    more = alice.folder({"a": b"new", "c/d": b"d"}, base=base, at="in", directories=["e"])
    expected = {**first, "in/a": b"new", "in/c/d": b"d", "in/e": None, "logs": None}
    assert alice.contents(more) == expected
    assert alice.contents(base) == {**first, "in/c": None, "logs": None}
    assert refusal(alice.post("folders/", json={"base": base, "at": "../in"})) == (400, "bad_path")


def test_nobody_sees_anothers_folder_not_even_an_admin(alice, bob):
    folder = alice.folder(FILES)
    bob.user.is_admin = True
    bob.user.save()
    for route in ("", "entries/", "files/run.sh", "zip/"):
        assert alice.get(f"folders/{folder}/{route}").status_code == 200
        assert refusal(bob.get(f"folders/{folder}/{route}")) == (404, "not_found")
        nobody = alice.get(f"folders/{folder}/{route}", headers={"Authorization": None})
        assert nobody.status_code == 401
    assert refusal(bob.post("folders/", json={"base": folder})) == (404, "not_found")


def test_the_schema_describes_the_request_that_is_really_read():
    schema = SchemaGenerator(patterns=api.urlpatterns).get_schema(public=True)
    validate_schema(schema)
    described = schema["components"]["schemas"]
    assert set(described["NewFolderRequest"]["properties"]) == set(api.NewFolder.__struct_fields__)
    assert set(described["FileRequest"]["properties"]) == set(folders.Entry.__struct_fields__)
    assert set(described["ZipRequest"]["properties"]) == set(api.Zip.__struct_fields__)

import io
import re
import zipfile
from html import unescape

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from portal.answers import files, search
from portal.answers.models import SLICE_JOBS
from portal.jobs import actions
from tests.answers.sweeps import png, sweep, table, wrote
from tests.api import history

MARKUP = "<script>alert(1)</script>"


def test_inputs_are_listed_by_directory_and_can_be_saved(api, alice):
    batch = sweep(alice, "1", {"data/a b.txt": "one", "data/deep/c": "", "a.txt": "top"})
    route = f"batches/{batch.pk}/inputs/"
    assert [each["path"] for each in api.rows(route, limit=1)] == ["data", "a.txt", "run.sh"]
    assert api.rows(route, directory="data") == [
        {"path": "data/deep", "kind": "directory", "size": 0},
        {"path": "data/a b.txt", "kind": "file", "size": 3},
    ]
    assert api.client.get(f"/api/v1/{route}data/a b.txt").content == b"one"
    for absent in "data", "../run.sh", "/etc/passwd":
        assert api.get(route + absent, 404)["code"] == "no_such_file"


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [
        ("a.png", png(), "image"),
        ("a.png", MARKUP, "text"),
        ("a.svg", f"<svg>{MARKUP}</svg>", "text"),
        ("a.html", MARKUP, "text"),
        ("a.csv", f"\ufeffx;{MARKUP}\r\n1,5;{MARKUP}\r\n", "table"),
        ("a.bin", bytes(range(256)), "binary"),
    ],
)
def test_a_preview_never_makes_a_users_file_part_of_a_page(api, client, alice, name, content, kind):
    batch = sweep(alice, "1", {name: content})
    wrote(batch, 0, {name: content})
    for owner in f"batches/{batch.pk}", f"jobs/{batch.pk}.0":
        preview = api.get(f"{owner}/preview/{name}")
        assert preview["kind"] == kind
        assert preview["rows"] == ([["x", MARKUP], ["1,5", MARKUP]] if kind == "table" else [])
        page = client.get(f"/{owner}/preview/{name}").text
        assert MARKUP not in page
        assert ("&lt;script&gt;" in page) == (kind in ("text", "table"))
    shown = client.get(f"/batches/{batch.pk}/inputs/{name}?view")
    assert shown["Content-Type"] in ("image/png", "text/plain; charset=utf-8")
    assert "sandbox" in shown["Content-Security-Policy"]


def test_one_file_from_every_job_is_zipped_under_each_jobs_name(api, alice):
    batch = sweep(alice, "11")
    wrote(batch, 2, {"out/fit2.txt": "two", "other": "no"})
    wrote(batch, 10, {"out/fit10.txt": "old"})
    actions.rerun(alice, batch, [10])
    wrote(batch, 10, {"a/fit10.txt": "a", "b/fit10.txt": "b"})
    answer = api.client.get(f"/api/v1/batches/{batch.pk}/gather/", {"file": "*fit$(Process).txt"})
    with zipfile.ZipFile(io.BytesIO(answer.getvalue())) as saved:
        assert {name: saved.read(name) for name in saved.namelist()} == {
            f"{batch.pk}.02-fit2.txt": b"two",
            f"{batch.pk}.10/a/fit10.txt": b"a",
            f"{batch.pk}.10/b/fit10.txt": b"b",
        }


def test_the_list_of_files_goes_on_past_jobs_that_have_none(client, alice, monkeypatch):
    monkeypatch.setattr(files, "JOBS_SEARCHED", 2)
    batch = sweep(alice, "3")
    wrote(batch, 2, {"late.png": png(), "late.txt": "x"})
    address = f"/batches/{batch.pk}/files/?file=*.png"
    assert "after=1" in client.get(address).text
    page = client.get(f"{address}&after=1").text
    assert page.count("<img") == 1
    assert "Next page" not in page


def test_a_search_covers_ended_and_running_jobs_and_can_be_continued(api, alice, monkeypatch):
    monkeypatch.setattr(search, "MAX_LOG_BYTES", 40)
    batch = sweep(alice, "4")
    wrote(batch, 0, stdout="fine\r\nÉchec (x)\r\n")
    wrote(batch, 1, stdout="échec (x)\n" * 4)
    history.log(history.start(batch, 3), 7, "ÉCHEC (X) now".encode(), "stderr")
    route = f"batches/{batch.pk}/search/"
    first = api.get(route, text="échec (x", limit=1)
    hit = {"job": f"{batch.pk}.0", "stream": "stdout", "line": 2, "text": "Échec (x)"}
    assert first == {"hits": [hit], "after": 0, "partly_searched": 0}
    rest = api.get(route, text="échec (x", after=0)
    assert [each["job"][-1] for each in rest["hits"]] == list("1113")
    assert (rest["after"], rest["partly_searched"]) == (None, 2)
    assert len(api.get(route, text="échec", stream="stderr")["hits"]) == 1
    assert search.find(batch, "absent", search.STREAMS, None, 100, seconds=-1).after == 0


def test_the_logs_page_asks_for_stretch_after_stretch_until_the_end(client, alice, monkeypatch):
    monkeypatch.setattr("portal.answers.views.search._SECONDS", -1)
    batch = sweep(alice, "3")
    for proc in 0, 2:
        wrote(batch, proc, stdout="a needle")
    address = f"/batches/{batch.pk}/search/"
    pieces = [client.get(address, {"text": "needle"}).text]
    while further := re.search(r'<li[^>]* hx-get="([^"]+)"', pieces[-1]):
        pieces.append(client.get(address + unescape(further[1]), headers={"HX-Request": "1"}).text)
    assert [piece.count("<mark>") for piece in pieces] == [1, 0, 1]
    assert "2 lines." in pieces[-1]
    assert "<html" not in pieces[-1]


def test_a_search_tells_running_jobs_apart(api, alice):
    batch = sweep(alice, "3")
    for proc in 2, 0:
        attempt = history.start(batch, proc)
        history.log(attempt, 5, f"of {proc}\n".encode())
        history.log(attempt, 0, b"step ")
    hits = api.get(f"batches/{batch.pk}/search/", text="step of")["hits"]
    assert [(hit["job"][-1], hit["text"]) for hit in hits] == [
        ("0", "step of 0"),
        ("2", "step of 2"),
    ]


def test_a_jobs_text_stays_text_on_every_page(client, alice):
    batch = sweep(alice, f"x in ({MARKUP.replace('(1)', '')})")
    wrote(batch, 0, {"<b>.json": f'{{"{MARKUP}": "{MARKUP}", "n": 1}}'}, stdout=MARKUP)
    plot = f"x={MARKUP}&y=n&colour=x"
    for address in f"table/?{plot}", f"table.svg?{plot}", "files/", "search/?text=alert":
        page = client.get(f"/batches/{batch.pk}/{address}").text
        assert "&lt;" in page
        assert not re.search("<script>|<b>.json", page)


ADDRESSES = ["", "table/?sort=-v&where=v>0&x=process&y=v", "charts/", "files/", "inputs/"]


def test_a_page_takes_as_many_queries_for_a_large_batch_as_for_a_small_one(api, client, alice):
    def queries(jobs, ended):
        batch = sweep(alice, str(jobs), {f"in{n}": "x" for n in range(ended)})
        for proc in range(ended):
            wrote(batch, proc, {"r.json": f'{{"v": {proc + 1}}}'}, stdout="hello")
        actions.remove(alice, batch)
        while table(api, batch)["progress"]["read"] < jobs:
            pass
        counts = []
        for address in [*ADDRESSES, "search/?text=hello&stream=stdout"]:
            client.get(f"/batches/{batch.pk}/{address}")
            with CaptureQueriesContext(connection) as captured:
                assert client.get(f"/batches/{batch.pk}/{address}").status_code == 200
            counts.append(len(captured))
        return counts

    assert queries(3, 2)[:3] == queries(3 * SLICE_JOBS, 12)[:3]
    assert queries(3, 2) == queries(150, 12)


@pytest.mark.parametrize("value", ["", "-1", "x", "9" * 30, "%F0%9F", "$(", "999999999"])
def test_a_senseless_query_string_breaks_no_page(client, alice, value):
    batch = sweep(alice, "2")
    wrote(batch, 0, stdout="v=1")
    names = "after offset sort where column x y colour file text stream hits partly"
    for address in "table/", "files/", "search/", "charts/":
        for asked in "&".join(f"{name}={value}" for name in names.split()), f"offset={value}":
            assert client.get(f"/batches/{batch.pk}/{address}?{asked}").status_code == 200

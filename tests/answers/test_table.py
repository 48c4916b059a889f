import csv
import io
import json
from xml.etree import ElementTree

import openpyxl
import pytest

from portal.answers import api as answers_api
from portal.answers import readers, sheets
from portal.answers.models import SLICE_JOBS
from portal.jobs import actions
from portal.jobs.models import Output
from tests.answers.sweeps import choose, column, png, sweep, table, wrote
from tests.api import history
from tests.api.conftest import Api


@pytest.fixture
def pets(alice):
    batch = sweep(alice, "name, rate from (\ncat 0.1\nDog 0.02\nemu 3\nfox 10\n)")
    for proc, (name, loss) in enumerate([("cat", 10), ("Dog", 9.5), ("emu", "NaN")]):
        files = {f"result-{name}.json": f'{{"loss": {loss}}}'}
        wrote(batch, proc, files, run_seconds=proc + 1, peak_memory_kb=2048)
    wrote(batch, 3, failed=True)
    return batch


def names(api, batch):
    return [each["name"] for each in table(api, batch)["columns"]]


def gaps(api, batch, name):
    return [row["gaps"].get(name) for row in table(api, batch)["rows"]]


def test_a_newcomer_gets_parameters_and_values_without_asking(api, pets):
    found = table(api, pets)
    assert found["sources"] == ["result-$(name).json"]
    first = dict(zip(names(api, pets), found["rows"][0]["values"], strict=True))
    assert first == {
        "job": f"{pets.pk}.0",
        "process": 0,
        "state": "completed",
        "name": "cat",
        "rate": 0.1,
        "loss": 10,
        "exit_code": 0,
        "seconds": 1,
        "memory_mb": 2,
        "machine": "node",
    }
    assert found["rows"][3]["gaps"] == {"loss": "The job wrote no result-fox.json."}


@pytest.mark.parametrize(
    ("queue", "files", "source"),
    [
        ("2", ["out.json", "out.json"], "out.json"),
        ("2", ["run2_0.json", "run2_1.json"], "run2_$(Process).json"),
        ("f in (in/a.png, in/b.png)", ["out/a.json", "out/b.json"], "out/$Fn(f).json"),
        ("2", ["r-1718.json", "r-2209.json"], "r-*.json"),
        ("2", ["fit_ab.json", "fit_cd.json"], "fit*.json"),
        ("x in (a[1], b[2])", ["a[1].json", "b[2].json"], "$(x).json"),
    ],
)
def test_a_suggestion_finds_each_jobs_own_file(api, alice, queue, files, source):
    batch = sweep(alice, queue)
    for proc, name in enumerate(files):
        wrote(batch, proc, {name: f'{{"v": {proc}}}', "picture.png": png()})
        table(api, batch)  # an early look must not fix the choice
    assert table(api, batch)["sources"] == [source]
    assert column(api, batch, "v") == [0, 1]


def test_a_choice_stays_until_it_is_handed_back(api, alice):
    batch = sweep(alice, "state in (x)")
    wrote(batch, 0, {"r.json": '{"v": 1}'}, stdout="v=2")
    assert {"parameter:state", "v", "stdout:v"} <= set(names(api, batch))
    assert choose(api, batch, ["stdout"])["automatic"] is False
    assert column(api, batch, "v") == [2]
    assert choose(api, batch, None)["sources"] == ["r.json", "stdout"]
    assert column(api, batch, "v") == [1]
    for bad in [""], ["$INT(state)"], [f"f{n}" for n in range(11)]:
        assert choose(api, batch, bad, 400)["code"] == "bad_source"


def test_jobs_without_variables_show_their_arguments(api, alice):
    batch = sweep(alice, "", more="arguments = --fast\nqueue\narguments = --slow 2")
    assert column(api, batch, "arguments") == ["--fast", "--slow 2"]


def test_a_bad_output_leaves_an_empty_cell_with_its_reason(api, alice):
    batch = sweep(alice, "7")
    for proc, content in enumerate(['{"v": 1}', png(), '{"v": ', '{"w": 2}', "{ }"]):
        wrote(batch, proc, {"r.json": content})
    Output.objects.filter(attempt__job__id=(batch.pk << 32) + 4).update(size=3 * 2**30)
    wrote(batch, 5, {"r.json": "1", "r2.json": "2"})
    choose(api, batch, ["r*.json"])
    assert column(api, batch, "v") == [1, *[None] * 6]
    assert gaps(api, batch, "v") == [
        None,
        "r.json is binary.",
        "r.json is not valid JSON at line 1 (Expecting value).",
        "r*.json has no v.",
        "r.json is 3\xa0GB, and at most 1\xa0MB is read.",
        "2 files match r*.json, such as r.json and r2.json.",
        "The job is waiting.",
    ]


def test_a_long_log_gives_the_values_at_its_end(api, alice, monkeypatch):
    monkeypatch.setattr(readers, "MAX_BYTES", 800)
    batch = sweep(alice, "2")
    wrote(batch, 0, stdout="early=1\nlate=1\n")
    wrote(batch, 1, stdout="early=2\n" + "working\n" * 200 + "late=2\n")
    assert (column(api, batch, "early"), column(api, batch, "late")) == ([1, None], [1, 2])
    assert "only its last" in gaps(api, batch, "early")[1]


def test_values_follow_a_rerun(api, alice, pets):
    assert column(api, pets, "loss") == [10, 9.5, "NaN", None]
    actions.rerun(alice, pets, [0, 3])
    assert column(api, pets, "loss") == [None, 9.5, "NaN", None]
    assert column(api, pets, "seconds") == [None, 2, 3, None]
    wrote(pets, 0, {"result-cat.json": '{"loss": 1, "extra": 5}'})
    wrote(pets, 3, {"result-fox.json": '{"loss": 2}'})
    assert column(api, pets, "loss") == [1, 9.5, "NaN", 2]
    actions.rerun(alice, pets, [0])
    wrote(pets, 0, {"result-cat.json": '{"loss": 3}'})  # with no look between
    assert column(api, pets, "loss") == [3, 9.5, "NaN", 2]
    assert "extra" not in names(api, pets)


def test_after_a_fix_each_job_shows_the_parameters_that_it_ran_with(api, alice):
    batch = sweep(alice, "name in (a, b, c)")
    wrote(batch, 0, {"a.json": '{"v": 1}'})
    wrote(batch, 1, failed=True)
    choose(api, batch, ["$(name).json"])
    assert column(api, batch, "name") == ["a", "b", "c"]
    text = "executable = run.sh\nqueue name in (x, y, z)"
    api.post(f"batches/{batch.pk}/fix/", {"text": text, "rest": True})
    assert column(api, batch, "name") == ["a", "y", "z"]
    attempt = history.start(batch, 1, version=1)
    history.end(attempt, files=[("y.json", "y.json", b'{"v": 2}')], outcome="exited")
    assert column(api, batch, "name") == ["a", "y", "z"]
    assert column(api, batch, "v") == [1, 2, None]


def test_each_file_is_read_once(api, alice, monkeypatch):
    batch, read, real = sweep(alice, "3"), [], readers.read
    wrote(batch, 0, stdout="v=0")
    assert column(api, batch, "v") == [0, None, None]
    monkeypatch.setattr(sheets.suggestions, "suggest", lambda batch: [])
    monkeypatch.setattr(readers, "read", lambda name, data: read.append(data) or real(name, data))
    wrote(batch, 1, stdout="v=1")
    assert column(api, batch, "v") == column(api, batch, "v") == [0, 1, None]
    assert read == [b"v=1"]


def test_reading_goes_in_slices_and_housekeeping_finishes_it(api, alice, monkeypatch):
    monkeypatch.setattr(answers_api, "_READING_SECONDS", -1)
    batch = sweep(alice, str(2 * SLICE_JOBS + 1))
    for proc in 0, 1, 2 * SLICE_JOBS:
        wrote(batch, proc, stdout=f"v={proc}")
    assert [table(api, batch)["progress"]["read"] for _ in range(2)] == [SLICE_JOBS - 1, SLICE_JOBS]
    assert api.get(f"batches/{batch.pk}/table/csv/", 409)["code"] == "still_reading"
    sheets.catch_up()
    assert table(api, batch)["progress"] == {"read": batch.total, "jobs": batch.total}
    assert column(api, batch, "v", sort="-v", limit=4) == [2 * SLICE_JOBS, 1, 0, None]


def test_jobs_without_a_row_follow_their_batch(api, alice):
    batch = sweep(alice, str(SLICE_JOBS + 1))
    assert column(api, batch, "state", offset=SLICE_JOBS) == ["idle"]
    actions.hold(alice, batch)
    assert column(api, batch, "state", offset=SLICE_JOBS) == ["held"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ({"sort": "loss"}, "Dog cat emu fox"),
        ({"sort": "-LOSS"}, "cat Dog emu fox"),
        ({"sort": "-name"}, "fox emu Dog cat"),
        ({"sort": "rate"}, "Dog cat emu fox"),
        ({"sort": "-job"}, "fox emu Dog cat"),
        ({"where": "loss<10"}, "Dog"),
        ({"where": "rate >= 1e-1 AND state == completed"}, "cat emu"),
        ({"where": 'name = "dog" && process != 0'}, "Dog"),
        ({"where": "name !~ O"}, "cat emu"),
        ({"where": 'loss = ""'}, "fox"),
        ({"where": "loss = nan"}, "emu"),
        ({"where": "rate = 0.10"}, "cat"),
    ],
)
def test_rows_are_sorted_and_filtered(api, pets, query, expected):
    assert column(api, pets, "name", **query) == expected.split()


@pytest.mark.parametrize(
    ("where", "told"),
    [
        ("los < 1", 'Did you mean "loss"?'),
        ("loss", "is not a condition"),
        ("loss < 1 or loss > 2", "is not a condition"),
        ("loss < 0,5", "holds numbers"),
    ],
)
def test_a_bad_filter_is_explained(api, client, pets, where, told):
    assert told in table(api, pets, status=400, where=where)["detail"]
    page = client.get(f"/batches/{pets.pk}/table/", {"where": where})
    assert told.replace('"', "&quot;") in page.text


TEXTS = ["=1+1", "@SUM(A1)", "+a", "-a", "{=A1}", "<r><t>x</t></r>", "http://a.test", 'é,"x"\ny']


@pytest.fixture
def awkward(alice):
    batch = sweep(alice, "code in (007, 120, 3, 4, 5, 6, 7, 8, 9, 10, 11)")
    for proc in range(11):
        written = {"=name": TEXTS[proc % len(TEXTS)], "n": -1.5, "seed": 10 ** (19 - proc) + 1}
        wrote(batch, proc, {"r.json": json.dumps(written)})
    return batch


def exported(api, batch, kind):
    asked = {"column": ["job", "code", "=name", "n", "seed"]}
    return api.client.get(f"/api/v1/batches/{batch.pk}/table/{kind}/", asked).getvalue()


def test_in_a_workbook_text_stays_text_and_numbers_are_numbers(api, awkward):
    sheet = openpyxl.load_workbook(io.BytesIO(exported(api, awkward, "xlsx"))).active
    rows = list(sheet.values)
    assert rows[0] == ("job", "code", "=name", "n", "seed", "notes")
    assert rows[1] == (f"{awkward.pk}.0", "007", "=1+1", -1.5, "10000000000000000001", None)
    assert rows[11] == (f"{awkward.pk}.10", "11", "+a", -1.5, 1000000001, None)
    assert [row[2] for row in rows[1:9]] == TEXTS
    assert {cell.data_type for row in sheet for cell in row} == {"s", "n"}


def test_a_csv_file_holds_no_formula_and_loses_no_digit(api, awkward):
    text = exported(api, awkward, "csv").decode("utf-8-sig")
    rows = list(csv.reader(io.StringIO(text), quoting=csv.QUOTE_NONNUMERIC))
    assert rows[1] == [f"{awkward.pk}.0", "007", "'=1+1", -1.5, "10000000000000000001", ""]
    assert [row[2] for row in rows[:9]] == ["'=name", *(f"'{t}" for t in TEXTS[:4]), *TEXTS[4:]]


def test_a_plot_places_each_job_by_its_values(api, pets):
    asked = {"x": "rate", "y": "seconds", "log_x": 1, "colour": "state", "where": "process < 3"}
    answer = api.client.get(f"/api/v1/batches/{pets.pk}/table/plot/", asked)
    assert answer["Content-Disposition"].startswith("attachment")
    dots = ElementTree.fromstring(answer.content).findall(".//{*}circle")
    xs, ys = ([float(dot.get(name)[:-1]) for dot in dots] for name in ("cx", "cy"))
    assert (xs[0] - xs[1]) / (xs[2] - xs[1]) == pytest.approx(0.699 / 2.176, abs=0.01)
    assert ys[0] > ys[1] == 50 > ys[2]
    refused = api.get(f"batches/{pets.pk}/table/plot/", 400, x="rate", y="loss", where="rate > 1")
    assert refused["code"] == "cannot_plot"


def test_only_the_owner_reads_values_files_and_logs(client, pets, bob, admin):
    both = ["table/", "inputs/", "inputs/run.sh", "preview/run.sh", "search/"]
    routes = [*both, "table/csv/", "table/xlsx/", "table/plot/", "table/sources/", "gather/"]
    pages = [*both, "table.csv", "table.xlsx", "table.svg", "files/", "files.zip"]
    for user, status in (bob, 404), (admin, 403):
        other = Api(user)
        for route in routes:
            other.get(f"batches/{pets.pk}/{route}", status)
        other.get(f"jobs/{pets.pk}.0/preview/result-cat.json", status)
        choose(other, pets, [], status)
        client.force_login(user)
        for address in pages:
            assert client.get(f"/batches/{pets.pk}/{address}").status_code == status, address
        assert client.get(f"/jobs/{pets.pk}.0/preview/result-cat.json").status_code == status
        assert client.post(f"/batches/{pets.pk}/table/sources/").status_code == status
        assert client.get(f"/batches/{pets.pk}/charts/").status_code == (
            200 if user.is_admin else 404
        )

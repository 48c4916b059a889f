import pytest

from roost.submit.destinations import (
    Destinations,
    destination,
    is_recorded,
    log_destination,
    outside_destinations,
)
from roost.submit.staging import with_real_initialdir

from .folders import JobFolder, write

PRESERVE = "preserve_relative_paths = true"
D = "res/deep/d.txt"


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "job", ["data/", "../runs/"])
    return JobFolder(tmp_path / "job")


def job(folder, listed="", remaps="", more=""):
    lines = [
        listed and f"transfer_output_files = {listed}",
        remaps and f'transfer_output_remaps = "{remaps}"',
        more,
    ]
    return folder.submit("\n".join(lines)).job()


@pytest.mark.parametrize(
    ("listed", "remaps", "more", "returned", "place"),
    [
        ("", "", "", "o.txt", "o.txt"),
        ("", "", "", D, D),
        ("", "", "initialdir = data", "o.txt", "data/o.txt"),
        ("res", "", "", D, D),
        ("res/", "", "", D, "deep/d.txt"),
        ("res/deep", "", "", D, "deep/d.txt"),
        (D, "", "", D, "d.txt"),
        (r"res\deep\d.txt", "", "", D, "d.txt"),
        ("./", "", "", D, D),
        (D, "", PRESERVE, D, D),
        ("res/deep/", "", PRESERVE, D, D),
        ("", "o.txt = got/p.txt", "", "o.txt", "got/p.txt"),
        ("", r"o.txt = got\p.txt", "", "o.txt", "got/p.txt"),
        ("", "o.txt = got/", "", "o.txt", "got/o.txt"),
        ("", "o.txt = /abs/o", "initialdir = data", "o.txt", "/abs/o"),
        ("", "o.txt = ../got/o", "initialdir = data", "o.txt", "got/o"),
        ("", "o.txt = p.txt; p.txt = q.txt", "", "o.txt", "q.txt"),
        ("", "o.txt = res/o.txt; res = got", "", "o.txt", "got/o.txt"),
        ("", "o = o/o", "", "o", "o/o"),
        (D, "d.txt = e.txt", "", D, "e.txt"),
        (D, f"{D} = e.txt", "", D, "d.txt"),
        (D, f"{D} = e.txt", PRESERVE, D, "e.txt"),
        (D, "d.txt = e.txt", PRESERVE, D, D),
        ("res", "res = got/it", "", D, "got/it/deep/d.txt"),
        ("res", "res = got/", "", D, "got/deep/d.txt"),
        ("res", f"{D} = e.txt", "", D, "e.txt"),
        ("res/", "deep = got/deeper", "", D, "got/deeper/d.txt"),
    ],
)
def test_results_go_where_htcondor_puts_them(folder, listed, remaps, more, returned, place):
    assert destination(job(folder, listed, remaps, more), returned) == place


def test_results_go_to_the_folder_that_a_loose_initialdir_means(folder):
    submitted = folder.submit("initialdir = DATA")
    assert destination(with_real_initialdir(submitted.job(), submitted.files), "r") == "data/r"


def test_an_empty_folder_whose_contents_are_listed_adds_nothing(folder):
    assert Destinations(job(folder, "res/, kept")).of_all([], ["res", "kept"]) == [("kept", "kept")]


def test_a_file_listed_alone_and_in_its_folder_goes_to_both_places(folder):
    assert Destinations(job(folder, f"res, {D}")).of_all([D]) == [(D, "d.txt"), (D, D)]


def test_two_results_of_one_job_with_one_name_keep_their_folders(folder):
    pairs = Destinations(job(folder, "a/w.h5, b/w.h5, c/x")).of_all(["a/w.h5", "b/w.h5", "c/x"])
    assert dict(pairs) == {"a/w.h5": "a/w.h5", "b/w.h5": "b/w.h5", "c/x": "x"}


def test_no_remap_makes_two_results_of_one_job_share_a_place(folder):
    pairs = Destinations(job(folder, remaps="a = x; b = x; c = a")).of_all(["a", "b", "c", "d"])
    assert len({place for _, place in pairs}) == 4


@pytest.mark.parametrize(
    ("remaps", "more", "place"),
    [
        ("", "", None),
        ("", "output = /dev/null", None),
        ("", "output = NUL", None),
        ("", r"output = logs\out", "logs/out"),
        ("", "output = out\ninitialdir = data", "data/out"),
        ("logs = got", "output = logs/out", "got/out"),
        ("out = x", "output = logs/out", "logs/out"),
    ],
)
def test_standard_output_follows_initialdir_and_remaps(folder, remaps, more, place):
    assert log_destination(job(folder, "", remaps, more), "stdout") == place


def test_places_outside_the_folder_are_recorded_exactly(folder):
    description = 'output = ../logs/o.$(Process)\ntransfer_output_remaps = "r = /abs/r"\nqueue 2'
    recorded = outside_destinations(folder.plan(description))
    assert recorded == {"../logs/o.0", "../logs/o.1", "/abs/r"}
    assert is_recorded("/abs/r/inner.txt", recorded)
    assert not any(is_recorded(place, recorded) for place in ("../logs/x", "/abs/rr", "..", "x"))


def test_an_outside_initialdir_takes_any_result(folder):
    assert outside_destinations(folder.plan("initialdir = ../runs\noutput = o")) == {"../runs"}


def test_a_directory_stands_for_a_million_places(folder):
    recorded = outside_destinations(folder.plan("output = ../logs/o.$(Process)\nqueue 1000000"))
    assert len(recorded) < 1000
    assert is_recorded("../logs/o.999999", recorded)
    assert not is_recorded("../other/o.1", recorded)


def test_a_place_with_a_placeholder_is_recorded_by_its_directory(folder):
    assert outside_destinations(folder.plan("output = ../logs/o.$$(OpSys)")) == {"../logs"}


def test_the_first_remap_of_a_name_counts(folder):
    submitted = folder.submit('transfer_output_remaps = "a = first; a = second; a = first"')
    assert destination(submitted.job(), "a") == "first"
    [warning] = submitted.review.findings
    assert '"a = second" is ignored' in warning.message


@pytest.mark.parametrize("null", ["/dev/null", "NUL"])
def test_a_remap_to_the_null_device_discards(folder, null):
    text = (
        "initialdir = data\noutput = o\ntransfer_output_files = a, b, res, $(Process)\n"
        f'transfer_output_remaps = "a = {null}; b = {null}; res = {null}; o = {null}"\nqueue 2'
    )
    submitted = folder.submit(text)
    assert submitted.review.findings == []
    places = Destinations(submitted.job()).of_all(["a", "b", D, "0"], ["res/empty"])
    assert places == [("0", "data/0")]
    assert log_destination(submitted.job(), "stdout") is None
    assert outside_destinations(folder.plan(text)) == set()

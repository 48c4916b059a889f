import itertools
from pathlib import Path

import pytest

import roost
from roost.client import sweeps


@pytest.fixture
def jobs(tmp_path):
    (tmp_path / "run.sh").write_text("#!/bin/sh\n")

    def plan(arguments, values, **settings):
        text = sweeps.describe("run.sh", arguments, values, tmp_path, settings)
        return roost.Client().dry_run(text=text, directory=tmp_path)

    return plan


def test_a_dict_of_lists_makes_every_combination(jobs):
    found = jobs("{a} -b={b} {c}", {"a": range(2), "b": iter([0.5, None]), "c": "whole"})
    expected = itertools.product("01", ["-b=0.5", "-b="], ["whole"])
    assert [tuple(job["arguments"]) for job in found] == list(expected)


@pytest.mark.parametrize("name", ["x", "output", "Process", "queue"])
def test_a_value_is_one_argument_whatever_it_holds(jobs, name):
    texts = [
        "a b",
        "'\"",
        "$(Cluster)",
        "$$(OpSys)",
        ")",
        "# no",
        "0,5",
        "1,000",
        "c:\\",
        "é;|",
        "Total",
    ]
    found = jobs(f"{{{name}}}", [{name: text} for text in [*texts, Path("a/b")]])
    told = [job["arguments"][0].replace("$$(DOLLARDOLLAR)", "$$") for job in found]
    assert told == [*texts, "a/b"]
    assert {len(job["arguments"]) for job in found} == {1}


def test_arguments_may_be_a_list_and_other_braces_stay(jobs):
    words = ["it's", '{"n": {n}}', "{print $(NF)}", "{a $(n)}", "${n2}", "", 7]
    (job,) = jobs(words, {"n": [3], "unused": [1]})
    assert job["arguments"] == ["it's", '{"n": 3}', "{print $(NF)}", "{a 3}", "${n2}", "", "7"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("{rtae}", "mean {rate}"), ("-r={Rate:.2f}", "has a format"), ("{rate!r}", "has a format")],
)
def test_a_placeholder_that_would_stay_unfilled_is_refused(jobs, arguments, cause):
    with pytest.raises(roost.RoostError, match=cause):
        jobs(arguments, {"rate": [0.123]})


def test_settings_win_over_the_sweeps_own_lines(jobs):
    (job,) = jobs("", {"n": [3]}, output="$(n).txt", input="run.sh")
    assert (job["output"], job["input"]) == ("3.txt", "run.sh")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"a": []}, "no job"),
        ([], "no job"),
        (["a"], "a dict for each job"),
        ([{"a": 1}, {"b": 2}], r"Row 1 has \['b'\]"),
        ({"a": ["x\ny"]}, "control character"),
        ({"a": [None]}, "only empty"),
        ({"a b": [1]}, "is no name"),
        ({"a": [1], "A": [1]}, "letter case"),
        ({"a": range(10**4), "b": range(10**4)}, "several batches"),
        ({"b": [1]}, r"\$\(a\)\" is not known"),
    ],
)
def test_values_that_make_no_sweep_are_refused_by_their_cause(jobs, values, cause):
    with pytest.raises(roost.RoostError, match=cause):
        jobs("$(a)", values)


def test_a_folder_stands_for_its_one_description(tmp_path):
    (tmp_path / "one.SUB").write_text("executable = run.sh\nqueue 2")
    (tmp_path / "run.sh").write_text("#!/bin/sh\n")
    assert len(roost.Client().dry_run(tmp_path)) == 2
    (tmp_path / "two.sub").touch()
    with pytest.raises(roost.RoostError, match=r"several descriptions: one\.SUB, two\.sub"):
        roost.Client().dry_run(tmp_path)

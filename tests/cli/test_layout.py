from hypothesis import given, settings
from hypothesis import strategies as st

from roost.layout import Layout
from roost.records import Result


def result(proc, destination, path=None, kind="file"):
    return Result(proc, 1, kind, path or destination.rpartition("/")[2], destination, "", 0)


def places(*results, fold=str):
    layout = Layout(7, results, fold)
    return [layout.place(each) for each in results]


def test_a_name_of_its_own_is_kept_and_a_shared_one_goes_to_each_jobs_folder():
    found = places(
        result(0, "res/0"), result(0, "res/all"), result(1, "res/1"), result(1, "res/all")
    )
    assert found == ["res/0", "7.0/res/all", "res/1", "7.1/res/all"]


def test_two_results_of_one_job_keep_their_sandbox_paths():
    found = places(result(3, "w.h5", "a/w.h5"), result(3, "w.h5", "b/w.h5"))
    assert found == ["7.3/a/w.h5", "7.3/b/w.h5"]


def test_a_file_and_a_directory_of_one_name_are_both_kept():
    assert places(result(0, "a"), result(1, "a/b")) == ["7.0/a", "7.1/a/b"]
    assert places(result(0, "a"), result(1, "a", kind="directory")) == ["7.0/a", "7.1/a"]


def test_jobs_may_share_an_empty_directory():
    assert places(*(result(proc, "d", kind="directory") for proc in (0, 1))) == ["d", "d"]


def test_what_would_leave_the_folder_keeps_the_end_of_its_path():
    found = places(result(0, "/data/x"), result(1, "../run/res/y", "res/y"), result(2, "C:/z"))
    assert found == ["7.0/x", "7.1/res/y", "7.2/z"]


def test_a_result_that_is_named_like_a_jobs_folder_is_not_overwritten():
    found = places(result(0, "out"), result(1, "out"), result(2, "7.0/out"), result(2, "7.1"))
    assert found == ["7.0_2/out", "7.1_2/out", "7.0/out", "7.1"]


def test_names_that_differ_in_case_are_shared_only_where_the_disk_says_so():
    both = result(0, "A.txt"), result(1, "a.txt")
    assert places(*both) == ["A.txt", "a.txt"]
    assert places(*both, fold=str.lower) == ["7.0/A.txt", "7.1/a.txt"]


def test_a_result_that_arrived_after_the_layout_was_made_overwrites_nothing():
    layout = Layout(7, [result(0, "out")])
    assert [layout.place(result(proc, "out")) for proc in (0, 1)] == ["out", "7.1/out"]


_paths = st.lists(st.sampled_from(["a", "b", "7.0", "7.1_2"]), min_size=1, max_size=3).map("/".join)
_anchors = st.sampled_from(["", "", "", "../", "/", "C:/"])
_results = st.builds(
    result,
    st.integers(0, 2),
    st.none() | st.builds(str.__add__, _anchors, _paths),
    _paths,
    st.sampled_from(["file", "file", "directory"]),
)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(_results, max_size=12))
def test_any_results_fit_one_folder_with_none_lost_or_outside(results):
    results.sort(key=lambda each: each.proc)
    found = places(*results)
    files = [path for path, each in zip(found, results, strict=True) if each.kind == "file"]
    for file in files:
        assert found.count(file) == 1
        assert not any(path.startswith(f"{file}/") for path in found)
    assert not any({"", "..", "C:"} & set(path.split("/")) for path in found)

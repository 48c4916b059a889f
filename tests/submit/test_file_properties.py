import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from roost.manifest import check_path
from roost.submit import paths
from roost.submit.destinations import Destinations, is_recorded, outside_destinations
from roost.submit.findings import DescriptionError

from .folders import JobFolder

FILES = ["a/b/x", "a/x", "a/X", "a/e/", "b/y", "LINUX/x", "x", "../b/x", "../y"]
NAMES = ["a", "a", "b", "b", "B", "x", "x", "y", "e", ".", "..", "job", "$$(OpSys)", "$$(Any:a)"]

typed_paths = st.builds(
    lambda names, slash, end: slash.join(names) + end,
    st.lists(st.sampled_from(NAMES), min_size=1, max_size=2),
    st.sampled_from(["/", "/", "\\", "//"]),
    st.sampled_from(["", "", "/"]),
)
quick = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@quick
@given(
    st.lists(typed_paths, min_size=1, max_size=2), st.sampled_from(["", "a", "../b"]), st.booleans()
)
def test_what_passes_the_check_can_be_staged_inside_the_sandbox(listed, initialdir, preserve):
    description = f"""
        transfer_input_files = {", ".join(listed)}
        initialdir = {initialdir}
        preserve_relative_paths = {preserve}
    """
    with tempfile.TemporaryDirectory() as root:
        folder = JobFolder(Path(root, "1", "2", "3", "job"))
        if not folder.check(description, FILES).ok:
            return
        submitted = folder.submit(description)
    if "$$(Any" in description or "linux" not in submitted.machines():
        return
    staging = submitted.staging()
    files = {each.path for each in staging.inputs}
    for path in [*files, *staging.directories]:
        check_path(path)
        assert paths.parent(path) not in files
    assert staging.executable in files


@quick
@given(
    st.lists(typed_paths, max_size=3),
    st.dictionaries(typed_paths, typed_paths, max_size=3),
    st.sampled_from(["", "a", "../b"]),
)
def test_every_result_has_its_own_place_and_one_outside_is_recorded(listed, remaps, initialdir):
    description = f"""
        transfer_output_files = {", ".join(listed)}
        transfer_output_remaps = "{"; ".join(map("=".join, remaps.items()))}"
        initialdir = {initialdir}
    """.replace("$$", "")
    with tempfile.TemporaryDirectory() as root:
        try:
            plan = JobFolder(Path(root, "job")).plan(description)
        except DescriptionError:
            return
    returned = ["x", "y", "a/x", "a/b/x", "b/x"]
    pairs = Destinations(next(plan.jobs(1))).of_all(returned)
    assert {path for path, _ in pairs} >= set(returned)
    assert len({place for _, place in pairs}) == len(pairs)
    recorded = outside_destinations(plan)
    assert all(is_recorded(place, recorded) for _, place in pairs if paths.is_outside(place))

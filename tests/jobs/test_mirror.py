import pytest

from portal.jobs import actions, mirror
from roost.protocol import Content
from tests.dispatch.simulation import Simulation


@pytest.fixture
def sim(alice):
    return Simulation(alice)


@pytest.fixture
def share(tmp_path, settings):
    settings.ROOST_MIRROR = str(tmp_path / "share")
    (tmp_path / "share").mkdir(0o750)
    return tmp_path / "share"


def mirrored(share):
    mirror.mirror_due()
    files = (path for path in share.rglob("*") if path.is_file())
    return {path.relative_to(share).as_posix(): path.read_bytes() for path in files}


def test_results_are_laid_out_by_user_and_batch_with_names_that_windows_can_hold(sim, share):
    machine = sim.machine()
    batch = sim.submit("output = ../out.$(Process)\nqueue 2", name="../a: b")
    machine.end(files={"A.txt": b"0", "con": b"c"}, stdout=Content(data=b"said"))
    assert mirrored(share) == {}
    machine.end(files={"a.txt": b"1", "x?": b"q"})
    top = f"alice/{batch.pk} .._a_ b"
    assert mirrored(share) == {
        f"{top}/{batch.pk}.0/A.txt": b"0",
        f"{top}/{batch.pk}.1/a.txt": b"1",
        f"{top}/_con": b"c",
        f"{top}/x_": b"q",
        f"{top}/{batch.pk}.0/out.0": b"said",
        f"{top}/{batch.pk}.1/out.1": b"",
    }
    assert (share / top / "x_").stat().st_mode & 0o777 == 0o640


def test_a_rerun_replaces_what_changed_and_a_deleted_copy_stays_deleted(sim, share):
    machine = sim.machine()
    batch = sim.submit()
    machine.end(files={"r": b"old"})
    (path,) = mirrored(share)
    sim.do(actions.rerun, sim.user, batch)
    machine.end(files={"r": b"new"})
    assert mirrored(share) == {path: b"new"}
    (share / path).unlink()
    assert mirrored(share) == {}


def test_a_link_in_the_share_is_not_followed_and_the_copy_is_made_once_it_is_gone(sim, share):
    outside = share.parent / "outside"
    outside.mkdir()
    (share / "alice").symlink_to(outside)
    machine = sim.machine()
    batch = sim.submit()
    machine.end(files={"r": b"1"})
    mirror.mirror_due()
    assert not any(outside.iterdir())
    assert f"Batch {batch.pk} is not mirrored" in mirror.health.problem
    (share / "alice").unlink()
    assert (list(mirrored(share).values()), mirror.health.problem) == ([b"1"], "")


def test_a_share_that_is_not_mounted_is_not_made(sim, share):
    share.rmdir()
    machine = sim.machine()
    sim.submit()
    machine.end(files={"r": b"1"})
    mirror.mirror_due()
    assert not share.exists()

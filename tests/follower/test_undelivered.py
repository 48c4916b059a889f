"""A result that cannot be delivered holds up no other, and is never passed over in silence."""

import hashlib

import pytest

from portal.jobs import actions
from portal.storage.models import Blob, Damage
from roost.follower import logbook
from roost.shims import wait
from roost.shims.flags import Arguments
from roost.userlog.reading import Code


def store(content, as_if=None):
    Blob.objects.filter(pk=hashlib.sha256(as_if or content).hexdigest()).update(data=content)
    Damage.objects.all().delete()


@pytest.fixture
def batch(desk, sim):
    machine, batch = sim.machine(), desk.submit("queue 2")
    machine.end(files={"same": b"bad", "a": b"a"})
    machine.end(files={"same": b"later", "b": b"b"})
    store(b"rot", as_if=b"bad")
    batch.machine = machine
    return batch


def test_the_rest_arrives_and_the_loss_is_told_once_before_the_end(desk, batch, monkeypatch, capfd):
    with monkeypatch.context() as patch:  # as if killed between the files and the log
        patch.setattr(logbook, "record", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            desk.follow()
    desk.follow()
    assert desk.files() == {"a": b"a", "b": b"b", "same": b"later"}
    assert [code for proc, code in desk.codes() if proc == 0] == [0, 1, 21, 5]
    assert [code for proc, code in desk.codes() if proc == 1] == [0, 1, 5]
    told = f'"same" of job {batch.pk}.0 was not delivered'
    (row,) = desk.following.list()
    assert (row.state, told in row.problem) == ("stopped", True)
    assert not desk.following.catch_up(batch.pk)
    wait._run(Arguments([], [str(desk.folder / "job.log")]))
    assert told in capfd.readouterr().err
    assert desk.following.stop(batch.pk) == 1
    assert (desk.following.list(), desk.following.catch_up(batch.pk)) == ([], True)


def test_once_mended_it_comes_without_replacing_a_later_jobs(desk, batch):
    desk.follow()
    store(b"bad")
    desk.following.add(batch.pk)
    desk.follow()
    assert desk.files() == {"a": b"a", "b": b"b", "same": b"later", f"{batch.pk}.0/same": b"bad"}
    assert desk.states() == {batch.pk: "done"}
    assert desk.codes().count((0, Code.TERMINATED)) == 1


def test_a_rerun_makes_up_for_it(desk, sim, batch):
    desk.follow()
    batch.refresh_from_db()
    sim.do(actions.rerun, sim.user, batch, [0])
    batch.machine.end(files={"same": b"anew"})
    desk.following.add(batch.pk)
    desk.follow()
    assert (desk.files()["same"], desk.states()) == (b"anew", {batch.pk: "done"})

"""The follower's rules, in this process."""

import errno
import itertools
import os
import shutil
import time
from datetime import timedelta

import pytest

from portal.accounts.actions import create_token
from portal.jobs import actions, feed
from portal.jobs.models import Batch
from roost import RoostError, follower, login
from roost.follower import places, rounds, shelf
from roost.protocol import Content
from roost.userlog import appending
from tests.follower.desk import URL

SUBMIT, EXECUTE, END = 0, 1, 5


class Killed(BaseException):
    pass


def test_the_submit_events_are_there_at_once(desk, monkeypatch):
    monkeypatch.setattr(feed, "PAGE_EVENTS", 3)
    desk.submit("queue 70\nlog = logs/$(Process).log\nqueue 3")
    assert desk.codes() == [(proc, SUBMIT) for proc in range(70)]
    assert desk.codes("logs/72.log") == [(72, SUBMIT)]
    assert desk.starts == [places.home()]


def test_outputs_are_in_place_before_their_event(desk, sim, monkeypatch):
    machine, batch = sim.machine(), desk.submit("output = o/$(Process).txt\nqueue")
    machine.end(files={"r.txt": b"r"}, stdout=Content(data=b"said"))
    append, seen = appending.append, []
    monkeypatch.setattr(appending, "append", lambda *it: (seen.append(desk.files()), append(*it)))
    desk.follow()
    assert seen == [{"r.txt": b"r", "o/0.txt": b"said"}]
    assert desk.codes() == [(0, SUBMIT), (0, EXECUTE), (0, END)]
    assert desk.states() == {batch.pk: "done"}


def test_a_follower_that_is_killed_at_any_step_leaves_the_same_folder(
    desk, sim, tmp_path, monkeypatch
):
    monkeypatch.setattr(feed, "PAGE_EVENTS", 3)
    machine = sim.machine()
    desk.submit("dagman_log = second.log\nqueue 3")
    for proc in range(3):
        machine.end(files={"same.txt": b"%d" % proc} if proc else {})
    saved = {each: each.with_suffix(".saved") for each in (desk.folder, tmp_path / "data")}
    for folder, copy in saved.items():
        shutil.copytree(folder, copy)

    def outcome(kill_at):
        for folder, copy in saved.items():
            shutil.rmtree(folder)
            shutil.copytree(copy, folder)
        steps = itertools.count()

        def mortal(action):
            def step(*arguments):
                if next(steps) == kill_at:
                    raise Killed
                action(*arguments)
                if next(steps) == kill_at:
                    raise Killed

            return step

        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", mortal(os.replace))
            patch.setattr(appending, "append", mortal(appending.append))
            try:
                desk.follow()
            except Killed:
                desk.follow()
        logs = [(desk.folder / name).read_text() for name in ("job.log", "second.log")]
        return (desk.files(), logs, sorted(os.listdir(desk.folder))), next(steps)

    expected, steps = outcome(None)
    assert (expected[0]["same.txt"], len(expected[0]), len(desk.codes())) == (b"2", 2, 9)
    for step in range(steps):
        assert outcome(step)[0] == expected, step


def test_the_latest_result_has_a_shared_name_and_none_is_lost(desk, sim):
    machine, batch = sim.machine(), desk.submit("queue 3")
    for content in (b"a", b"b", b"b"):
        machine.end(files={"r": content})
        desk.follow()
    assert desk.files() == {"r": b"b", f"{batch.pk}.0/r": b"a"}


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize("is_prompt", [True, False])
def test_the_latest_of_two_batches_has_a_shared_name(desk, sim, order, is_prompt):
    machine, batches = sim.machine(cpus=2), [desk.submit().pk for _ in order]
    for index in order:
        time.sleep(0.01)  # a file's time may lag the clock by a tick
        claim = next(each for each in machine.claims if each.batch == batches[index])
        machine.end(claim, files={"r": b"%d" % index})
        if is_prompt or index == order[1]:
            desk.follow()
    assert desk.files() == {"r": b"%d" % order[1], f"{batches[order[0]]}.0/r": b"%d" % order[0]}


def test_another_batchs_result_that_its_user_has_edited_is_kept(desk, sim):
    machine, _, second = sim.machine(), desk.submit(), desk.submit()
    machine.end(files={"r": b"first"})
    desk.follow()
    (desk.folder / "r").write_text("mine!")
    os.utime(desk.folder / "r", (2**33, 2**33))
    machine.end(files={"r": b"second"})
    desk.follow()
    assert desk.files() == {"r": b"mine!", f"{second.pk}.0/r": b"second"}


def test_a_file_that_its_user_wrote_meanwhile_is_kept(desk, sim):
    machine, batch = sim.machine(), desk.submit()
    (desk.folder / "r").write_text("mine")
    os.utime(desk.folder / "r", (2**33, 2**33))
    machine.end(files={"r": b"theirs"})
    desk.follow()
    assert desk.files() == {"r": b"mine", f"{batch.pk}.0/r": b"theirs"}
    assert "has changed since the submit" in desk.following.list(all=True)[0].remark


def test_no_log_leaves_the_folder_unless_this_account_named_it(desk, tmp_path):
    desk.submit("log = ../.profile\nqueue")
    assert not (tmp_path / ".profile").exists()
    assert '"../.profile" is not written' in desk.following.list()[0].remark


def test_batches_share_a_log(desk, sim):
    machine = sim.machine(cpus=2)
    batches = [desk.submit(), desk.submit()]
    for _ in batches:
        machine.end()
        desk.follow()
    assert [code for _, code in desk.codes()] == [SUBMIT, SUBMIT, EXECUTE, END, EXECUTE, END]


def test_more_batches_than_one_request_takes_are_all_served(desk, sim, monkeypatch):
    monkeypatch.setattr(rounds, "MAX_BATCHES", 2)
    monkeypatch.setattr(feed, "PAGE_EVENTS", 2)
    batches = [desk.submit() for _ in range(5)]
    for batch in batches[2:]:
        sim.do(actions.remove, sim.user, batch)
    desk.follow()
    assert list(desk.states().values()) == ["following"] * 2 + ["done"] * 3


def test_a_portal_that_is_down_is_waited_for(desk, sim):
    machine, batch = sim.machine(), desk.submit()
    machine.end()
    desk.is_down = True
    desk.follow()
    (row,) = desk.following.list()
    assert (row.state, "Cannot reach the portal" in row.problem) == ("waiting", True)
    desk.is_down = False
    desk.follow()
    assert (desk.states(), desk.codes()[-1]) == ({batch.pk: "done"}, (0, END))


def test_a_full_disk_holds_back_the_event_and_no_other_batch(desk, sim, monkeypatch):
    machine = sim.machine(cpus=2)
    stuck, other = desk.submit(), desk.submit("log = other.log\nqueue")
    machine.end(files={"r": b"r"})
    machine.end()

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("roost.follower.delivery.install", full)
        desk.follow()
    assert desk.states() == {stuck.pk: "waiting", other.pk: "done"}
    assert "No space left" in desk.following.list()[0].problem
    assert desk.codes() == [(0, SUBMIT)]
    desk.follow()
    assert (desk.files(), desk.codes()[-1]) == ({"r": b"r"}, (0, END))


def test_a_missing_folder_is_not_made_again_but_is_served_once_back(desk, sim, tmp_path):
    machine, batch = sim.machine(), desk.submit()
    desk.folder.rename(tmp_path / "away")
    machine.end(files={"r": b"r"})
    desk.follow()
    desk.starts.clear()
    follower.resume()
    assert (desk.folder.exists(), desk.states(), desk.starts) == (False, {batch.pk: "waiting"}, [])
    assert not desk.following.catch_up(batch.pk)
    (tmp_path / "away").rename(desk.folder)
    follower.resume()
    desk.follow()
    assert (len(desk.starts), desk.files(), len(desk.codes())) == (1, {"r": b"r"}, 3)


def test_a_folder_that_stays_away_is_given_up(desk, sim, monkeypatch):
    monkeypatch.setattr(shelf, "PARKED_SECONDS", -1)
    batch = desk.submit()
    shutil.rmtree(desk.folder)
    sim.do(actions.hold, sim.user, batch)
    desk.follow()
    follower.resume()
    assert desk.states() == {batch.pk: "stopped"}


def test_a_moved_folder_goes_on_in_its_log_and_a_new_one_gets_all(desk, sim, tmp_path):
    machine, batch = sim.machine(), desk.submit()
    machine.end(files={"r": b"r"})
    desk.folder = desk.folder.rename(tmp_path / "moved")
    for folder in (desk.folder, tmp_path / "new" / "copy"):
        desk.folder = folder
        desk.following.add(batch.pk, folder)
        desk.follow()
        assert (desk.files(), len(desk.codes())) == ({"r": b"r"}, 3)


def test_a_revoked_token_is_mended_by_a_login_of_the_same_user(desk, sim, bob):
    machine, batch = sim.machine(), desk.submit()
    machine.end()
    desk.token_row.delete()
    login.save(URL, create_token(bob, "other")[1])
    desk.follow()
    desk.starts.clear()
    follower.resume()
    (row,) = desk.following.list()
    assert (row.state, f"roost login {URL}" in row.problem, desk.starts) == ("waiting", True, [])
    login.save(URL, create_token(sim.user, "new")[1])
    desk.follow()
    assert desk.states() == {batch.pk: "done"}


def test_a_batch_of_the_same_number_on_another_portal_is_not_taken_for_ours(desk, sim):
    machine, batch = sim.machine(), desk.submit()
    machine.end(files={"r": b"r"})
    Batch.objects.update(created=batch.created + timedelta(seconds=1))
    desk.follow()
    assert (desk.states(), desk.files(), len(desk.codes())) == ({batch.pk: "stopped"}, {}, 1)


def test_a_stopped_batch_goes_on_where_it_was_and_keeps_no_token(desk, sim):
    machine, batch = sim.machine(), desk.submit()
    assert desk.following.stop(batch.pk) == 1
    machine.end(exit_code=1)
    desk.follow()
    kept = b"".join(each.read_bytes() for each in places.home().rglob("*") if each.is_file())
    assert (len(desk.codes()), desk.token.encode() in kept) == (1, False)
    sim.do(actions.rerun, sim.user, batch)
    machine.end()
    desk.following.add(batch.pk)
    desk.follow()
    assert [code for _, code in desk.codes()] == [SUBMIT, EXECUTE, END] * 2


def test_only_its_owner_follows_a_batch(desk, sim, bob):
    type(bob).objects.filter(pk=sim.user.pk).update(is_admin=True)
    with pytest.raises(RoostError, match="Only bob may follow"):
        desk.following.add(sim.submit(user=bob).pk, desk.folder)

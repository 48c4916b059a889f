import os
import time

import pytest

import roost
from agent import cli, desk


@pytest.fixture
def notes(tmp_path, monkeypatch):
    monkeypatch.setenv(desk.FOLDER_VARIABLE, str(tmp_path))
    return tmp_path


def test_a_pause_lasts_an_hour_and_a_later_one_replaces_it(notes):
    assert desk.paused_seconds() == 0
    desk.pause()
    assert 3500 < desk.paused_seconds() <= 3601
    desk.pause(5)
    assert 200 < desk.paused_seconds() <= 301
    desk.resume()
    assert (desk.paused_seconds(), list(notes.iterdir())) == (0, [])


@pytest.mark.parametrize("age", [3601, -30 * 86400])
def test_a_note_that_is_over_or_dated_far_ahead_pauses_nothing(notes, age):
    desk.pause()
    (note,) = notes.iterdir()
    os.utime(note, (time.time() - age,) * 2)
    assert desk.paused_seconds() == 0


def test_a_job_cannot_pause_its_machine(notes):
    desk.pause()
    assert desk.paused_seconds(job_uids=[os.getuid()]) == 0


@pytest.mark.parametrize("minutes", ["0", "-1", "nan", "1441", "soon"])
def test_an_impossible_length_is_refused(notes, minutes, capsys):
    with pytest.raises(SystemExit):
        cli.parser().parse_args(["pause", f"--minutes={minutes}"])
    assert "up to 1440" in capsys.readouterr().err


def test_a_pause_that_cannot_be_written_says_so(notes, monkeypatch, capsys):
    monkeypatch.setenv(desk.FOLDER_VARIABLE, str(notes / "absent"))
    given = cli.parser().parse_args(["pause"])
    assert given.act(given) == 2
    assert "Has the Roost agent been started" in capsys.readouterr().err


def test_the_command_pauses_a_linux_machine_until_it_is_resumed(pool, notes):
    def command(word):
        given = cli.parser().parse_args([word])
        assert given.act(given) == 0

    pool.add_agent("desk", ROOST_DESK=str(notes))
    with roost.Client(pool.url, pool.token) as client:
        command("pause")
        pool.wait_until(lambda: "owner has paused" in client.machines()[0].note, "the pause")
        command("resume")
        pool.wait_until(lambda: client.machines()[0].state == "idle", "the end of the pause")

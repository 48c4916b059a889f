import errno

import pytest

from roost import locks
from roost.userlog import appending
from roost.userlog.reading import LogReader


def event(batch, text="Job was released."):
    return f"013 ({batch:03}.000.000) 2026-01-02 03:04:05 {text}\n\tWhy ...\n...\n"


OURS = [event(1), event(1), event(1, "é")]


@pytest.mark.parametrize("before", ["", event(1)], ids=["new", "has-the-same-event"])
@pytest.mark.parametrize("others", [[], [event(2)]], ids=["alone", "shared"])
def test_a_writer_that_is_cut_off_at_any_byte_ends_with_each_event_once(tmp_path, before, others):
    log, whole = tmp_path / "log", "".join(OURS).encode()
    for cut in range(len(whole) + 1):
        log.write_text(before)
        mark, reader = appending.mark(log), LogReader(log)
        log.write_bytes(before.encode() + whole[:cut])
        seen = reader.read()
        appending.append(log, others)
        appending.append(log, OURS, mark)
        raw = [each.raw for each in seen + reader.read()]
        assert "".join(raw) == log.read_text(encoding="utf-8")
        assert [each for each in raw if each not in others] == [before] * bool(before) + OURS
        assert [each for each in raw if each in others] == others


@pytest.mark.parametrize("text", ["my notes", "my notes\n", "2026 was a year", event(3) + "x\n"])
def test_other_text_is_kept_and_hides_no_event(tmp_path, text):
    log = tmp_path / "log"
    log.write_text(text)
    for again_from in (None, appending.mark(log)):
        appending.append(log, [event(1)], again_from)
    assert log.read_text().startswith(text)
    assert [each.batch for each in LogReader(log).read() if each.batch != 3] == [1]


def test_a_log_from_windows_is_left_as_it_is(tmp_path):
    log, theirs = tmp_path / "log", event(2).replace("\n", "\r\n").encode()
    log.write_bytes(theirs)
    appending.append(log, [event(1)])
    assert log.read_bytes() == theirs + event(1).encode()


def test_a_log_on_a_share_without_locks_is_written(tmp_path, monkeypatch):
    def refuse(descriptor):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(locks, "take", refuse)
    appending.append(tmp_path / "log", OURS)
    assert len(LogReader(tmp_path / "log").read()) == len(OURS)


def test_a_log_that_another_is_writing_is_not_touched(tmp_path, monkeypatch):
    monkeypatch.setattr(appending, "_LOCK_SECONDS", 0)
    log = tmp_path / "log"
    log.write_text(event(2)[:20])
    with locks.holding(log, 0), pytest.raises(TimeoutError):
        appending.append(log, OURS)
    assert log.read_text() == event(2)[:20]

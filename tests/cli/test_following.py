import pytest

from roost import Client, Unreachable, WaitTimeout
from roost.client import watching
from roost.records import LogPiece
from tests.cli.fake_portal import HANG_UP, Raw, batch, in_turn


def piece(attempt, offset, data, state="running", attempts=None, **fields):
    about = {"size": offset + len(data), "open": state == "running"} | fields
    return LogPiece(
        attempt=attempt,
        offset=offset,
        data=data,
        job_state=state,
        job_attempts=attempts or attempt,
        **about,
    )


def follow(*script, offset=0):
    """`script` has what the reader must ask for, each with its answer."""
    remaining, notices = list(script), []

    def read(*asked):
        expected, answer = remaining.pop(0)
        assert asked == expected
        if isinstance(answer, Exception):
            raise answer
        return answer

    text = b"".join(watching.Tail(read, None, offset, notices.append).to_the_end())
    assert not remaining
    return text, notices


def test_a_log_is_followed_through_start_restart_retry_and_end():
    text, notices = follow(
        ((None, -5), piece(0, 0, b"", "idle")),
        ((1, 0), piece(1, 0, b"a", attempts=1)),
        ((1, 1), Unreachable("down")),
        ((1, 1), piece(1, 1, b"b", attempts=3, open=False)),
        ((2, 0), piece(2, 0, b"c", attempts=3, open=False)),
        ((3, 0), piece(3, 0, b"d", "completed", size=2)),
        ((3, 1), piece(3, 1, b"e", "completed")),
        offset=-5,
    )
    assert text == b"abcde"
    assert notices[1:] == ["Attempt 2 follows.", "Attempt 3 follows."]


def test_a_gap_is_filled_from_the_whole_log_if_the_job_ends_soon():
    script = ((None, 0), piece(1, 3, b"d")), ((1, 0), piece(1, 0, b"abcd", "failed"))
    assert follow(*script) == (b"abcd", [])


def test_a_lasting_gap_is_named(monkeypatch):
    monkeypatch.setattr(watching, "GAP_SECONDS", 0)
    text, notices = follow(((None, 0), piece(1, 3, b"d")), ((1, 4), piece(1, 4, b"", "removed")))
    assert text == b"d"
    assert notices[0].startswith("3 bytes are left out")


def test_a_held_jobs_last_words_are_awaited():
    script = ((None, 0), piece(1, 0, b"a", "held", open=True)), ((1, 1), piece(1, 1, b"b", "held"))
    assert follow(*script)[0] == b"ab"


def test_a_wait_outlasts_a_portal_that_is_down_for_a_while(portal):
    answers = batch(idle=1), HANG_UP, Raw(502), batch(running=1), batch(completed=1)
    portal.routes["batches/7/wait/"] = in_turn(*answers)
    with Client() as client:
        assert client.wait(7).completed == 1


def test_a_timeout_while_the_portal_is_down_is_a_timeout(portal):
    portal.routes["*"] = lambda _: HANG_UP if portal.asked[1:] else batch(idle=1)
    with Client() as client, pytest.raises(WaitTimeout) as raised:
        client.wait(7, 0.2)
    assert raised.value.batch.idle == 1


@pytest.mark.parametrize(
    ("state", "status"), [("completed", 0), ("failed", 1), ("held", 1), ("removed", 1), ("idle", 3)]
)
def test_waits_exit_code_says_how_the_batch_ended(roost, portal, state, status):
    portal.routes["*"] = batch(**{state: 1})
    assert f'"{state}": 1' in roost("wait", "7", "--timeout", "0", "--json", status=status).stdout

from contextlib import closing

import msgspec

from agent.journal import SLACK_BYTES, Journal
from roost.protocol import Content, Ended, Outcome


def add(journal, number, size=0):
    stdout = Content(data=bytes(size))
    report = Ended(attempt=f"{number:032x}", outcome=Outcome.EXITED, stdout=stdout)
    journal.add(report.attempt, msgspec.json.encode(report))
    return report


def recovered(path):
    with closing(Journal(path)) as journal:
        return journal.recover()


def test_a_write_that_was_cut_off_costs_no_other_result(tmp_path):
    path = tmp_path / "journal"
    with closing(Journal(path)) as journal:
        first = add(journal, 1)
    path.write_bytes(path.read_bytes() + b'{"type":"ended","att\xff')
    with closing(Journal(path)) as journal:
        assert journal.recover() == [first]
        second = add(journal, 2)
        (tmp_path / "at-a-crash").write_bytes(path.read_bytes())
    assert recovered(tmp_path / "at-a-crash") == recovered(path) == [first, second]


def test_the_journal_stays_small_and_keeps_what_is_not_acknowledged(tmp_path):
    path = tmp_path / "journal"
    with closing(Journal(path)) as journal:
        waiting = add(journal, 0)
        for number in range(1, 200):
            journal.forget([add(journal, number, 30_000).attempt])
        assert path.stat().st_size < 1.1 * SLACK_BYTES
    assert recovered(path) == [waiting]

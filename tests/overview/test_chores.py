from contextlib import nullcontext
from types import SimpleNamespace

import pytest
from django.db import OperationalError

from portal import chore_faults, housekeeping
from portal.overview import attention

CHORE = "portal.audit.trail.prune"


@pytest.fixture
def run(db, settings, tmp_path, monkeypatch):
    settings.ROOST_DATA = tmp_path
    monkeypatch.setattr(housekeeping, "stopping", type(housekeeping.stopping)())
    monkeypatch.setattr(housekeeping.connection, "close_if_unusable_or_obsolete", lambda: None)
    monkeypatch.setattr(attention, "has_no_dispatcher", lambda: False)

    def run(at, error=None, granted=True):
        def chore():
            if error:
                raise error

        monkeypatch.setattr(CHORE, chore)
        monkeypatch.setattr(chore_faults, "time", SimpleNamespace(time=lambda: at))
        housekeeping.run(CHORE, nullcontext(granted))
        return [each.message for each in attention.concerns(2**40, 2**40) if CHORE in each.message]

    return run


@pytest.mark.parametrize("redis", ["", "redis://unused"], ids=["embedded", "production"])
@pytest.mark.parametrize("error", [KeyError("private"), OperationalError("private")])
def test_a_chore_that_keeps_failing_is_named_until_it_works(run, settings, redis, error):
    settings.ROOST_REDIS_URL = redis
    assert run(0, error) == run(30, error) == []
    [told] = run(60, error)
    assert type(error).__name__ in told
    assert "private" not in told
    assert run(70, granted=False) == [told]
    assert run(90) == run(200, error) == []


def test_a_data_folder_that_cannot_be_written_stops_no_chore(run, settings, tmp_path):
    settings.ROOST_DATA = tmp_path / "gone"
    assert run(0, KeyError()) == run(60, KeyError()) == run(90) == []

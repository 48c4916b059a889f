"""Moves a batch's cursor on together with its user logs, so that each event is written once."""

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from roost.client import receipts
from roost.client.placing import Placer
from roost.feed_records import Cursor, News
from roost.long_paths import reachable
from roost.userlog import appending, wording

from . import undelivered
from .shelf import Follow, Shelf, Undelivered, Unwritten
from .syncing import sync

_REMEMBERED_LOGS = 20


class Brought(NamedTuple):
    """What became of the results in some news."""

    remark: str = ""  # if one is not where the description says, or nodes clash
    missed: Sequence[Undelivered] = ()
    settled: Container[undelivered.Key] = ()  # missed earlier, and now delivered or outdated


_NOTHING = Brought()


def current(shelf: Shelf, key: str) -> Follow | None:
    """Its state, once what a killed writer left half done is finished."""
    with shelf.locked():
        return _settled(shelf, key)


def record(
    shelf: Shelf, key: str, url: str, since: Cursor, news: News, brought: Brought = _NOTHING
) -> bool:
    """False if another process has moved on from `since`, or has stopped the following."""
    with shelf.locked():
        follow = _settled(shelf, key)
        if follow is None or follow.cursor != since:
            return False
        follow.cursor, follow.problem = news.cursor, ""
        follow.remark = brought.remark or follow.remark
        owed = (it for it in follow.undelivered if undelivered.key_of(it) not in brought.settled)
        follow.undelivered = [*owed, *brought.missed]
        follow.unwritten = [
            Unwritten(os.fsencode(log), appending.mark(reachable(log)), events)
            for log, events in _worded(follow, news, urlsplit(url).netloc, brought.missed).items()
        ]
        shelf.save(key, follow)
        _write(shelf, key, follow, again=False)
    return True


def receipt_of(follow: Follow) -> receipts.Receipt:
    """Without one, no file is old enough to be overwritten."""
    return receipts.load(Path(os.fsdecode(follow.receipt))) or receipts.Receipt(0)


def require_folder(follow: Follow) -> str:
    """A folder that its user has deleted is never made again."""
    root = os.fsdecode(follow.directory)
    if not os.path.isdir(root):
        raise FileNotFoundError(0, "The folder is gone", root)
    return root


def _settled(shelf: Shelf, key: str) -> Follow | None:
    follow = shelf.load(key)
    if follow:
        _write(shelf, key, follow, again=True)
    return follow


def _write(shelf: Shelf, key: str, follow: Follow, again: bool) -> None:
    if not follow.unwritten:
        return
    require_folder(follow)
    logs = [reachable(os.fsdecode(each.log)) for each in follow.unwritten]
    for directory in set(map(os.path.dirname, logs)):
        os.makedirs(directory, exist_ok=True)
    for log, each in zip(logs, follow.unwritten, strict=True):
        appending.append(log, each.events, each.mark if again else None)
    sync(logs)
    follow.unwritten, follow.problem = [], ""
    shelf.save(key, follow)


def _worded(
    follow: Follow, news: News, portal: str, missed: Sequence[Undelivered]
) -> dict[str, list[str]]:
    batch, by_log = news.cursor.batch, defaultdict[str, list[str]](list)
    placer = Placer(batch, (), require_folder(follow), receipt_of(follow))

    @cache
    def located(name: str) -> str | None:
        path = placer.locate(name)
        if path is None or (os.path.exists(path) and not os.path.isfile(path)):
            why = "it is no plain file" if path else "this account did not name it at submit"
            follow.remark = f'The log "{name}" is not written: {why}.'
            return None
        if len(follow.logs) < _REMEMBERED_LOGS and name not in follow.logs:
            follow.logs.append(name)
        return path

    def add(names: Iterable[str], told: Iterable[wording.Worded], procs: range) -> None:
        logs = dict.fromkeys(filter(None, map(located, names)))
        for worded in told if logs else ():
            for log in logs:
                by_log[log] += worded.of_jobs(batch, procs)

    own = [f"{news.workflow.file}.dagman.log"] if news.workflow else []
    if own and not follow.workflow_runs and (news.events or news.active):
        follow.workflow_runs = True
        started = news.events[0].at if news.events else datetime.now(UTC)
        add(own, wording.workflow_start(started, portal), range(1))
    lacking = defaultdict[tuple[int, int], list[str]](list)
    for each in missed:
        lacking[each.result.proc, each.result.attempt].append(undelivered.sentence(batch, each))
    for event in news.events:
        nodes = [f"{news.workflow.file}.nodes.log"] if news.workflow and event.node else []
        procs = range(event.proc, event.proc + event.count)
        told = list(wording.word(event, portal, follow.running))
        if event.run and event.run.results:
            faults = lacking.pop((event.proc, event.run.number), [])
            errors = [wording.undelivered(event.at, portal, fault) for fault in faults]
            told[-1:-1] = errors  # a reader may stop at the job's end
            add(own, errors, range(1))
        add([*event.logs, *nodes], told, procs)
    if follow.workflow_runs and news.workflow and news.workflow.ended:
        follow.workflow_runs = False
        # Its log is written last, since a script that waits for it goes on to read the others.
        add(own, [wording.workflow_end(news.workflow.ended, news.workflow)], range(1))
        if last := located(own[0]):
            by_log[last] = by_log.pop(last)
    return by_log

"""Uploads, results and the passing of time, for tests of what is kept and what goes."""

import io
from contextlib import contextmanager
from datetime import timedelta
from unittest.mock import patch

from django.db import connection, transaction
from django.db.models import F
from django.utils import timezone

from portal.jobs import submission
from portal.space import collector, quotas, retention
from portal.storage import blobs, clock, folders, intake
from portal.storage.models import Blob, Clock
from portal.storage.store import store
from roost.manifest import Entry, Manifest
from roost.protocol import Content, OutputFile
from roost.submit.source import Source
from tests.storage.clients import noise, sha

SCRIPT = b"#!/bin/sh\n"
INPUT, RESULT, OTHER = (noise(40_000, seed) for seed in range(3))  # too large for rows
SOURCE = Source(text="executable = run.sh\ntransfer_input_files = in.bin\nqueue\n")


def send(holder, *contents):
    """As a client does: it asks first."""
    known = blobs.reserve(holder, map(sha, contents))
    with intake.taking_in(holder, "files") as taking:
        for content in contents:
            if sha(content) not in known:
                taking.add_unnamed(io.BytesIO(content), len(content))


def upload(user, files=None):
    files = files or {"run.sh": SCRIPT, "in.bin": INPUT}
    send(blobs.user_holder(user.pk), *files.values())
    entries = [Entry(path, sha(content), len(content)) for path, content in files.items()]
    return folders.create(user, Manifest(entries))


def submit(sim, user=None):
    user = user or sim.user
    return sim.do(submission.submit, user, upload(user), SOURCE)


def named(content):
    return [OutputFile(path="out.bin", content=Content(sha256=sha(content)))]


def run(sim, machine, user=None, **ending):
    batch = submit(sim, user)
    send(f"machine:{machine.row.pk}", RESULT)
    machine.end(outputs=named(RESULT), stdout=Content(data=b"a log"), **ending)
    batch.refresh_from_db()
    return batch


def pass_days(days):
    Clock.objects.get_or_create(pk=1)
    Clock.objects.update(seconds=F("seconds") + days * clock.DAY)


def jump(days):
    """The wall clock is suddenly that much later."""
    clock.tick()
    Clock.objects.update(seen=F("seen") - timedelta(days=days))
    clock.tick()
    return patch.object(timezone, "now", return_value=timezone.now() + timedelta(days=days))


def collect():
    collector.finish_deletions(60)
    collector.collect(60)


def settle():
    """Long enough for all that is unused to go."""
    for _ in range(2):
        pass_days(8)
        retention.advance()
        collect()
    collect()


def used(user):
    return quotas.used_by([user.pk])[user.pk]


def is_gone(content):
    return not Blob.objects.filter(pk=sha(content)).exists() and not store().exists(sha(content))


def is_readable(user, content):
    held = blobs.held_sizes(blobs.user_holder(user.pk), [sha(content)])
    return bool(held) and blobs.read(sha(content)) == content


@contextmanager
def before_each_transaction(act):
    """Transactions are where another process can get in between."""
    depth, enter, busy = len(connection.atomic_blocks), transaction.Atomic.__enter__, []

    def entering(atomic):
        if len(connection.atomic_blocks) == depth and not busy:
            busy.append(True)
            act()
            busy.clear()
        return enter(atomic)

    with patch.object(transaction.Atomic, "__enter__", entering):
        yield

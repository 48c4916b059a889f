"""Moves a leaver's things a chunk at a time. It can stop anywhere, and go on after a restart."""

import itertools
import math
import time

import msgspec
from django.db.models import F

from portal import housekeeping
from portal.audit import trail
from portal.db import write
from portal.jobs import moves, notify
from portal.jobs.models import Batch, Version
from portal.leavers.models import HandOver, Inheritance
from portal.pool.models import Machine
from portal.recipes.models import Template
from portal.storage import blobs, usage
from portal.storage.models import Fingerprint, Folder, Holding
from roost.submit.source import Source

ROWS_PER_CHUNK = 2000
BATCHES_PER_CHUNK = 50


def advance_all() -> None:
    with housekeeping.in_pieces() as piece:
        for order in list(HandOver.objects.order_by("pk")):
            with piece():
                advance(order, math.inf)


def advance(order: HandOver, seconds: float) -> None:
    """Ends only after a round that finds nothing, since running jobs add results meanwhile."""
    deadline = time.monotonic() + seconds
    while True:
        moved = 0
        for move in (_holdings, _folders, _templates, _machines, _open_batch, _finished_batches):
            with write():
                if not HandOver.objects.select_for_update().filter(pk=order.pk).first():
                    return None  # another thread has finished it
                moved += move(order)
        if not moved:
            return _finish(order)
        if time.monotonic() >= deadline or housekeeping.stopping.is_set():
            return None


def _finish(order: HandOver) -> None:
    with write():
        Fingerprint.objects.filter(holder=blobs.user_holder(order.leaver_id)).delete()
        if HandOver.objects.filter(pk=order.pk).delete()[0]:
            trail.record("hand_over.finished", order, actor=order.ordered_by)


def _holdings(order: HandOver) -> int:
    held = Holding.objects.filter(holder=blobs.user_holder(order.leaver_id))
    some = dict(held.values_list("pk", "blob")[:ROWS_PER_CHUNK])
    blobs.grant(blobs.user_holder(order.successor_id), some.values())
    return usage.release(Holding.objects.filter(pk__in=some))


def _folders(order: HandOver) -> int:
    some = Folder.objects.filter(owner=order.leaver_id).values_list("pk", flat=True)
    return Folder.objects.filter(pk__in=list(some[:ROWS_PER_CHUNK])).update(owner=order.successor)


def _templates(order: HandOver) -> int:
    some = list(Template.objects.filter(owner=order.leaver_id).only("name")[:BATCHES_PER_CHUNK])
    theirs = Template.objects.filter(owner=order.successor_id)
    taken = {name.lower() for name in theirs.values_list("name", flat=True)} if some else set()
    for template in some:
        stem = f"{template.name[:100]} (from {order.leaver}"
        numbered = (f"{stem}, {number})" for number in itertools.count(2))
        names = itertools.chain([template.name, f"{stem})"], numbered)
        template.name = next(name for name in names if name.lower() not in taken)
        template.owner = order.successor
        template.save(update_fields=["name", "owner"])
        taken.add(template.name.lower())
    return len(some)


def _machines(order: HandOver) -> int:
    some = list(Machine.objects.filter(owner=order.leaver_id).defer("advert")[:BATCHES_PER_CHUNK])
    for machine in some:
        machine.owner = order.successor
        machine.save(update_fields=["owner"])
        notify.machine_changed(machine.pk)
    return len(some)


def _open_batch(order: HandOver) -> int:
    """One at a time: the dispatcher locks open batches too, and in an order of its own."""
    found = Batch.objects.filter(owner=order.leaver_id, finished=None)
    return _batches(order, list(found.values_list("pk", flat=True)[:1]))


def _finished_batches(order: HandOver) -> int:
    found = Batch.objects.filter(owner=order.leaver_id, finished__isnull=False)
    return _batches(order, list(found.values_list("pk", flat=True)[:BATCHES_PER_CHUNK]))


def _batches(order: HandOver, ids: list[int]) -> int:
    cause = moves.Cause(message=f"From {order.leaver} to {order.successor}.")
    for batch_id in ids:
        row = Batch.objects.filter(pk=batch_id)
        # The key is unique within an owner, and the mail address is the leaver's choice.
        row.update(
            owner=order.successor, revision=F("revision") + 1, idempotency_key="", notify_user=""
        )
        row.update(source=_without_environment(row.values_list("source", flat=True).get()))
        for version in Version.objects.filter(batch=batch_id):
            version.source = _without_environment(version.source)
            version.save(update_fields=["source"])
        Inheritance.objects.get_or_create(batch_id=batch_id, defaults={"submitter": order.leaver})
        moves.record(batch_id, [None], "hand_over", cause)
        notify.batch_changed(batch_id)
    return len(ids)


def _without_environment(stored: str) -> str:
    """What the successor reads, resubmits or saves. The steps keep theirs, for waiting jobs."""
    source = msgspec.json.decode(stored, type=Source)
    answers = source.answers
    answers.environment = {name: None for name, text in answers.environment.items() if text is None}
    answers.imports = {patterns: {} for patterns in answers.imports}
    return msgspec.json.encode(source).decode()

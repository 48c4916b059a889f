"""A machine holds what it has uploaded, so that a report may name it. This lets go afterwards.

A busy machine is never without attempts. So a roll lists those of one moment, and once they have
all reported, whatever it uploaded or asked for before that moment has been named, or never will be.
"""

from collections.abc import Iterator

from django.db.models import Exists, OuterRef, Q, TextField, Value
from django.db.models.functions import Cast, Concat

from portal.jobs.models import LIVE, Attempt
from portal.pool.models import Machine
from portal.storage import bulk, clock, locks
from portal.storage.models import Holding, Upload

from . import references
from .models import Roll

SETTLE_SECONDS = 600  # for an attempt that was stopped just before the roll


def drop_settled() -> Iterator[None]:
    holder = Concat(Value("machine:"), Cast("pk", TextField()), output_field=TextField())
    machines = Machine.objects.annotate(holder=holder)
    holding = machines.filter(Exists(Holding.objects.filter(holder=OuterRef("holder"))))
    for machine, name in list(holding.order_by("?").values_list("pk", "holder")):
        roll = Roll.objects.filter(holder=name).first()
        if roll is None:
            now = clock.now()  # before the attempts are read
            live = Attempt.objects.filter(LIVE, machine=machine).values_list("pk", flat=True)
            Roll.objects.create(holder=name, taken=now, attempts=list(live))
        elif _has_settled(roll):
            yield from _drop(roll)
            roll.delete()
        yield


def _has_settled(roll: Roll) -> bool:
    now = clock.now()
    sending = Upload.objects.filter(holder=roll.holder, touched__gt=now - SETTLE_SECONDS)
    if now - roll.taken < SETTLE_SECONDS or sending.exists():
        return False
    # One that the portal has given up may still report, but most never do.
    awaited = LIVE if now - roll.taken > references.GRACE_SECONDS else Q(reported=False)
    return not any(
        Attempt.objects.filter(awaited, pk__in=some).exists()
        for some in bulk.slices(roll.attempts, references.CHUNK)
    )


def _drop(roll: Roll) -> Iterator[None]:
    old = Holding.objects.filter(Q(wanted__lt=roll.taken) | Q(wanted=None), holder=roll.holder)
    while True:
        with locks.excluding_referrers():
            some = list(old.values_list("blob", flat=True)[: references.CHUNK])
            references.release(roll.holder, some)
        if not some:
            return
        references.drop_blobs(some)
        yield

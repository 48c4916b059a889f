"""How many bytes each holder holds, without adding up all of its holdings each time.

`Total` covers the holdings up to the id `Counted.through`. The few later ones are added when asked
for, so that storing a result updates no counter.
"""

from collections import Counter
from collections.abc import Collection

from django.db import connection
from django.db.models import QuerySet

from portal.storage import bulk, locks
from portal.storage.models import Counted, Holding

ROWS_PER_CHUNK = 5000
_MAX_NAMED = 500
_THROUGH = "COALESCE((SELECT through FROM storage_counted), 0)"
# One statement, and so one snapshot. The `||` keeps SQLite from walking all of a holder's rows;
# the upper bound and the subquery keep PostgreSQL from scanning either table.
_HELD = f"""
    SELECT holder, bytes FROM storage_total WHERE {{wanted}} UNION ALL
    SELECT holder || '', SUM(COALESCE((SELECT size FROM storage_blob WHERE sha256 = blob_id), 0))
    FROM storage_holding WHERE id > {_THROUGH} AND id < {2**62} GROUP BY 1
"""


def held_bytes(holders: Collection[str]) -> Counter[str]:
    named = list(holders) if len(holders) <= _MAX_NAMED else []
    wanted = f"holder IN ({','.join(['%s'] * len(named))})" if named else "TRUE"
    found: Counter[str] = Counter()
    with connection.cursor() as cursor:
        cursor.execute(_HELD.format(wanted=wanted), named)
        for holder, amount in cursor.fetchall():
            found[holder] += int(amount)
    return Counter({holder: found[holder] for holder in holders})


def count_some() -> bool:
    """Brings a chunk of new holdings into the totals. False if there was none."""
    if not Holding.objects.filter(pk__gt=_through()).exists():
        return False
    with locks.excluding_referrers():  # or a lower id could still be committed later
        new = Holding.objects.filter(pk__gt=_through()).order_by("pk")
        rows = list(new.values_list("pk", "holder", "blob__size")[:ROWS_PER_CHUNK])
        if rows:
            _add([(holder, size) for _, holder, size in rows])
            Counted.objects.update_or_create(pk=1, defaults={"through": rows[-1][0]})
    return bool(rows)


def release(holdings: QuerySet[Holding]) -> int:
    """The one way to delete holdings. Runs in the caller's transaction."""
    locks.referring()
    counted = holdings.filter(pk__lte=_through())
    _add([(holder, -size) for holder, size in counted.values_list("holder", "blob__size")])
    deleted = holdings.delete()[0]
    # Never beyond the last row: a copy of the database may count its ids on from that.
    last = Holding.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
    Counted.objects.filter(through__gt=last).update(through=last)
    return deleted


def _through() -> int:
    return Counted.objects.values_list("through", flat=True).first() or 0


def _add(amounts: list[tuple[str, int]]) -> None:
    sums: Counter[str] = Counter()
    for holder, size in amounts:
        sums[holder] += size
    bulk.insert(
        "storage_total (holder, bytes)",
        sorted(sums.items()),
        on_conflict="(holder) DO UPDATE SET bytes = storage_total.bytes + excluded.bytes",
    )

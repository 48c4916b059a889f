"""Steady time: the seconds for which the portal has run. Whatever deletes by age goes by it.

A wall clock that jumps, either way, moves it by two minutes at most, and so does any downtime.
"""

from django.db import connection
from django.db.models import FloatField, Subquery
from django.db.models.functions import Coalesce, Now

from portal import db
from portal.storage.models import Clock

HOUR, DAY = 3600, 86_400
MAX_STEP_SECONDS = 120
SQL = "COALESCE((SELECT seconds FROM storage_clock), 0)"


def now() -> float:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {SQL}")
        return float(cursor.fetchone()[0])


def in_query() -> Coalesce:
    """`now`, without a query of its own."""
    return Coalesce(Subquery(Clock.objects.values("seconds")), 0.0, output_field=FloatField())


def tick() -> None:
    """By the database's wall clock, so that hosts that disagree add nothing."""
    with db.write():
        Clock.objects.get_or_create(pk=1)
        clock = Clock.objects.select_for_update().annotate(wall=Now()).get()
        passed = (clock.wall - clock.seen).total_seconds()
        clock.seconds += min(max(passed, 0), MAX_STEP_SECONDS)
        clock.seen = clock.wall
        clock.save(update_fields=["seconds", "seen"])

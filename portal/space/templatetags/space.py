from typing import Any

from django import template

from portal.jobs.models import Batch
from portal.space import queries
from roost.records import BatchRow

register = template.Library()


@register.inclusion_tag("space/expiry.html")
def expiry(row: BatchRow) -> dict[str, Any]:
    """One line for a batch's head."""
    if not row.finished:
        return {}
    batch = Batch.objects.filter(pk=row.batch).only("name", "finished").first()
    return {"row": batch and queries.stored_batch(batch, measured=False)}

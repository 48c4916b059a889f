"""The filters of the machines' pages."""

from collections import Counter

from django import template

from roost.records import SlotRow

register = template.Library()


@register.filter
def slot_kinds(slots: list[SlotRow]) -> str:
    """As "1 partitionable, 2 static"."""
    kinds = Counter("static" if slot.static else "partitionable" for slot in slots)
    return ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))

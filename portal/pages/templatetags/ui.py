"""The components and filters of every page."""

from datetime import datetime
from functools import cache
from typing import Any

from django import template
from django.forms import BoundField
from django.templatetags.static import static
from django.utils import timezone
from django.utils.html import format_html

register = template.Library()


@register.simple_tag
@cache
def icon(name: str) -> str:
    return format_html(
        '<svg class="icon" aria-hidden="true"><use href="{}#{}"></use></svg>',
        static("icons.svg"),
        name,
    )


@register.simple_tag(takes_context=True)
def nav_link(context: template.RequestContext, path: str, label: str, *also: str) -> str:
    """It is marked on every page under its path, and under those of `also`."""
    current = "page" if context.request.path.startswith((path, *also)) else "false"
    return format_html('<a href="{}" aria-current="{}">{}</a>', path, current, label)


@register.simple_tag
def badge(state: str, label: str = "") -> str:
    return format_html('<span class="badge is-{}">{}</span>', state, label or state)


@register.inclusion_tag("parts/field.html")
def field(bound: BoundField) -> dict[str, Any]:
    return {"field": bound}


@register.inclusion_tag("parts/copyable.html")
def copyable(text: str, label: str) -> dict[str, Any]:
    return {"text": text, "label": label}


@register.simple_tag
def meter(used: float, size: float, state: str = "running") -> str:
    """SVG, because the Content-Security-Policy allows no width in a style attribute."""
    return format_html(
        '<svg class="bar thin" aria-hidden="true"><rect class="is-{}" width="{}%" height="100%">'
        "</rect></svg>",
        state,
        f"{min(100 * used / size, 100) if size else 0:.1f}",
    )


def _time(moment: datetime | None, form: str) -> str:
    """The text is absolute, so a part does not change as time passes; the browser rewords it."""
    if moment is None:
        return ""
    shown = f"{timezone.localtime(moment):%Y-%m-%d %H:%M %Z}"
    exact = moment.isoformat(timespec="milliseconds")
    return format_html('<time datetime="{}" data-form="{}">{}</time>', exact, form, shown)


@register.filter
def ago(moment: datetime | None) -> str:
    return _time(moment, "relative")


@register.filter
def clock(moment: datetime | None) -> str:
    return _time(moment, "clock")


@register.filter
def elapsed(moment: datetime | None) -> str:
    return _time(moment, "elapsed")


@register.filter
def duration(seconds: float) -> str:
    if seconds < 59.5:
        return f"{seconds:.2f} s" if seconds < 1 else f"{seconds:.{int(seconds < 10)}f} s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24} d {hours % 24} h"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min {rest} s"


@register.filter
def size(amount: float, unit: str = "B") -> str:
    """In HTCondor's units, where a GB is 1,024 MB. `unit` is that of the amount."""
    units = ["B", "KB", "MB", "GB", "TB", "PB"]
    index = units.index(unit)
    while amount >= 1024 and index < len(units) - 1:
        amount, index = amount / 1024, index + 1
    number = f"{amount:.0f}" if amount >= 100 else f"{amount:.1f}".removesuffix(".0")
    return f"{number}\N{NO-BREAK SPACE}{units[index]}"


@register.filter
def counted(number: int, noun: str) -> str:
    """As "1 job" or "1,200 jobs". An irregular plural follows a comma: "batch,batches"."""
    one, _, many = noun.partition(",")
    return f"{number:,} {one if number == 1 else many or one + 's'}"

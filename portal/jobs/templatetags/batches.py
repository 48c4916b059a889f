"""How counts, commands, requests, events and results are shown."""

import shlex
from collections.abc import Iterator, Mapping
from urllib.parse import quote

from django import template
from django.utils.html import format_html, format_html_join

from portal.pages.templatetags.ui import badge, counted, duration, size
from roost.reasons import Reason
from roost.records import BatchRow, Command, Result

register = template.Library()

_BAR_ORDER = ("completed", "failed", "removed", "running", "held", "idle")
_THINNEST = 0.7  # percent: one failure in a million still shows
_ORDINARY = {Reason.BUSY, Reason.OTHERS_AHEAD, Reason.THROTTLED, Reason.STARTING, Reason.DEFERRED}
# An event's title, and the state whose colour it has.
_EVENTS = {
    "submit": ("Submitted", "idle"),
    "claim": ("Sent", "idle"),
    "start": ("Started", "running"),
    "end": ("Ended", "idle"),
    "requeue": ("Back in the queue", "idle"),
    "retry": ("Queued for a retry", "idle"),
    "hold": ("Held", "held"),
    "release": ("Released", "idle"),
    "remove": ("Removed", "failed"),
    "rerun": ("Queued again", "idle"),
    "edit": ("Edited", "idle"),
    "fix": ("Fixed", "idle"),
    "hand_over": ("Handed over", "idle"),
    "keep": ("Kept", "completed"),
    "let_expire": ("No longer kept", "idle"),
    "bar": ("Machine barred", "held"),
    "trial_passed": ("Trial passed", "completed"),
    "files": ("Warning about its files", "held"),
}


@register.simple_tag
def batch_badge(row: BatchRow) -> str:
    """The one state that says most about the batch."""
    order = ("running", "idle", "held", "failed", "removed")
    state = next((state for state in order if getattr(row, state)), "completed")
    is_partial = state in ("failed", "removed") and getattr(row, state) < row.total
    return badge(state, f"some {state}" if is_partial else state)


@register.filter
def counts(row: BatchRow) -> list[tuple[str, int]]:
    return [(state, getattr(row, state)) for state in _BAR_ORDER]


@register.filter
def ended(row: BatchRow) -> int:
    return row.completed + row.failed + row.removed


def _segments(row: BatchRow) -> Iterator[tuple[str, str, str]]:
    widths = {state: max(100 * n / row.total, _THINNEST) if n else 0 for state, n in counts(row)}
    scale, start = 100 / sum(widths.values()), 0.0
    for state in _BAR_ORDER[:-1]:  # idle jobs are the bare track
        yield state, f"{start:.2f}", f"{widths[state] * scale:.2f}"
        start += widths[state] * scale


@register.simple_tag
def progress_bar(row: BatchRow, kind: str = "") -> str:
    return format_html(
        '<svg class="bar {}" role="progressbar" aria-label="Jobs that have ended"'
        ' aria-valuenow="{}" aria-valuemax="{}">{}</svg>',
        kind,
        ended(row),
        row.total,
        format_html_join(
            "", '<rect class="is-{}" x="{}%" width="{}%" height="100%"></rect>', _segments(row)
        ),
    )


@register.filter
def requests(ad: Mapping[str, str]) -> str:
    """As "4 cores · 8 GB memory". An expression is shown as it is."""
    named = {name.lower(): text for name, text in ad.items()}
    cpus = named.get("requestcpus", "1")
    told = [counted(int(cpus), "core") if _is_number(cpus) else f"{cpus} cores"]
    for kind, unit in ("memory", "MB"), ("disk", "KB"):
        if text := named.get(f"request{kind}"):
            told.append(f"{size(int(text), unit) if _is_number(text) else text} {kind}")
    return " · ".join(told)


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 20


@register.filter
def needs_attention(code: str) -> bool:
    """Whether this reason to wait is more than the queue at work."""
    return code not in _ORDINARY


@register.filter
def gist(reason: str) -> str:
    """Its first line and, where it goes on to quote a log, the last."""
    first, *quoted = reason.strip().splitlines() or [""]
    return " ".join([first, *quoted[-1:]])


@register.filter
def command_line(command: Command) -> str:
    return shlex.join([command.executable, *command.arguments])


@register.filter
def pairs(variables: Mapping[str, str]) -> list[tuple[str, str]]:
    """In a template, `.items` would find a variable that is named "items"."""
    return list(variables.items())


@register.filter
def event_title(kind: str) -> str:
    return _EVENTS[kind][0] if kind in _EVENTS else kind.replace("_", " ").capitalize()


@register.filter
def event_state(kind: str) -> str:
    return _EVENTS[kind][1] if kind in _EVENTS else "idle"


@register.simple_tag
def result_url(result: Result, batch: int) -> str:
    if result.kind == "directory":
        return ""
    place = f"files/{quote(result.path)}" if result.kind == "file" else result.kind
    return f"/jobs/{batch}.{result.proc}/{place}?attempt={result.attempt}"


@register.simple_tag
def preview_url(result: Result, batch: int) -> str:
    place = f"preview/{quote(result.path)}" if result.kind == "file" else f"{result.kind}/preview/"
    return f"/jobs/{batch}.{result.proc}/{place}?attempt={result.attempt}"


@register.filter
def roughly(seconds: float) -> str:
    """An estimate, with no more digits than it deserves."""
    if seconds < 55:
        return f"{max(5, round(seconds / 5) * 5)} s"
    return f"{round(seconds / 60)} min" if seconds < 3570 else duration(round(seconds / 600) * 600)


@register.simple_tag(takes_context=True)
def batch_tab(context: template.Context, name: str, label: str, address: str) -> str:
    current = "page" if context["tab"] == name else "false"
    link = '<a href="/batches/{}/{}" aria-current="{}">{}</a>'
    return format_html(link, context["batch"].pk, address, current, label)

"""Reads and writes the query strings of pages. A value that makes no sense counts as absent."""

from django.http import QueryDict

_MAX_DIGITS = 9  # fits every integer column


def number(query: QueryDict, name: str) -> int | None:
    given = query.get(name, "")
    return int(given) if given.isdecimal() and len(given) <= _MAX_DIGITS else None


def text(query: QueryDict, name: str) -> str:
    return query.get(name, "").strip()


def changed(query: QueryDict, **changes: object) -> str:
    """A link to the same page with these changes. None takes a name away."""
    result = query.copy()
    for name, value in changes.items():
        result.pop(name, None)
        if value is not None:
            result[name] = str(value)
    return f"?{result.urlencode()}"


def pager(query: QueryDict, last: object) -> dict[str, str]:
    """For parts/pager.html. `last` is the key after which the next page starts, if any does."""
    return {
        "first": changed(query, after=None) if "after" in query else "",
        "next": "" if last is None else changed(query, after=last),
    }

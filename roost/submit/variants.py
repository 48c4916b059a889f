"""The files that a name with `$$(...)` may turn out to mean, worked out before any match."""

from collections.abc import Collection, Iterator

from roost.classad import Ad, ParseError, parse

from . import paths, placeholders, platforms
from .files import FileView
from .placeholders import MARK, Placeholder, Unfilled
from .platforms import Platform

_WILDCARD = "\0"


def fill_for(platform: Platform, typed: str, job: Ad, varying: Collection[str]) -> str | None:
    """`typed` with all filled in that the platform decides. None if it has no value there."""

    def value(placeholder: Placeholder) -> str:
        if not _is_decided(placeholder, job, varying):
            return placeholder.text
        return placeholder.value(job, platforms.MACHINE_ADS[platform])

    try:
        return placeholders.fill(typed, value)
    except Unfilled:
        return None


def _is_decided(placeholder: Placeholder, job: Ad, varying: Collection[str]) -> bool:
    if placeholder.name is not None:
        return placeholder.name.lower() in platforms.ATTRIBUTES
    try:
        names = parse(placeholder.expression or "").references
    except ParseError:
        return True
    if names.opaque or names.volatile or names.target - platforms.ATTRIBUTES:
        return False
    others = job.closure(names.all) - platforms.ATTRIBUTES
    return all(name in job and name not in varying for name in others)


def matches(files: FileView, typed: str, base: str) -> list[str]:
    """Typed paths of all that exists and fits, whatever the placeholders become."""
    found = list(_expand(files, typed, base))
    with_defaults = placeholders.fill(
        typed, lambda each: each.text if each.default is None else each.default
    )
    if with_defaults and MARK not in with_defaults and paths.resolve(files, with_defaults, base):
        found.append(with_defaults)
    return found


def _expand(files: FileView, typed: str, base: str) -> Iterator[str]:
    pattern = paths.forward(placeholders.fill(typed, lambda _: _WILDCARD))
    ending = "/" if pattern.endswith("/") else ""
    anchor, names = paths.split_anchor(paths.normalise(pattern))
    found = [anchor]
    for part in names.split("/"):
        pieces = paths.fold(part).split(_WILDCARD)
        found = [
            paths.child(directory, name)
            for directory in found
            for name in files.names(paths.normalise(directory, base))
            if _fits(paths.fold(name), pieces)
        ]
    return (path + ending for path in found if files.kind(paths.normalise(path, base)))


def _fits(name: str, pieces: list[str]) -> bool:
    """Whether `name` is the pieces with anything between them. Hidden files must be asked for."""
    if len(pieces) == 1:
        return name == pieces[0]
    first, *middle, last = pieces
    if not name.startswith(first) or (name.startswith(".") and not first):
        return False
    position = len(first)
    for piece in middle:
        position = name.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return name[position:].endswith(last)

"""The files that a name with `$$(...)` may turn out to mean, worked out before any match."""

import bisect
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from roost.classad import Ad, ParseError, parse
from roost.submit import paths, placeholders
from roost.submit.inputs import Input
from roost.submit.job import Job
from roost.submit.placeholders import MARK, Placeholder, Unfilled

from . import platforms
from .platforms import ANYWHERE, ON_LINUX, ON_WINDOWS, Platform, Platforms
from .remarks import Remarks
from .uploads import Uploads

_WILDCARD = "\0"
_STRING = re.compile(r'"([^"]+)"')
_MAX_COMPARISONS = 2_000_000

# Each set of platforms, with what the templates become there: None where they have no value.
_Fillings = dict[Platforms, dict[str, str | None]]


class Variant(NamedTuple):
    """What a job gets on some platforms. Placeholders that those do not decide are still there."""

    where: Platforms
    executable: str
    inputs: list[Input]


class Variants:
    def __init__(self, uploads: Uploads, remarks: Remarks) -> None:
        self._uploads = uploads
        self._files = uploads.files
        self._remarks = remarks
        self._alternatives: dict[Input, list[Input]] = {}
        self._listings: dict[str, list[tuple[str, str]]] = {}
        self._comparisons = 0

    def of(self, job: Job, named: list[Input], varying: Collection[str]) -> list[Variant]:
        """The variants that have all their files."""
        templates = (job.executable, *(each.typed for each in named if MARK in each.typed))
        if len(templates) == 1 and MARK not in job.executable:
            return [Variant(ANYWHERE, job.executable, named)]
        if any(f"{MARK}[" in each for each in templates):
            fillings = _fillings(templates, Ad.from_text(job.ad), varying)
        else:
            fillings = _fillings_by_name(templates)
        complete, lacking = [], {}
        for where, filled in fillings.items():
            pairs = [(each, made) for each in named for made in _filled(each, filled)]
            absent = (made for each, made in pairs if MARK in each.typed and not self._exists(made))
            if missing := next(absent, None):
                lacking[where] = missing
            else:
                executable = filled[job.executable] or job.executable
                complete.append(Variant(where, executable, [made for _, made in pairs]))
        if lacking:
            self._report(lacking, platforms.permitted_by(job.ad.get("Requirements")))
        return complete

    def alternatives(self, named: Input) -> list[Input]:
        """All that exists and fits a name, whatever its remaining placeholders become."""
        if named not in self._alternatives:
            spellings = dict.fromkeys([*self._matches(named), *_spelled_out(named.typed)])
            kinds = ("file", "directory") if named.command == "transfer_input_files" else ("file",)
            self._alternatives[named] = [
                named._replace(typed=typed)
                for typed in spellings
                if (source := paths.resolve(self._files, typed, named.base)) is not None
                and self._files.kind(source) in kinds
            ]
        return self._alternatives[named]

    def _exists(self, named: Input) -> bool:
        if paths.url_scheme(named.typed):
            return True
        if MARK in named.typed:
            return bool(self.alternatives(named))
        return bool(
            paths.candidates(self._files, named.typed, named.base)
            or self._files.obstacle(named.as_typed)
        )

    def _report(self, lacking: dict[Platforms, Input], permitted: Platforms) -> None:
        without = permitted & frozenset().union(*lacking)
        for system in (permitted, permitted & ON_LINUX, permitted & ON_WINDOWS):
            if not system or not system <= without:
                continue
            named = next(each for where, each in lacking.items() if where & system)
            if system != permitted:
                message = (
                    f'There is no "{named.typed}", so these jobs stay off '
                    f"{platforms.describe(system)}."
                )
                self._remarks.add("note", "missing-variant", named.command, named.typed, message)
            elif MARK in named.typed:
                self._refuse(named, "No file fits", "Put one for each kind of machine there.")
            else:
                self._uploads.report_missing(named)
            return

    def _refuse(self, named: Input, what: str, fix: str) -> None:
        code = "missing-executable" if named.command == "executable" else "missing-input"
        message = f'{what} "{named.typed}" in the job folder. {fix}'
        self._remarks.add("error", code, named.command, named.typed, message)

    def _matches(self, named: Input) -> list[str]:
        pattern = paths.forward(placeholders.fill(named.typed, lambda _: _WILDCARD))
        anchor, names = paths.split_anchor(paths.normalise(pattern))
        found = [anchor]
        for part in names.split("/"):
            if self._comparisons > _MAX_COMPARISONS:
                self._refuse(named, "It takes too long to look for", "Give each job a subfolder.")
                return []
            pieces = paths.fold(part).split(_WILDCARD)
            found = [
                paths.child(directory, name)
                for directory in found
                for name in self._fitting(paths.normalise(directory, named.base), pieces)
            ]
        return [f"{path}/" for path in found] if pattern.endswith("/") else found

    def _fitting(self, directory: str, pieces: list[str]) -> Iterator[str]:
        if directory not in self._listings:
            names = self._files.names(directory)
            self._listings[directory] = sorted((paths.fold(name), name) for name in names)
        listing = self._listings[directory]
        for index in range(bisect.bisect_left(listing, (pieces[0],)), len(listing)):
            folded, name = listing[index]
            if not folded.startswith(pieces[0]) or (len(pieces) == 1 and folded != pieces[0]):
                return
            self._comparisons += 1
            if len(pieces) == 1 or _fits(folded, pieces):
                yield name


def _fillings(templates: tuple[str, ...], job: Ad, varying: Collection[str]) -> _Fillings:
    found = (each for template in templates for each in placeholders.find(template))
    reads = {each: _platform_attributes(each, job, varying) for each in found}
    decided = {each for each, attributes in reads.items() if attributes is not None}

    def fill(template: str, machine: Ad) -> str | None:
        try:
            return placeholders.fill(
                template, lambda each: each.value(job, machine) if each in decided else each.text
            )
        except Unfilled:
            return None

    if not any(reads.values()):
        return {ANYWHERE: {template: fill(template, Ad()) for template in templates}}
    groups: dict[tuple[str | None, ...], list[Platform]] = {}
    for platform, machine in platforms.MACHINE_ADS.items():
        texts = tuple(fill(template, machine) for template in templates)
        groups.setdefault(texts, []).append(platform)
    return {
        frozenset(where): dict(zip(templates, texts, strict=True))
        for texts, where in groups.items()
    }


@lru_cache(maxsize=16)
def _fillings_by_name(templates: tuple[str, ...]) -> _Fillings:
    """Without an expression, the job's own attributes play no part."""
    return _fillings(templates, Ad(), ())


def _platform_attributes(
    placeholder: Placeholder, job: Ad, varying: Collection[str]
) -> frozenset[str] | None:
    """Which of OpSys and Arch it reads; None if it also reads what is not yet known."""
    if placeholder.name is not None:
        return platforms.ATTRIBUTES & {placeholder.name.lower()} or None
    try:
        names = parse(placeholder.expression or "").references
    except ParseError:
        return frozenset()
    if names.opaque or names.volatile or names.target - platforms.ATTRIBUTES:
        return None
    read = job.closure(names.all)
    is_known = all(name in job and name not in varying for name in read - platforms.ATTRIBUTES)
    return read & platforms.ATTRIBUTES if is_known else None


def _filled(named: Input, filled: dict[str, str | None]) -> list[Input]:
    text = filled.get(named.typed)
    if text is None or text == named.typed:
        return [named]
    if named.command != "transfer_input_files":
        return [named._replace(typed=text)]
    entries = placeholders.list_entries(tuple(text.split(",")))
    return [named._replace(typed=each.strip()) for each in entries if each.strip()]


def _spelled_out(typed: str) -> Iterator[str]:
    """The name with the values that its placeholders show: a default, or an expression's strings.

    Unlike a wildcard, those may reach into other folders.
    """
    with_defaults = placeholders.fill(typed, _default)
    options = [with_defaults]
    for each in placeholders.find(with_defaults)[:1]:
        strings = _STRING.findall(each.expression or "")
        options += (with_defaults.replace(each.text, text) for text in strings)
    return (option for option in options if option and MARK not in option)


def _default(placeholder: Placeholder) -> str:
    return placeholder.text if placeholder.default is None else placeholder.default


def _fits(name: str, pieces: list[str]) -> bool:
    """Whether `name` is the pieces with anything between them. Hidden files must be asked for."""
    first, *middle, last = pieces
    if name.startswith(".") and not first:
        return False
    position = len(first)
    for piece in middle:
        position = name.find(piece, position)
        if position < 0:
            return False
        position += len(piece)
    return name[position:].endswith(last)

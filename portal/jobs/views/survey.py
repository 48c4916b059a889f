"""What an uploaded folder offers the submit page: descriptions, programs, tables and patterns."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

from msgspec import Struct

from roost.submit.files import FileView
from roost.submit.source import decode

_MAX_LOOKED_AT = 20_000
_MAX_READ = 60
_MAX_OFFERED = 50
_NAMES_SHOWN = 12
_HEAD_BYTES = 256 * 1024
_DESCRIPTIONS = {".sub", ".submit", ".condor", ".jdl"}
_MAYBE_DESCRIPTIONS = {"", ".txt", ".job", ".cmd", ".sdf", ".htc"}
_PROGRAMS = {".sh", ".py", ".exe", ".bat", ".cmd", ".ps1"}
_TABLES = {".csv", ".tsv", ".xlsx"}
_QUEUE = re.compile(r"^[ \t]*queue\b", re.I | re.M)
_INNER = re.compile(r'^[ \t]*(?:splice|subdag|include)\b.*[\s/\\"]([^\s/\\"]+\.dag)\b', re.M)
_EXECUTABLE = re.compile(r"^[ \t]*executable[ \t]*=", re.I | re.M)


class Survey(Struct):
    names: list[str]  # the first ones at the top
    descriptions: list[str]  # the likeliest first
    ambiguous: bool  # the first description is no likelier than the second
    programs: list[str]
    tables: list[str]
    patterns: list[str]


def survey(files: FileView) -> Survey:
    paths = [PurePosixPath(path) for path in islice(_shallowest_first(files), _MAX_LOOKED_AT)]
    ranked = sorted(_descriptions(files, paths))
    descriptions = [path for _, path in ranked]
    patterns = Counter(str(path.with_name(f"*{path.suffix}")) for path in paths if path.suffix)
    tables = (str(path) for path in paths if path.suffix.lower() in _TABLES)
    return Survey(
        names=_names(files),
        descriptions=descriptions,
        ambiguous=len(ranked) > 1 and ranked[0][0] == ranked[1][0],
        programs=[path for path in _programs(files, paths) if path not in descriptions],
        tables=list(islice(tables, _MAX_OFFERED)),
        patterns=[pattern for pattern, count in patterns.most_common(_MAX_OFFERED) if count > 1],
    )


def _shallowest_first(files: FileView) -> Iterator[str]:
    directories = deque([""])
    while directories:
        directory = directories.popleft()
        for name in files.names(directory):
            path = f"{directory}/{name}".removeprefix("/")
            if name.startswith((".", "~$", "__MACOSX")):  # what editors and systems leave behind
                continue
            if files.kind(path) == "directory":
                directories.append(path)
            else:
                yield path


def _names(files: FileView) -> list[str]:
    names = files.names("")
    shown = [name + "/" * (files.kind(name) == "directory") for name in names[:_NAMES_SHOWN]]
    return shown + ([f"and {len(names) - len(shown):,} more"] if names[_NAMES_SHOWN:] else [])


def _descriptions(
    files: FileView, paths: list[PurePosixPath]
) -> Iterator[tuple[tuple[bool, bool, int, bool], str]]:
    """Each with its rank. A file is one by its suffix, or by what it holds."""
    workflows = _outermost(files, [path for path in paths if path.suffix.lower() == ".dag"])
    yield from (((False, False, len(path.parts), False), str(path)) for path in workflows)
    named = [path for path in paths if path.suffix.lower() in _DESCRIPTIONS]
    maybe = [path for path in paths if path.suffix.lower() in _MAYBE_DESCRIPTIONS]
    for path in named[:_MAX_READ] + maybe[:_MAX_READ]:
        text = decode(files.read(str(path), _HEAD_BYTES))
        queues = bool(_QUEUE.search(text))
        if path.suffix.lower() in _DESCRIPTIONS or (queues and _EXECUTABLE.search(text)):
            yield (True, not queues, len(path.parts), path.name.lower() != "job.sub"), str(path)


def _outermost(files: FileView, workflows: list[PurePosixPath]) -> list[PurePosixPath]:
    """Those that no other splices in, includes or runs as a subdag."""
    texts = (decode(files.read(str(path), _HEAD_BYTES)) for path in workflows[:_MAX_READ])
    inner = {name for text in texts for name in _INNER.findall(text.lower())}
    found = [path for path in workflows[:_MAX_READ] if path.name.lower() not in inner]
    return found or workflows[:1]


def _programs(files: FileView, paths: list[PurePosixPath]) -> list[str]:
    """A browser loses the exec bit, so a file with no suffix is known by its first bytes."""
    bare = [path for path in paths if not path.suffix][:_MAX_READ]
    runnable = {path for path in bare if files.read(str(path), 4).startswith((b"#!", b"\x7fELF"))}
    found = (str(path) for path in paths if path in runnable or path.suffix.lower() in _PROGRAMS)
    return list(islice(found, _MAX_OFFERED))

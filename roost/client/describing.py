"""Reads a description on this machine, where its files and its environment are."""

import os
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from roost.languages import plan
from roost.submit.dry_run import dry_run
from roost.submit.findings import DescriptionError, Finding
from roost.submit.planning import Plan
from roost.submit.rewriting import insisting
from roost.submit.source import Source, WorkflowOptions, decode
from roost.submit.views import DiskView

from .errors import RoostError

MAX_FILE_BYTES = 32 * 2**20
File = str | os.PathLike[str]
Overrides = Mapping[str, object] | Iterable[str]


class Described(NamedTuple):
    plan: Plan
    files: DiskView


def require_folder(directory: File) -> None:
    if not os.path.isdir(directory):
        raise RoostError(f'The job folder "{directory}" does not exist.', "cannot_read")


def located(file: File | None, directory: File) -> tuple[File | None, File]:
    """A folder that is given as the file is the job folder, and stands for its one description."""
    if file is None or not os.path.isdir(folder := Path(directory, file)):
        return file, directory
    names = sorted(each.name for each in folder.iterdir() if each.is_file())
    # A workflow's nodes have descriptions of their own.
    workflows = [name for name in names if name.lower().endswith(".dag")]
    found = workflows or [name for name in names if name.lower().endswith((".sub", ".submit"))]
    if len(found) != 1:
        has = f"several descriptions: {', '.join(found[:5])}" if found else "no .sub or .dag file"
        message = f'The folder "{file}" has {has}. Name the description to submit.'
        raise RoostError(message, "cannot_read")
    return found[0], folder


def read(
    file: File | None,
    overrides: Overrides,
    text: str | bytes | None,
    directory: File,
    insisted: Mapping[str, str] | None = None,
    workflow: WorkflowOptions | None = None,
) -> Described:
    """Beside `text`, `file` only names it. Each of `insisted` wins over the text's own line."""
    file, directory = located(file, directory)
    if file is None and text is None:
        raise TypeError("Give a description's file or its text.")
    require_folder(directory)
    content = _content(Path(directory, file), file) if file is not None and text is None else text
    content = content or ""
    if len(content) > MAX_FILE_BYTES:
        message = f"The description is larger than {MAX_FILE_BYTES:,} bytes. Is it the right file?"
        raise RoostError(message, "too_large")
    if isinstance(overrides, Mapping):
        overrides = [f"{name}={value}" for name, value in overrides.items()]
    files = DiskView(Path(os.path.realpath(directory)))
    with refusing_errors():
        source = Source(
            text=content if isinstance(content, str) else decode(content),
            name=os.fsencode(file or "description").decode(errors="replace"),
            overrides=[overrides] if isinstance(overrides, str) else list(overrides),
            seed=random.SystemRandom().getrandbits(53),
            workflow=workflow,
        )
        return Described(plan(insisting(source, insisted or {}), files, local=True), files)


def jobs(described: Described) -> list[dict[str, Any]]:
    with refusing_errors():
        return dry_run(described.plan, described.files)


def _content(path: Path, typed: File) -> bytes:
    try:
        with path.open("rb") as opened:
            return opened.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        message = f'Cannot read the description "{typed}": {error.strerror}.'
        raise RoostError(message, "cannot_read") from error


def refusal(findings: list[Finding]) -> RoostError:
    return RoostError(str(DescriptionError(*findings)), "bad_description", findings=findings)


@contextmanager
def refusing_errors() -> Iterator[None]:
    try:
        yield
    except DescriptionError as error:
        raise refusal(error.findings) from None

"""What a job names as its inputs, and where in the sandbox each of them arrives."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from . import paths
from .files import FileView
from .job import Job
from .placeholders import list_entries

URL_SCHEMES = ("http", "https")

_ARGUMENT_SEPARATORS = re.compile(r"[/\\=,]")


class Input(NamedTuple):
    command: str  # executable, input, container_image or transfer_input_files
    typed: str
    base: str  # the directory that `typed` is relative to
    keeps_path: bool

    @property
    def as_typed(self) -> str:
        """Its view path, if the letter case were right."""
        return paths.normalise(paths.forward(self.typed), self.base)

    @property
    def contents_only(self) -> bool:
        return self.typed.endswith(("/", "\\"))

    def target(self, source: str) -> str:
        """The sandbox path of the file or directory `source`; "" is the sandbox itself."""
        if self.keeps_path:
            relative = paths.normalise(paths.forward(self.typed))
            if not paths.is_outside(relative):
                depth = relative.count("/") + 1
                return "/".join(source.split("/")[-depth:]) if relative else ""
        if self.contents_only or self.typed == "." or self.typed.endswith(("/.", "\\.")):
            return ""
        return paths.last_name(source)

    def target_for(self, source: str, arguments: tuple[str, ...]) -> str:
        """As `target`, but in the typed letter case if the job's arguments use only that."""
        target = self.target(source)
        typed = self.target(self.as_typed)
        if typed == target or paths.fold(typed) != paths.fold(target):
            return target
        words = {word for each in arguments for word in _ARGUMENT_SEPARATORS.split(each)}
        uses_typed = words.issuperset(typed.split("/"))
        return typed if uses_typed and not words.issuperset(target.split("/")) else target


def runs_in_place(job: Job) -> bool:
    return job.should_transfer_files == "NO"


def named_inputs(job: Job, base: str) -> Iterator[Input]:
    """What is transferred to the machine. `base` is the job's initialdir, resolved."""
    if job.transfer_executable:
        yield Input("executable", job.executable, "", job.enters is not None)
    if job.input and job.transfer_input:
        yield Input("input", job.input, base, job.preserve_relative_paths)
    if job.image and job.image.transferred:
        yield Input("container_image", job.image.name, base, False)
    for typed in list_entries(job.transfer_input_files):
        yield Input("transfer_input_files", typed, base, job.preserve_relative_paths)


def initial_directory(job: Job, files: FileView) -> str:
    if not job.initialdir:
        return ""
    found = paths.resolve(files, job.initialdir)
    return paths.normalise(paths.forward(job.initialdir)) if found is None else found


def url_name(url: str) -> str:
    """The name under which a URL's content arrives. Raises ValueError, with the reason."""
    scheme = paths.url_scheme(url)
    if scheme not in URL_SCHEMES:
        raise ValueError(
            f'"{url}" cannot be fetched: only http and https addresses can. '
            "Put the file in the job folder, or read it from a share."
        )
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise ValueError(f'"{url}" is not a valid address: {error}.') from None
    name = parts.path.rpartition("/")[2]
    if not parts.hostname or name in ("", ".", ".."):
        raise ValueError(f'"{url}" must name a server and end in the name of a file.')
    return name


def walk(
    files: FileView, source: str, target: str, enters: Callable[[str], bool] | None = None
) -> Iterator[tuple[str, str]]:
    """The view path and sandbox path of `source` and of all below it, parents first."""
    pending = [(source, target)]
    while pending:
        source, target = pending.pop()
        if enters and not enters(source):
            continue
        yield source, target
        if files.kind(source) == "directory":
            pending += (
                (paths.child(source, name), paths.child(target, name))
                for name in reversed(files.names(source))
            )

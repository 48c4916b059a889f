"""The macros as one job sees them."""

import hashlib
from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from . import paths, submitter
from .macros import Scope
from .submitter import Submitter

# What an expansion has read, besides what all jobs of a step share.
ROW, STEP = 1, 2
_CLUSTERS_PER_BATCH = 10**6
_READS = {
    **dict.fromkeys(("process", "procid", "jobid"), ROW | STEP),
    **dict.fromkeys(("row", "itemindex"), ROW),
    **dict.fromkeys(("cluster", "clusterid", "joblistid"), 0),
    "step": STEP,
}
PREDEFINED = frozenset((*_READS, *submitter.MACROS, "item", "node", "dollar", "submit_file"))


class NodeFrame(Struct, frozen=True, array_like=True):
    """A workflow's node is to its macros what a whole batch is otherwise."""

    first: int  # its job with $(Process) 0
    directory: str  # where its paths start, from the job folder
    enters: str | None = None  # of a script that gets the whole job folder: where in it it starts

    def cluster(self, batch: int) -> int:
        return batch * _CLUSTERS_PER_BATCH + self.first


class Items(Struct, frozen=True, omit_defaults=True):
    """The rows of a queue statement. One without a list has a single row and no names."""

    names: list[str] = []
    columns: list[list[str]] = []
    rows: int = 1
    prefix: str = ""  # before a name, in macros
    literal: bool = False  # a "$" in a value is plain text
    first_index: int = 0  # in the whole list, before a slice
    stride: int = 1

    def by_macro(self) -> dict[str, list[str]]:
        keys = ((self.prefix + name).lower() for name in self.names)
        return dict(zip(keys, self.columns, strict=True))


class Context:
    """What the jobs of one step share."""

    def __init__(
        self, texts: Mapping[str, str], items: Items, seed: int, file: str, machine: Submitter
    ) -> None:
        self.texts = texts
        self.items = items
        self.columns = items.by_macro()
        self.seed = seed
        self.file = file
        self.submitter = machine
        self.spellings: dict[str, str] = {}  # a command -> the macro that holds it
        self.node: NodeFrame | None = None


class Values(Scope):
    def __init__(
        self, context: Context, batch: int = 1, proc: int = 0, row: int = 0, step: int = 0
    ) -> None:
        super().__init__(context.texts)
        self.context = context
        self.batch, self.proc, self.row, self.step = batch, proc, row, step
        self.read = 0
        self.command = ""  # the one last asked for, which a mistake is about
        self._draws = 0

    def get(self, command: str) -> str:
        """A command's value under any of its spellings; empty if it is not set."""
        name = self.context.spellings.get(command)
        if name is None:
            return ""
        self.command, self._draws = command, 0
        return (self.value(name) or "").strip()

    def advise(self, level: Literal["error", "warning", "note"], code: str, message: str) -> None:
        """Hears of a doubtful value of `command`."""

    def value(self, name: str) -> str | None:
        column = self.context.columns.get(name)
        if column is None:
            return super().value(name)
        self.read |= ROW
        text = column[self.row]
        return text if self.context.items.literal else self.expand(text, name)

    def predefined(self, name: str) -> str | None:
        if name not in _READS:
            if name in submitter.MACROS:
                return self.context.submitter.macro(name)
            return self.context.file if name == "submit_file" else None
        reads = _READS[name]
        self.read |= reads
        node = self.context.node
        if name == "jobid":
            return f"{self.batch}.{self.proc}"
        if reads == ROW | STEP:
            return str(self.proc - node.first if node else self.proc)
        if node and name.startswith("cluster"):
            return str(node.cluster(self.batch))
        if reads == ROW:
            return str(self.context.items.first_index + self.row * self.context.items.stride)
        return str(self.step if reads else self.batch)

    def environment(self, name: str, *, optional: bool) -> str | None:
        return self.context.submitter.variable(name, optional=optional)

    def directory(self) -> str:
        folder, node = self.context.submitter.answers.directory, self.context.node
        if folder and node and node.directory:
            return paths.normalise(node.directory, paths.forward(folder))
        return folder

    def random_below(self, count: int) -> int:
        # A hash, unlike the random module, gives a stored batch the same draws in every release.
        self.read |= ROW | STEP
        self._draws += 1
        key = f"{self.context.seed} {self.proc} {self.command} {self._draws}"
        return int.from_bytes(hashlib.blake2b(key.encode(), digest_size=16).digest()) % count

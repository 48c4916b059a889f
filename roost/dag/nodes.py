"""A workflow's nodes, as its files define them. The portal stores these, so add only defaults."""

from typing import Literal

from msgspec import Struct

from roost.submit.findings import Finding, Mistake

Stage = Literal["pre", "job", "post"]
STAGES: tuple[Stage, ...] = ("pre", "job", "post")
ROOT = 0  # the workflow itself is a subdag node, which holds all others


class Place(Struct, frozen=True, array_like=True):
    file: str = ""
    line: int | None = None

    def error(self, code: str, message: str) -> Finding:
        return Mistake(code, message).at(self.file, self.line)


class Variable(Struct, frozen=True, array_like=True):
    name: str
    text: str
    append: bool | None  # None: as the workflow's configuration says
    place: Place


class Script(Struct, frozen=True, omit_defaults=True):
    words: list[str]  # its program and arguments
    place: Place
    defer: tuple[int, int] | None = None  # this exit code runs it again, after so many seconds
    debug: tuple[str, str] | None = None  # a file, and STDOUT, STDERR or ALL


class Node(Struct, omit_defaults=True, gc=False):
    """A join stands between many parents and many children, so that edges stay few."""

    name: str  # within its subdag, with its splices' names before it
    kind: Literal["job", "subdag", "join"]
    place: Place
    file: str = ""  # its description or .dag file, from `directory`
    inline: str | None = None  # its description, which then starts below `inline_at`
    inline_at: Place | None = None
    directory: str = ""  # from the job folder
    scope: int = ROOT  # the subdag that holds it
    parents: list[int] = []
    children: list[int] = []
    depth: int = 0  # the longest way from a node without parents, within its subdag
    final: bool = False
    noop: bool = False
    done: bool = False
    variables: dict[str, Variable] = {}  # by lower-cased name
    pre: Script | None = None
    post: Script | None = None
    pre_skip: int | None = None
    retries: int = 0
    unless_exit: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None
    priority: int = 0
    category: str = ""
    category_limit: int = 0
    # Of a subdag, for the nodes that it holds:
    max_jobs: int = 0
    always_run_post: bool = False
    # What planning adds:
    inherits: bool = False  # something runs before its jobs, and may leave files for them
    in_place: bool = False  # its jobs, and so its scripts, run in the real folder on a share
    late: bool = False  # its file can be read only when its turn has come
    may_change: bool = False  # at its turn its jobs are not quite those that were checked
    reads: list[str] = []  # the files that made its jobs or its inner nodes

    @property
    def skipped(self) -> bool:
        return self.noop or self.done

    def script(self, stage: Stage) -> Script | None:
        return None if stage == "job" else self.pre if stage == "pre" else self.post

"""Reads one .dag file, with what it includes and splices in. Its subdags stay unread."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from roost.submit import advice, paths
from roost.submit.findings import DescriptionError, Mistake, shown
from roost.submit.limits import TooLarge
from roost.submit.lines import logical_lines

from . import limits, settings, syntax
from .edges import Edges
from .nodes import Node, Place
from .shelf import Shelf
from .syntax import Statement, Words

_RESERVED = ("PARENT", "CHILD", "ALL_NODES")
_TRUE = ("true", "t", "yes", "1")


@dataclass
class Dag:
    """Its nodes name each other by their position here."""

    nodes: list[Node] = field(default_factory=list)
    reads: list[str] = field(default_factory=list)
    max_jobs: int = 0
    always_run_post: bool = False
    appends: bool = False  # VARS with neither PREPEND nor APPEND
    environment: dict[str, str] = field(default_factory=dict)  # of its scripts
    imports: list[str] = field(default_factory=list)


@dataclass
class _Splice:
    first: list[int]  # those without parents
    last: list[int]  # those without children


@dataclass
class _Names:
    """What the statements of one file, and of those that it includes, can refer to."""

    prefix: str
    directory: str
    nodes: dict[str, int] = field(default_factory=dict)
    splices: dict[str, _Splice] = field(default_factory=dict)
    folded: dict[str, list[str]] = field(default_factory=dict)
    descriptions: dict[str, Statement] = field(default_factory=dict)
    later: list[Statement] = field(default_factory=list)  # they may stand above their nodes


@contextmanager
def at(place: Place) -> Iterator[None]:
    try:
        yield
    except Mistake as mistake:
        raise DescriptionError(mistake.at(place.file, place.line)) from None


def read(shelf: Shelf, text: str, file: str, directory: str, nesting: int = 0) -> Dag:
    """Raises DescriptionError."""
    return _Reader(shelf).read(text, file, directory, nesting)


def check_nesting(nesting: int) -> None:
    if nesting > limits.DEPTH:
        raise TooLarge(
            f"INCLUDE, SPLICE and SUBDAG are nested more than {limits.DEPTH} deep."
            " Does a file name itself?"
        )


class _Reader:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf, self._dag = shelf, Dag()
        self._nodes = self._dag.nodes
        self._edges = Edges(self._nodes)
        self._limits: dict[str, int] = {}
        self._taken: dict[str, Place] = {}
        self._final = ""

    def read(self, text: str, file: str, directory: str, nesting: int) -> Dag:
        self._read_whole(text, file, _Names("", directory), nesting)
        self._edges.set_depths()
        for node in self._nodes:
            node.category_limit = self._limits.get(node.category, 0)
        return self._dag

    def _read_whole(self, text: str, file: str, names: _Names, nesting: int) -> None:
        self._declare_all(text, file, names, nesting)
        for number in names.nodes.values():
            node = self._nodes[number]
            if node.kind == "job" and (shared := names.descriptions.get(node.file)):
                node.inline, node.inline_at = shared.block, shared.place
        for statement in names.later:
            with at(statement.place):
                if statement.keyword == "PARENT":
                    self._connect(Words(statement), statement.place, names)
                elif statement.keyword == "MAXJOBS":
                    self._limit(Words(statement), names)
                else:
                    self._set(statement, names)

    def _declare_all(self, text: str, file: str, names: _Names, nesting: int) -> None:
        for statement in syntax.statements(text, file):
            with at(statement.place):
                self._shelf.count_settings(1)
                self._declare(statement, names, nesting)

    def _declare(self, statement: Statement, names: _Names, nesting: int) -> None:
        keyword, place = statement.keyword, statement.place
        if keyword in ("PARENT", "MAXJOBS", *settings.KEYWORDS):
            names.later.append(statement)
        elif keyword in ("JOB", "NODE", "FINAL", "SUBDAG"):
            self._node(statement, names)
        elif keyword == "SUBMIT-DESCRIPTION":
            self._description(statement, names)
        elif keyword == "SPLICE":
            self._splice(Words(statement), place, names, nesting + 1)
        elif keyword == "INCLUDE":
            file = _only_file(Words(statement))
            self._declare_all(
                *self._open(file, names.directory, place, nesting + 1), names, nesting + 1
            )
        elif keyword == "CONFIG":
            self._configure(*self._open(_only_file(Words(statement)), names.directory, place, 0))
        elif keyword == "ENV":
            self._environment(statement)
        elif keyword in syntax.NO_EFFECT:
            message = f"{keyword} has no effect here. {syntax.NO_EFFECT[keyword]}"
            self._shelf.tell("note", "no-effect", place, message)
        else:
            raise _not_supported(keyword)

    def _open(self, typed: str, directory: str, place: Place, nesting: int) -> tuple[str, str]:
        check_nesting(nesting)
        known = len(self._shelf.read)
        path = self._shelf.find(typed, directory, place)
        if len(self._shelf.read) == known:
            self._shelf.count_bytes(len(self._shelf.read[path]))
        self._dag.reads.append(path)
        return self._shelf.read[path], path

    # Declarations

    def _name(self, words: Words, place: Place, names: _Names) -> str:
        name = words.take("a name")
        if name.upper() in _RESERVED:
            raise Mistake("bad-name", f"{shown(name)} is a keyword. Choose another name.")
        if len(name) > limits.NAME_LENGTH or not name.isprintable():
            message = f"A name is at most {limits.NAME_LENGTH} printable characters."
            raise Mistake("bad-name", message)
        if first := self._taken.get(names.prefix + name):
            message = (
                f"{shown(name)} is declared already, at {first.file}:{first.line}. Rename one."
            )
            raise Mistake("duplicate-node", message)
        self._shelf.count_node()
        self._taken[names.prefix + name] = place
        names.folded.setdefault(name.lower(), []).append(name)
        return name

    def _node(self, statement: Statement, names: _Names) -> None:
        words, place, is_subdag = Words(statement), statement.place, statement.keyword == "SUBDAG"
        if is_subdag:
            words.one_of("EXTERNAL")
        name = self._name(words, place, names)
        node = Node(names.prefix + name, "subdag" if is_subdag else "job", place)
        node.directory, node.final = names.directory, statement.keyword == "FINAL"
        if statement.block is None:
            node.file = words.take("a file")
        else:
            node.inline, node.inline_at = statement.block, place
        while option := words.option("DIR", "NOOP", *(() if node.final else ("DONE",))):
            if option == "DIR":
                node.directory = self._folder(words, names)
            else:
                setattr(node, option.lower(), True)
        words.end()
        if node.final:
            if names.prefix or self._final:
                why = "A splice cannot have one" if names.prefix else f"{self._final} is the first"
                raise Mistake("second-final", f"A workflow has at most one FINAL node. {why}.")
            self._final = shown(name)
        names.nodes[name] = len(self._nodes)
        self._nodes.append(node)

    def _folder(self, words: Words, names: _Names) -> str:
        typed = words.take("a folder after DIR")
        found = paths.resolve(self._shelf.files, typed, names.directory)
        return paths.normalise(paths.forward(typed), names.directory) if found is None else found

    def _description(self, statement: Statement, names: _Names) -> None:
        words = Words(statement)
        name = words.take("a name")
        words.end()
        if statement.block is None:
            raise words.wrong('The "{" must end this line.')
        if names.descriptions.setdefault(name, statement) is not statement:
            raise Mistake("duplicate-node", f"{shown(name)} is declared already. Rename one.")

    def _splice(self, words: Words, place: Place, names: _Names, nesting: int) -> None:
        name, file = self._name(words, place, names), words.take("a file")
        directory = self._folder(words, names) if words.option("DIR") else names.directory
        words.end()
        start, inner = len(self._nodes), _Names(f"{names.prefix}{name}+", directory)
        self._read_whole(*self._open(file, directory, place, nesting), inner, nesting)
        own = range(start, len(self._nodes))
        first = [number for number in own if not self._nodes[number].parents]
        last = [number for number in own if not self._nodes[number].children]
        if not own:  # what stands before it still comes before what stands after it
            first = last = [self._edges.gather([], place)]
        names.splices[name] = _Splice(first, last)

    def _configure(self, text: str, file: str) -> None:
        for line in logical_lines(text):
            name, _, value = (part.strip() for part in line.text.partition("="))
            if name.upper() == "DAGMAN_MAX_JOBS_SUBMITTED" and value.isdecimal():
                self._dag.max_jobs = min(int(value[:10]), limits.NODES)
            elif name.upper() == "DAGMAN_ALWAYS_RUN_POST":
                self._dag.always_run_post = value.lower() in _TRUE
            elif name.upper() == "DAGMAN_DEFAULT_APPEND_VARS":
                self._dag.appends = value.lower() in _TRUE
            else:
                message = f"{shown(name)} has no effect here."
                self._shelf.tell("note", "no-effect", Place(file, line.number), message)

    def _environment(self, statement: Statement) -> None:
        words = Words(statement, quotes=False)
        if words.one_of("GET", "SET") == "GET":
            self._dag.imports += [words.take("a name"), *words.others()]
            return
        for entry in filter(str.strip, statement.rest[len("SET") :].split(";")):
            name, equals, value = entry.strip().partition("=")
            if not name or not equals:
                raise words.wrong(f"{shown(entry.strip())} is not name=value.")
            self._dag.environment[name] = value

    # References

    def _known(self, typed: str, place: Place, names: _Names) -> str:
        if typed in names.nodes or typed in names.splices:
            return typed
        if len(alike := names.folded.get(typed.lower(), [])) == 1:
            message = f"{shown(typed)} is taken to mean {shown(alike[0])}."
            self._shelf.tell("warning", "loose-name", place, message)
            return alike[0]
        near = advice.nearest(typed, [*names.nodes, *names.splices])
        fix = (
            f"Did you mean {shown(near)}?" if near else "Declare it with JOB, or correct its name."
        )
        raise Mistake("unknown-node", f"There is no node {shown(typed)}. {fix}")

    def _connect(self, words: Words, place: Place, names: _Names) -> None:
        listed = words.others()
        self._shelf.count_settings(len(listed))
        cut = next((at for at, word in enumerate(listed) if word.upper() == "CHILD"), 0)
        if not 0 < cut < len(listed) - 1:
            raise words.wrong("Both a parent and a child must be named.")
        parents = [self._end(typed, place, names, is_parent=True) for typed in listed[:cut]]
        children = [self._end(typed, place, names, is_parent=False) for typed in listed[cut + 1 :]]
        self._edges.add(parents, children, place)

    def _end(self, typed: str, place: Place, names: _Names, is_parent: bool) -> int:
        name = self._known(typed, place, names)
        if splice := names.splices.get(name):
            if is_parent:
                splice.last = [self._edges.gather(splice.last, place)]
                return splice.last[0]
            splice.first = [self._edges.spread(splice.first, place)]
            return splice.first[0]
        if self._nodes[names.nodes[name]].final:
            message = f"{shown(name)} is the FINAL node, which has no parents and no children."
            raise Mistake("final-node", message)
        return names.nodes[name]

    def _limit(self, words: Words, names: _Names) -> None:
        category, count = words.take("a category"), words.number("a count", 1)
        words.end()
        self._limits[_scoped(category, names)] = count

    def _set(self, statement: Statement, names: _Names) -> None:
        setting, keyword = settings.read(statement), statement.keyword
        if category := setting.fields.get("category"):
            setting.fields["category"] = _scoped(str(category), names)
        if keyword == "SCRIPT" and not setting.fields:
            message = (
                "A HOLD script is never run here. You get a notice when held jobs stop a batch."
            )
            self._shelf.tell("note", "no-effect", statement.place, message)
        if setting.target.upper() == "ALL_NODES":
            nodes = [node for each in names.nodes.values() if not (node := self._nodes[each]).final]
        else:
            name = self._known(setting.target, statement.place, names)
            if name in names.splices:
                message = (
                    f"{shown(name)} is a splice, and {keyword} needs a node. Make it a SUBDAG."
                )
                raise Mistake("not-a-node", message)
            nodes = [self._nodes[names.nodes[name]]]
            if nodes[0].final and keyword in settings.NOT_FOR_FINAL:
                raise Mistake("final-node", f"{keyword} cannot name the FINAL node.")
        self._shelf.count_settings(len(nodes) * max(1, len(setting.variables)))
        for node in nodes:
            setting.apply(node)


def _scoped(category: str, names: _Names) -> str:
    """One that starts with "+" is shared by all splices."""
    return category if category.startswith("+") else names.prefix + category


def _only_file(words: Words) -> str:
    file = words.take("a file")
    words.end()
    return file


def _not_supported(keyword: str) -> Mistake:
    if keyword in syntax.REFUSED:
        return Mistake("refused-command", f"{keyword} is not supported. {syntax.REFUSED[keyword]}")
    near = advice.nearest(keyword.upper(), syntax.KEYWORDS)
    fix = f"Did you mean {near}?" if near else "Each line starts with one, such as JOB or PARENT."
    return Mistake("unknown-keyword", f"{shown(keyword)} is not a keyword of a workflow. {fix}")

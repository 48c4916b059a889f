"""Splits a .dag file into statements, and reads their words."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from roost.submit.findings import DescriptionError, Mistake, shown
from roost.submit.lines import Line, logical_lines
from roost.submit.reader import check_readable

from .nodes import Place

FORMS = {
    "JOB": "JOB name description [DIR folder] [NOOP] [DONE]",
    "NODE": "NODE name description [DIR folder] [NOOP] [DONE]",
    "FINAL": "FINAL name description [DIR folder] [NOOP]",
    "SUBDAG": "SUBDAG EXTERNAL name file [DIR folder] [NOOP] [DONE]",
    "SPLICE": "SPLICE name file [DIR folder]",
    "INCLUDE": "INCLUDE file",
    "SUBMIT-DESCRIPTION": "SUBMIT-DESCRIPTION name { ... }",
    "PARENT": "PARENT node... CHILD node...",
    "VARS": 'VARS node [PREPEND|APPEND] name="value"...',
    "SCRIPT": "SCRIPT [DEFER code seconds] [DEBUG file STDOUT|STDERR|ALL] PRE|POST node program...",
    "PRE_SKIP": "PRE_SKIP node code",
    "RETRY": "RETRY node count [UNLESS-EXIT code]",
    "ABORT-DAG-ON": "ABORT-DAG-ON node code [RETURN code]",
    "PRIORITY": "PRIORITY node number",
    "CATEGORY": "CATEGORY node category",
    "MAXJOBS": "MAXJOBS category count",
    "DONE": "DONE node",
    "CONFIG": "CONFIG file",
    "ENV": "ENV GET name..., or ENV SET name=value;...",
}
_GRAPH_PAGE = "The batch's page shows the graph and each node's state."
NO_EFFECT = {
    "DOT": _GRAPH_PAGE,
    "NODE_STATUS_FILE": _GRAPH_PAGE,
    "JOBSTATE_LOG": "Each job's page has its history.",
    "SAVE_POINT_FILE": 'To go back to a node, rerun its job with "roost rerun".',
    "SET_JOB_ATTR": "No job manages the workflow. To set an attribute of nodes, use VARS.",
}
_PINS = "Join the splices with PARENT and CHILD."
REFUSED = {
    "PROVISIONER": "Start the machines first, or make it a JOB that is a parent of the others.",
    "SERVICE": "Submit it as a batch of its own.",
    "CONNECT": _PINS,
    "PIN_IN": _PINS,
    "PIN_OUT": _PINS,
    "DATA": "Move the data with a JOB.",
    "REJECT": "It marks a file that must not run. Remove the line if this one may.",
}
KEYWORDS = (*FORMS, *NO_EFFECT, *REFUSED)
_SPELLINGS = {keyword.replace("-", "_"): keyword for keyword in KEYWORDS}
_WITH_BLOCKS = ("JOB", "NODE", "FINAL", "SUBMIT-DESCRIPTION")
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+)')
_OPENING = re.compile(r"\s(?:\{|@=(\S+))$")
_NUMBER = re.compile(r"[-+]?[0-9]{1,9}")
_PAIR = re.compile(r'\s*+(\+?[A-Za-z0-9_.]++)\s*+=\s*+"((?:[^"\\]|\\.)*+)"')


class Statement(NamedTuple):
    keyword: str  # as in KEYWORDS, if it is known
    rest: str
    place: Place
    block: str | None = None  # an inline description


def statements(text: str, file: str) -> Iterator[Statement]:
    """Raises DescriptionError."""
    lines = logical_lines(text)
    for line in lines:
        place, first = Place(file, line.number), line.text.split(None, 1)[0]
        keyword = _SPELLINGS.get(first.upper().replace("-", "_"), first)
        rest, block = line.text[len(first) :], None
        try:
            check_readable(line.text)
            if keyword in _WITH_BLOCKS and (opening := _OPENING.search(rest)):
                block, options = _block(line, lines, f"@{opening[1]}" if opening[1] else "}")
                rest = f"{rest[: opening.start()]} {options}"
        except Mistake as mistake:
            raise DescriptionError(mistake.at(file, line.number)) from None
        yield Statement(keyword, rest.strip(), place, block)


def _block(opening: Line, following: Iterator[Line], end: str) -> tuple[str, str]:
    """Its text, with each line where it was; and what follows its end on that line."""
    parts, number = list[str](), opening.number + 1
    for line in following:
        if line.text.split(None, 1)[0] == end:
            return "".join(parts), line.text[len(end) :]
        parts += ["\n" * (line.number - number), line.text]
        number = line.number
    raise Mistake("syntax", f"This description is never closed. End it with a line {shown(end)}.")


class Words:
    """A statement's words, taken from the front. A wrong one raises Mistake."""

    def __init__(self, statement: Statement, quotes: bool = True) -> None:
        self._keyword, rest = statement.keyword, statement.rest
        has_quotes = quotes and '"' in rest
        words = [a or b for a, b in _WORD.findall(rest)] if has_quotes else rest.split()
        self._left = words[::-1]

    def wrong(self, what: str) -> Mistake:
        return Mistake("syntax", f"{what} Write {FORMS[self._keyword]}")

    def take(self, what: str) -> str:
        if not self._left or not self._left[-1]:
            raise self.wrong(f"{self._keyword} lacks {what}.")
        return self._left.pop()

    def number(self, what: str, least: int | None = None) -> int:
        word = self.take(what)
        if not _NUMBER.fullmatch(word) or (least is not None and int(word) < least):
            bound = "" if least is None else f" from {least} up"
            raise self.wrong(f"{shown(word)} is not {what}: that is a whole number{bound}.")
        return int(word)

    def option(self, *choices: str) -> str:
        """The next word, if it is one of these in any letter case; or else nothing."""
        if self._left and (word := self._left[-1].upper().replace("_", "-")) in choices:
            self._left.pop()
            return word
        return ""

    def one_of(self, *choices: str) -> str:
        if chosen := self.option(*choices):
            return chosen
        raise self.wrong(f"{self._keyword} lacks {' or '.join(choices)}.")

    def others(self) -> list[str]:
        left, self._left = self._left[::-1], []
        return left

    def end(self) -> None:
        if self._left:
            word = self._left[-1]
            hint = " A comment needs a line of its own." if word.startswith("#") else ""
            raise self.wrong(f"{shown(word)} is not expected here.{hint}")


def pairs(text: str) -> Iterator[tuple[str, str]]:
    """The names and values of a VARS line."""
    position = 0
    while position < len(text) or not position:
        found = _PAIR.match(text, position)
        if not found:
            raise Mistake(
                "syntax",
                f'{shown(text[position:].strip())} is not name="value". A value stands in double'
                ' quotes, and one inside it is written \\".',
            )
        if found[1].lower().startswith("queue"):
            raise Mistake("syntax", f'{shown(found[1])} cannot be a name: it starts with "queue".')
        yield found[1], re.sub(r'\\(["\\])', r"\1", found[2])
        position = found.end()

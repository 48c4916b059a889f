"""Reads a command line as HTCondor's tools do: one dash or two, and any prefix that is unique.

A flag is declared like "c|onstraint EXPR" or "af,autoformat: ATTR...". Commas part its spellings.
What precedes "|" means this flag even if others begin so. ":" allows modifiers, as in -af:jh.
"..." takes all the words up to the next flag.
"""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from .console import Failure, complain, write

_NOT_A_FLAG = re.compile(r"[^-].*|-?|-\d+(\.\d*)?", re.S)
_COMMON = {"h|elp": "Show this.", "version": "Show the version."}
IGNORED = "Accepted, with no effect."
# There is one portal: the one that `roost login` or ROOST_URL names.
ADDRESSING = {"n|ame NAME": IGNORED, "pool HOST": IGNORED, "addr ADDRESS": IGNORED}
DEBUG = {"d|ebug:": IGNORED}


class Misuse(Failure):
    """The usage follows its message."""


class Given(NamedTuple):
    name: str  # a flag's first spelling
    modifiers: str
    values: list[str]


class Arguments(NamedTuple):
    flags: list[Given]
    words: list[str]

    def has(self, *names: str) -> bool:
        return any(each.name in names for each in self.flags)

    def all(self, name: str) -> list[str]:
        return [value for each in self.flags if each.name == name for value in each.values]

    def last(self, *names: str) -> Given | None:
        return next((each for each in reversed(self.flags) if each.name in names), None)

    def text(self, name: str) -> str:
        return "".join(self.all(name)[-1:])

    def number(self, name: str, least: int | None = 0) -> int | None:
        if not self.has(name):
            return None
        text = self.text(name)
        if not re.fullmatch(r"[-+]?[0-9]{1,18}", text):
            raise Failure(f"Error: Unable to convert ({text}) to a number for -{name}.")
        if least is not None and int(text) < least:
            raise Failure(f"Error: {text} is not a valid for -{name}.")
        return int(text)


class _Flag:
    def __init__(self, declared: str) -> None:
        spellings, *self.values = declared.split()
        self.has_modifiers = spellings.endswith(":")
        marked = spellings.removesuffix(":").split(",")
        self.spellings = [each.replace("|", "") for each in marked]
        self.shortest = [each.partition("|")[0] for each in marked]
        self.name = self.spellings[0]

    def claims(self, typed: str) -> bool:
        pairs = zip(self.shortest, self.spellings, strict=True)
        return any(typed.startswith(least) and whole.startswith(typed) for least, whole in pairs)

    def take(self, words: list[str]) -> list[str]:
        """`words` are in reverse order."""
        if self.values and self.values[0].endswith("..."):
            taken = []
            while words and _NOT_A_FLAG.fullmatch(words[-1]):
                taken.append(words.pop())
            return taken
        if len(words) < len(self.values):
            wanted = "another parameter" if len(self.values) == 1 else " and ".join(self.values)
            raise Failure(f"Error: -{self.name} requires {wanted}")
        return [words.pop() for _ in self.values]


class Command(NamedTuple):
    run: Callable[[Arguments], int | None]
    usage: str
    flags: Mapping[str, str]  # declaration -> help
    usage_on_stdout: bool = False  # also after a mistake

    def main(self, name: str, words: Sequence[str]) -> int:
        try:
            arguments = self.read(words)
            if arguments.has("help"):
                write(self._help(name))
            elif arguments.has("version"):
                from .version import show

                show()
            else:
                return self.run(arguments) or 0
        except Misuse as misuse:
            complain(str(misuse))
            write(self._help(name), sys.stdout if self.usage_on_stdout else sys.stderr)
            return 1
        return 0

    def read(self, words: Sequence[str]) -> Arguments:
        known = [_Flag(declared) for declared in {**self.flags, **_COMMON}]
        arguments, left = Arguments([], []), list(reversed(words))
        while left:
            word = left.pop()
            if _NOT_A_FLAG.fullmatch(word):
                arguments.words.append(word)
                continue
            typed, colon, modifiers = word[1:].removeprefix("-").partition(":")
            flag = _find(known, typed.lower(), word)
            if colon and not flag.has_modifiers:
                raise Misuse(f"Error: unrecognized argument {word}")
            arguments.flags.append(Given(flag.name, modifiers, flag.take(left)))
        return arguments

    def _help(self, name: str) -> str:
        lines = [f"Usage: {name} {self.usage}".rstrip()]
        for declared, text in {**self.flags, **_COMMON}.items():
            flag = _Flag(declared)
            spelled = " ".join([", ".join(f"-{each}" for each in flag.spellings), *flag.values])
            lines.append(f"  {spelled:<26} {text}")
        return "\n".join(lines) + "\n"


def _find(known: list[_Flag], typed: str, word: str) -> _Flag:
    begun = [flag for flag in known if typed and any(s.startswith(typed) for s in flag.spellings)]
    exact = [flag for flag in begun if typed in flag.spellings]
    found = exact or [flag for flag in begun if flag.claims(typed)] or begun
    if not found:
        raise Misuse(f"Error: unrecognized argument {word}")
    if len(found) > 1:
        meanings = " or ".join(f"-{flag.name}" for flag in found)
        raise Misuse(f"Error: the argument {word} could be {meanings}")
    return found[0]

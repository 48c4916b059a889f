"""Writes docs/commands.md from the table of commands."""

from collections.abc import Iterator
from itertools import groupby

from .commands import COMMANDS, Command

_INTRODUCTION = """\
# Commands of a description

Every command of HTCondor's manual, and Roost's own. Names ignore letter case.
[descriptions.md](descriptions.md) explains the language around them.

This page is generated: `python -m roost.submit.reference > docs/commands.md`.
"""
_SECTIONS = {
    "honoured": ("Honoured", "A † marks a command that HTCondor does not have.", "Meaning"),
    "no effect": ("Accepted, with no effect", "Each gives a note with its line.", "Why"),
    "refused": ("Refused", "Each gives an error with its line, and nothing is queued.", "Instead"),
}


def markdown() -> str:
    lines = [_INTRODUCTION]
    for status, (title, remark, heading) in _SECTIONS.items():
        lines += [f"## {title}", "", remark, "", f"| Command | {heading} |", "|---|---|"]
        lines += _rows([command for command in COMMANDS if command.status == status])
        lines.append("")
    return "\n".join(lines)


def _rows(commands: list[Command]) -> Iterator[str]:
    def meaning(command: Command) -> str:
        text = command.text.replace("<", "\\<")
        harmless = " or ".join(f"`{value}`" for value in command.harmless)
        return f"{text} The value {harmless} is accepted." if harmless else text

    for text, alike in groupby(commands, meaning):
        yield f"| {', '.join(map(_names, alike))} | {text} |"


def _names(command: Command) -> str:
    aliases = ", ".join(f"`{alias}`" for alias in command.aliases)
    return f"`{command.name}`" + " †" * command.own + (f" ({aliases})" if aliases else "")


if __name__ == "__main__":
    print(markdown(), end="")

"""What reading or checking a description has to tell its author."""

from typing import Literal

from msgspec import Struct


class Finding(Struct, frozen=True):
    level: Literal["error", "warning", "note"]
    code: str
    line: int | None
    message: str  # what is wrong and what to do, without the place
    file: str = ""

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"{place}: {self.message}" if place else self.message


class DescriptionError(ValueError):
    """The description cannot be queued. At least one of the findings is an error."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("\n".join(str(each) for each in findings if each.level == "error"))
        self.findings = list(findings)


class Mistake(ValueError):
    """Bad input, raised by code that does not know the place. A caller adds it with `at`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code

    def at(self, file: str, line: int | None) -> Finding:
        return Finding("error", self.code, line, str(self), file)


def shown(text: str) -> str:
    """A user's text for a message: quoted, on one line and short."""
    short = text if len(text) <= 60 else text[:57] + "..."
    return '"' + "".join(each if each.isprintable() else " " for each in short) + '"'

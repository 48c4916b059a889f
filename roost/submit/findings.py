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

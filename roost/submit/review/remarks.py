"""Collects a batch's findings, so that a million jobs with one mistake give a few lines."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from msgspec.structs import replace

from roost.submit.findings import Finding

Level = Literal["error", "warning", "note"]

SHOWN_OF_A_KIND = 5
_ENOUGH_ERRORS = 1000


class Remarks:
    def __init__(self) -> None:
        # Finds a command in the step that is being checked.
        self.line_of: Callable[[str], tuple[str, int | None]] = lambda command: ("", None)
        self._first_hidden: dict[tuple[Level, str, str], Finding] = {}
        self._shown: list[Finding] = []
        self._seen: set[tuple[str, str, str]] = set()
        self._counts: Counter[tuple[Level, str, str]] = Counter()
        self.errors = 0

    @property
    def has_enough(self) -> bool:
        """Whether so much is wrong that checking further jobs would tell nothing new."""
        return self.errors >= _ENOUGH_ERRORS

    def add(
        self, level: Level, code: str, command: str, subject: str, message: str | Callable[[], str]
    ) -> None:
        """Note a finding once per subject. A costly message is made only if it will be shown."""
        if (code, command, subject) in self._seen:
            return
        self._seen.add((code, command, subject))
        kind = (level, code, command)
        self._counts[kind] += 1
        self.errors += level == "error"
        if self._counts[kind] <= SHOWN_OF_A_KIND:
            text = message if isinstance(message, str) else message()
            self._shown.append(self._finding(*kind, text))
        elif kind not in self._first_hidden:
            self._first_hidden[kind] = self._finding(*kind, "")

    def findings(self) -> list[Finding]:
        at_least = "at least " if self.has_enough else ""
        summaries = []
        for kind, finding in self._first_hidden.items():
            more = self._counts[kind] - SHOWN_OF_A_KIND
            message = f"The same goes for {at_least}{more:,} more in {kind[2]}."
            summaries.append(replace(finding, message=message))
        return self._shown + summaries

    def _finding(self, level: Level, code: str, command: str, message: str) -> Finding:
        file, line = self.line_of(command)
        return Finding(level, code, line, _printable(message), file)


def _printable(message: str) -> str:
    """File names may hold control characters, and bytes that are no text at all."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in message)

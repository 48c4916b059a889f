"""Collects a step's findings, so that a million jobs with one mistake give a few lines."""

from collections import Counter
from collections.abc import Callable
from typing import Literal

from .findings import Finding

Level = Literal["error", "warning", "note"]

SHOWN_OF_A_KIND = 5
_ENOUGH_ERRORS = 1000


class Remarks:
    def __init__(self, line_of: Callable[[str], tuple[str, int | None]]) -> None:
        self._line_of = line_of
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
        self._counts[level, code, command] += 1
        self.errors += level == "error"
        if self._counts[level, code, command] <= SHOWN_OF_A_KIND:
            text = message if isinstance(message, str) else message()
            self._shown.append(self._finding(level, code, command, text))

    def findings(self) -> list[Finding]:
        at_least = "at least " if self.has_enough else ""
        return self._shown + [
            self._finding(
                level,
                code,
                command,
                f"The same goes for {at_least}{count - SHOWN_OF_A_KIND:,} more in {command}.",
            )
            for (level, code, command), count in self._counts.items()
            if count > SHOWN_OF_A_KIND
        ]

    def _finding(self, level: Level, code: str, command: str, message: str) -> Finding:
        file, line = self._line_of(command)
        return Finding(level, code, line, _printable(message), file)


def _printable(message: str) -> str:
    """File names may hold control characters, and bytes that are no text at all."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in message)

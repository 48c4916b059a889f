"""The files of one workflow, and what reading them may cost."""

from typing import Literal

from roost.submit import advice, paths
from roost.submit.files import FileView
from roost.submit.findings import Finding, Mistake, shown
from roost.submit.limits import FINDINGS, MB, TooLarge
from roost.submit.lines import decode
from roost.submit.views import ManifestView

from . import limits
from .nodes import Place


class Missing(Mistake):
    """A file that is not there, though an earlier node may yet write it."""


class Shelf:
    def __init__(self, files: FileView, late: bool = False) -> None:
        self.files = files
        self.read: dict[str, str] = {}  # each path's text
        self.findings: dict[Finding, None] = {}
        self._most_nodes = limits.LATE_NODES if late else limits.NODES
        self._most_bytes = limits.LATE_BYTES if late else limits.TEXT_BYTES
        self._what = "A file that a node has written" if late else "A workflow"
        self._nodes = self._bytes = self._settings = self._work = 0

    def find(self, typed: str, directory: str, place: Place) -> str:
        """The path of a file, whose text is then in `read`. Raises Mistake."""
        if (exact := paths.normalise(typed, directory)) in self.read:
            return exact
        path = paths.resolve(self.files, typed, directory)
        if path is None or self.files.kind(path) != "file":
            raise Missing("missing-file", self._absence(typed, directory))
        if path != exact:
            self.tell(
                "warning", "loose-name", place, f"{shown(typed)} is taken to mean {shown(path)}."
            )
        if path not in self.read:
            self.count_bytes(self.files.size(path))
            try:
                self.read[path] = decode(self.files.read(path, self._most_bytes))
            except OSError as error:
                message = f"{shown(typed)} cannot be read: {error.strerror}."
                raise Mistake("unreadable", message) from None
        return path

    def _absence(self, typed: str, directory: str) -> str:
        message = f"There is no file {shown(typed)}" + (f" in {shown(directory)}" * bool(directory))
        if len(self.findings) >= FINDINGS:
            return f"{message}."
        wanted = paths.normalise(paths.forward(typed), directory)
        if paths.is_outside(wanted) and isinstance(self.files, ManifestView):
            return f"{message}. It lies outside the job folder. {self.files.remedy_if_outside}"
        near = advice.nearest(paths.last_name(wanted), self.files.names(paths.parent(wanted)), 0.85)
        return f"{message}." + (f" Did you mean {shown(near)}?" if near else "")

    def tell(self, level: Literal["warning", "note"], code: str, at: Place, message: str) -> None:
        self.add(Finding(level, code, at.line, message, at.file))

    def add(self, finding: Finding) -> None:
        if len(self.findings) < FINDINGS * (2 if finding.level == "error" else 1):
            self.findings[finding] = None

    def count_bytes(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._most_bytes:
            raise TooLarge(
                f"{self._what} may hold at most {self._most_bytes // MB} MB of text, with all"
                " the files that it names. Split it."
            )

    def count_work(self, size: int) -> None:
        """A description is read once for each node that names it."""
        self._work += size
        if self._work > self._most_bytes * limits.REREADS:
            raise TooLarge(
                f"The nodes' descriptions add up to over {self._most_bytes * limits.REREADS // MB}"
                " MB. Shorten them, or split the workflow."
            )

    def count_node(self) -> None:
        self._nodes += 1
        if self._nodes > self._most_nodes:
            raise TooLarge(
                f"{self._what} may have at most {self._most_nodes:,} nodes. Give one node many"
                ' jobs with "queue", or split it.'
            )

    def count_settings(self, count: int) -> None:
        self._settings += count
        if self._settings > limits.SETTINGS:
            raise TooLarge(
                f"A workflow may have at most {limits.SETTINGS:,} statements, dependencies and"
                " settings of single nodes. Split it."
            )

"""The job folder, as a description sees it."""

from typing import Literal, Protocol


class FileView(Protocol):
    """A folder on a disk, or a manifest.

    Paths are normalised and use forward slashes; "" is the job folder. One that starts with
    "../", "/" or a drive lies outside it.
    """

    def kind(self, path: str) -> Literal["file", "directory"] | None: ...

    def size(self, path: str) -> int: ...

    def names(self, directory: str) -> list[str]:
        """The entries of a directory, sorted."""

    def read(self, path: str, limit: int) -> bytes:
        """At most `limit` bytes from the start of a file."""

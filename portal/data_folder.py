"""The folder that holds an embedded portal's database, blobs and secrets."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs

from portal.refusals import Refusal


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @classmethod
    def default(cls) -> Self:
        return cls(platformdirs.user_data_path("roost", appauthor=False))

    @classmethod
    def from_environment(cls) -> Self:
        chosen = os.environ.get("ROOST_DATA")
        return cls(Path(chosen).expanduser().absolute()) if chosen else cls.default()

    @property
    def database(self) -> Path:
        return self.path / "roost.sqlite3"

    def create(self) -> None:
        """Makes whatever is missing, for this account alone."""
        with self.explaining_errors():
            self.path.mkdir(parents=True, exist_ok=True)
            # A folder that holds other things, or is another account's, keeps its mode.
            if not any(self.path.iterdir()):
                with suppress(PermissionError):
                    self.path.chmod(self.path.stat().st_mode & 0o700)
            if not self.recall("secret_key"):
                self.store("secret_key", secrets.token_urlsafe(48))
            if not os.environ.get("ROOST_DATABASE_URL"):
                self.database.touch(0o600)

    def recall(self, name: str) -> str:
        """A value stored in the folder, or "" before the first start."""
        with self.explaining_errors():
            try:
                return (self.path / name).read_text(encoding="utf-8").strip()
            except FileNotFoundError:
                return ""

    def store(self, name: str, value: str) -> None:
        with self.explaining_errors():
            descriptor, temporary = tempfile.mkstemp(dir=self.path)
            with open(descriptor, "w", encoding="utf-8") as file:
                file.write(f"{value}\n")
                file.flush()
                os.fsync(descriptor)
            os.replace(temporary, self.path / name)

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = "It is a file" if self.path.is_file() else error.strerror
            raise Refusal(
                f"Cannot use {self.path} as the data folder: {cause}. "
                "Name a folder that this account may write to, with --data or ROOST_DATA."
            ) from None

"""The folder that holds an embedded portal's database, blobs and secrets."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import platformdirs


@dataclass(frozen=True)
class DataFolder:
    path: Path

    @classmethod
    def from_environment(cls) -> Self:
        chosen = os.environ.get("ROOST_DATA") or platformdirs.user_data_dir("roost", False)
        return cls(Path(chosen).expanduser().absolute())

    @property
    def database(self) -> Path:
        return self.path / "roost.sqlite3"

    def recall(self, name: str) -> str:
        """A value stored in the folder, or "" before the first start."""
        try:
            return (self.path / name).read_text(encoding="utf-8").strip()
        except (FileNotFoundError, NotADirectoryError):
            return ""

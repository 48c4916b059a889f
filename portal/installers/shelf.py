"""A folder of built installers, and the list that says what they are."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

import msgspec
from django.conf import settings
from filelock import FileLock, Timeout

from portal.refusals import Refusal

Kind = Literal["msi", "zip", "deb", "tar.gz", "sh"]


class Installer(msgspec.Struct, frozen=True):
    kind: Kind
    version: str
    file: str
    size: int
    sha256: str


class Shelf:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._list = self.path / "installers.json"

    @classmethod
    def of_portal(cls) -> Self:
        return cls(settings.ROOST_DATA / "installers")

    def installers(self) -> dict[Kind, Installer]:
        try:
            listed = msgspec.json.decode(self._list.read_bytes(), type=list[Installer])
        except (OSError, msgspec.DecodeError):
            return {}
        plain = [each for each in listed if Path(each.file).name == each.file]
        return {each.kind: each for each in plain if (self.path / each.file).is_file()}

    def stocked_at(self) -> float:
        return self._list.stat().st_mtime if self._list.exists() else 0

    @contextmanager
    def workbench(self) -> Iterator[Path]:
        """An empty folder on the shelf's disk, for one build at a time."""
        bench = self.path / ".building"
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=1)
        except Timeout:
            message = f"Installers are already being built in {self.path}. Wait for that to end."
            raise Refusal(message, code="already_building", status=409) from None
        with lock:
            shutil.rmtree(bench, ignore_errors=True)
            bench.mkdir()
            try:
                yield bench
            finally:
                shutil.rmtree(bench, ignore_errors=True)

    def stock(self, bench: Path, built: list[Installer]) -> None:
        earlier = {each.file for each in self.installers().values()}
        (bench / "SHA256SUMS").write_text("".join(f"{i.sha256}  {i.file}\n" for i in built))
        (bench / self._list.name).write_bytes(msgspec.json.format(msgspec.json.encode(built)))
        for name in (*(each.file for each in built), "SHA256SUMS", self._list.name):
            (bench / name).replace(self.path / name)
        for name in earlier - {each.file for each in built}:
            (self.path / name).unlink()

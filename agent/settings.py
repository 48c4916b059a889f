"""The agent's settings, from the portal's layers and the machine's own files."""

import contextlib
import logging
import os
import socket
from collections.abc import Sequence
from pathlib import Path

import msgspec

from agent.errors import AgentError
from agent.platforms.base import Isolation
from roost.classad import Value
from roost.config.catalogue import host_macros
from roost.config.layers import stack
from roost.config.reader import Files
from roost.config.values import Hardware, Values
from roost.protocol import Device, Layer
from roost.submit.findings import DescriptionError, Mistake
from roost.submit.limits import DESCRIPTION_BYTES
from roost.submit.lines import decode

log = logging.getLogger(__name__)
Stamp = tuple[int, ...] | None


class Settings(Values):
    @property
    def isolation(self) -> Isolation:
        return Isolation(
            switch_accounts=self.switch_accounts,
            job_uids=self.job_uids,
            use_cgroups=self.use_cgroups,
            job_groups=self.job_groups,
            runtimes=self.container_runtimes,
            job_account=self.job_account,
        )


class Copy(msgspec.Struct):
    """All that a configuration was read from."""

    main: str | None
    revision: str = ""
    layers: list[Layer] = []
    texts: dict[str, str | None] = {}
    folders: dict[str, list[str] | None] = {}

    def text(self, path: str) -> str | None:
        return self.texts.get(path)

    def names(self, folder: str) -> list[str] | None:
        return self.folders.get(folder)


def _stamp(path: str) -> Stamp:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


class Disk:
    """The real files. Each is read once, so that every reading of a configuration sees the same."""

    def __init__(self, main: str | None) -> None:
        self.copy = Copy(main)
        self.stamps: dict[str, Stamp] = {}

    def text(self, path: str) -> str | None:
        if path not in self.copy.texts:
            self.stamps[path] = _stamp(path)
            try:
                with open(path, "rb") as file:
                    self.copy.texts[path] = decode(file.read(DESCRIPTION_BYTES + 1))
            except FileNotFoundError:
                self.copy.texts[path] = None
            except OSError as error:
                raise Mistake("unreadable", f"Cannot read {path}: {error.strerror}.") from None
        return self.copy.texts[path]

    def names(self, folder: str) -> list[str] | None:
        if folder not in self.copy.folders:
            self.stamps[folder] = _stamp(folder)
            try:
                with os.scandir(folder) as entries:
                    self.copy.folders[folder] = [each.name for each in entries if each.is_file()]
            except FileNotFoundError:
                self.copy.folders[folder] = None
            except OSError as error:
                raise Mistake("unreadable", f"Cannot read {folder}: {error.strerror}.") from None
        return self.copy.folders[folder]


class Configuration:
    """Keeps the last good settings, also in the file `kept`. Its methods block."""

    settings: Settings

    def __init__(
        self, path: Path | None, name: str, detected: dict[str, Value], kept: Path | None = None
    ) -> None:
        """Raises AgentError if there is no good configuration to start on."""
        cpus, memory = int(str(detected["DetectedCpus"])), int(str(detected["DetectedMemory"]))
        system = str(detected["OpSys"]), str(detected["Arch"])
        self._host = host_macros(name, socket.gethostname(), *system, cpus, memory)
        self._hardware = Hardware(cpus, memory, free_disk_kb=0, known=False)
        self._main, self._kept = os.path.abspath(path) if path else None, kept
        self._good = self._recall()
        self.revision = self._good.revision if self._good else ""
        self.layers = self._good.layers if self._good else []
        self.errors: list[str] = []
        self.layers_refused = False
        self._disk = Disk(self._main)
        self._start()

    def fit(self, free_disk_bytes: int, gpus: Sequence[Device]) -> None:
        """Some hardware can be measured only once the settings have been read."""
        disk_kb = free_disk_bytes // 1024
        self._hardware = self._hardware._replace(free_disk_kb=disk_kb, gpus=gpus, known=True)
        self._start()

    def _start(self) -> None:
        if not self.read(self.revision, self.layers):
            raise AgentError("\n".join(self.errors))

    @property
    def has_files(self) -> bool:
        return bool(self._disk.stamps)

    def changed_stamps(self) -> dict[str, Stamp] | None:
        known = dict(self._disk.stamps)
        stamps = {path: _stamp(path) for path in known}
        return stamps if stamps != known else None

    def read_files_again(self) -> None:
        self._disk = Disk(self._main)
        self.read(self.revision, self.layers)

    def read(self, revision: str, layers: list[Layer]) -> bool:
        """Takes as much of what is new as is good. False if nothing is, old or new."""
        disk, wanted = self._disk, Copy(self._main, revision, layers)
        good = self._good or Copy(self._main)
        choices: list[tuple[Copy, Disk | Copy]] = [(wanted, disk), (good, disk)]
        choices += [(wanted, good), (good, good)] if self._good else []
        errors: list[str] = []
        found = False
        for portal, files in choices:
            try:
                self.settings = self._evaluate(portal.layers, files)
            except DescriptionError as refusal:
                errors += [str(each) for each in refusal.findings if each.level == "error"]
                continue
            source = files.copy if isinstance(files, Disk) else files
            self._keep(
                Copy(
                    self._main,
                    portal.revision,
                    portal.layers,
                    dict(source.texts),
                    dict(source.folders),
                )
            )
            found = True
            break
        self.revision, self.layers = revision, layers
        self.layers_refused = not found or portal.layers != layers
        self.errors = list(dict.fromkeys(errors))
        return found

    def _evaluate(self, layers: list[Layer], files: Files) -> Settings:
        table = stack(self._host, layers, self._main, files, os.environ)
        settings = Settings.read(table, self._hardware)
        if table.errors:
            raise DescriptionError(*table.errors)
        return settings

    def _recall(self) -> Copy | None:
        with contextlib.suppress(OSError, msgspec.DecodeError):
            if self._kept:
                copy = msgspec.json.decode(self._kept.read_bytes(), type=Copy)
                same = copy.main == self._main
                return copy if same else Copy(self._main, copy.revision, copy.layers)
        return None

    def _keep(self, copy: Copy) -> None:
        if not self._hardware.known or copy == self._good:
            return
        self._good = copy
        if not self._kept:
            return
        try:
            with open(draft := self._kept.with_suffix(".new"), "wb") as file:
                file.write(msgspec.json.encode(copy))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self._kept)
        except (OSError, UnicodeError) as error:
            log.warning("Cannot keep the configuration for the next start: %s", error)


def read_settings(path: Path | None, name: str, detected: dict[str, Value]) -> Settings:
    """The local files alone, before the disk and the GPUs are measured. Raises AgentError."""
    return Configuration(path, name, detected).settings

"""Stacks the portal's layers under the local file, and keeps the portal within its bounds."""

import re
from collections.abc import Callable, Mapping, Sequence

from roost.protocol import Layer
from roost.submit.findings import DescriptionError, Mistake, shown

from .catalogue import matches
from .reader import ConfigReader, Files, Withheld
from .table import Table

_VARIABLE = re.compile(r"\$ENV\(\s*(\w+)", re.I)


class _Noted:
    """Notes what the machine's own files lead to."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self.paths: set[str] = set()
        self.variables: set[str] = set()

    def text(self, path: str) -> str | None:
        self.paths.add(path)
        text = self._files.text(path)
        self.variables.update(_VARIABLE.findall(text or ""))
        return text

    def names(self, folder: str) -> list[str] | None:
        self.paths.add(folder)
        return self._files.names(folder)


class Only:
    """Withholds every path but these."""

    def __init__(self, files: Files, paths: set[str]) -> None:
        self._files, self._paths = files, paths

    def _check(self, path: str) -> str:
        if path not in self._paths:
            raise Withheld(
                f"{shown(path)} is not read for the portal unless the local file says "
                '"ALLOW_PORTAL_SETTINGS = include".'
            )
        return path

    def text(self, path: str) -> str | None:
        return self._files.text(self._check(path))

    def names(self, folder: str) -> list[str] | None:
        return self._files.names(self._check(folder))


def read_layers(
    host: Mapping[str, str],
    layers: Sequence[Layer],
    main: str | None,
    files: Files,
    environment: Callable[[str], str | None],
) -> ConfigReader:
    """Raises DescriptionError."""
    reader = ConfigReader(host, files, environment)
    for layer in layers:
        reader.read_source(layer.text, layer.name)
    try:
        if main:
            text = files.text(main)
            if text is None:
                raise Mistake("unreadable", f"Cannot read {main}: No such file or directory.")
            reader.read_source(text, main)
        reader.read_named_files(main or "")
    except Mistake as mistake:
        raise DescriptionError(mistake.at(reader.file, reader.line)) from None
    return reader


def stack(
    host: Mapping[str, str],
    layers: Sequence[Layer],
    main: str | None,
    files: Files,
    environment: Mapping[str, str],
) -> Table:
    """Raises DescriptionError.

    The local files are first read alone. Guarded settings come from that reading, so no macro,
    conditional or include of a layer's can reach them.
    """
    noted = _Noted(files)
    local = Table(read_layers(host, [], main, noted, environment.get))
    if not layers:
        return local
    allowed = local.words("ALLOW_PORTAL_SETTINGS")
    allowed = ["*"] if matches("true", allowed) or matches("all", allowed) else allowed
    if not matches("include", allowed):
        files = Only(files, noted.paths)
    if not matches("ENV", allowed):
        environment = {name: text for name, text in environment.items() if name in noted.variables}
    return Table(read_layers(host, layers, main, files, environment.get), local, allowed)

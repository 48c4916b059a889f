"""Checks a layer before any machine gets it. It reads no file and runs nothing."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from roost.protocol import Layer
from roost.submit.findings import DescriptionError, Finding

from .catalogue import GUARDED, LOCAL_ONLY, host_macros, matches
from .layers import Only, read_layers
from .table import Table
from .values import Hardware, Values

MAX_LAYER_CHARACTERS = 256 * 1024
_ANY_MACHINE = Hardware(cpus=1024, memory_mb=2**24, free_disk_kb=2**36, known=False)
_CHECKED = "layer"


class _NoFiles:
    def text(self, path: str) -> None:
        return None

    def names(self, folder: str) -> None:
        return None


def check_layer(text: str, earlier: Sequence[str] = ()) -> list[Finding]:
    """What is wrong with `text`, on top of the layers `earlier`, as Linux and Windows read it.

    What depends on a machine's hardware, name or local file is left to that machine.
    """
    if len(text) > MAX_LAYER_CHARACTERS:
        message = f"A layer may hold at most {MAX_LAYER_CHARACTERS:,} characters."
        return [Finding("error", "too-large", None, message)]
    layers = [
        *(Layer(name="below", text=each) for each in earlier),
        Layer(name=_CHECKED, text=text),
    ]
    linux, windows = (_check_for(system, layers) for system in ("LINUX", "WINDOWS"))
    found = [
        each
        for each in dict.fromkeys(linux + windows)
        if each.code != "no-effect" or (each in linux and each in windows)
    ]
    own = [replace(each, file="") for each in found if each.file == _CHECKED]
    if any(each.level == "error" and each.file != _CHECKED for each in found):
        # A layer below is at fault by itself, or this one has broken it.
        alone = [
            each for system in ("LINUX", "WINDOWS") for each in _check_for(system, layers[:-1])
        ]
        own += [
            replace(each, file="", line=None, message=f"With the layers below: {each.message}")
            for each in found
            if each.level == "error" and each.file != _CHECKED and each not in alone
        ]
    return sorted(own, key=lambda each: each.line or 0)


def _check_for(system: str, layers: list[Layer]) -> list[Finding]:
    host = host_macros("", "", system, "X86_64", _ANY_MACHINE.cpus, _ANY_MACHINE.memory_mb)
    try:
        table = Table(read_layers(host, layers, None, Only(_NoFiles(), set()), lambda name: None))
        Values.read(table, _ANY_MACHINE)
    except DescriptionError as error:
        return error.findings
    for match in table.defined(re.compile(".+")):
        if matches(match[0], GUARDED):
            problem = "counts only on machines whose local file lists it in ALLOW_PORTAL_SETTINGS."
            if match[0].upper() in LOCAL_ONLY:
                problem = "counts only in a machine's local file."
            table.warn(match[0], problem, "guarded")
    # A macro that is missing here may be in a higher layer, or in a machine's own file.
    errors = [
        _softened(error) if table.lacking.get(name) else error
        for error, name in table.errors.items()
    ]
    return errors + table.warnings()


def _softened(error: Finding) -> Finding:
    message = f"{error.message} A machine on which that holds will refuse this layer."
    return replace(error, level="warning", message=message)

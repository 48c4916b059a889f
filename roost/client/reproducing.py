"""Lays an attempt out on this disk, with a script that runs it."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from importlib import resources
from pathlib import Path

from roost.failure_records import Reproduced, Reproduction
from roost.job_environment import SCRATCH_VARIABLES, THREAD_VARIABLES
from roost.layout import spelled_for_windows
from roost.manifest import BadPath, check_path
from roost.protocol import InputFile
from roost.transfer import Blobs

from .connection import Connection, transferring
from .errors import RoostError

_BOM = b"\xef\xbb\xbf"
_IS_WINDOWS = os.name == "nt"
Progress = Callable[[str, int, int], None]


def reproduce(
    portal: Connection, found: Reproduction, to: str | os.PathLike[str] | None, progress: Progress
) -> Reproduced:
    """The folder appears whole or not at all."""
    target = Path(to or f"job-{found.job}" + (f"-attempt-{found.attempt}" * (found.attempt > 1)))
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            message = f'"{target}" is there already. Remove it, or name a new folder with --to.'
            raise RoostError(message, "cannot_write")
        parent = target.resolve().parent
        parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(
            prefix=".roost-", dir=target if target.exists() else parent
        ) as scratch:
            files = _build(portal, found, Path(scratch), progress)
            target.mkdir(exist_ok=True)
            for name in ("sandbox", "attempt.json", "run.py"):
                os.replace(Path(scratch, name), target / name)
    except OSError as error:
        raise RoostError(f'Cannot write "{target}": {error.strerror}.', "cannot_write") from error
    return Reproduced(
        job=found.job,
        attempt=found.attempt,
        directory=str(target.resolve()),
        files=files,
        command=[sys.executable, str(target / "run.py")],
        notes=list(_notes(found)),
    )


def _build(portal: Connection, found: Reproduction, root: Path, progress: Progress) -> int:
    files = {file.path: file for file in (*found.files, *found.restored)}
    sandbox, contents = root / "sandbox", root / "contents"
    sandbox.mkdir()
    contents.mkdir()
    with transferring():
        damaged = Blobs(portal.session, f"{portal.url}/api/v1/blobs").download_sound(
            ((file.sha256, file.size) for file in files.values()),
            contents.joinpath,
            partial(progress, "Downloading"),
        )
    if lost := next((file for file in files.values() if file.sha256 in damaged), None):
        raise RoostError(damaged[lost.sha256].replace(lost.sha256, f'"{lost.path}"'), "damaged")
    for path in found.directories:
        _inside(sandbox, path).mkdir(parents=True, exist_ok=True)
    for file in files.values():
        _put(contents / file.sha256, _inside(sandbox, file.path), file)
    ad = "".join(f"{name} = {text}\n" for name, text in found.ad.items())
    (sandbox / ".job.ad").write_text(ad, encoding="utf-8")
    # It may hold all of its owner's environment.
    (root / "attempt.json").touch(0o600)
    (root / "attempt.json").write_text(json.dumps(_attempt(found), indent=2) + "\n")
    (root / "run.py").write_bytes((resources.files(__package__) / "rerun_script.py").read_bytes())
    return len(files)


def _inside(sandbox: Path, path: str) -> Path:
    try:
        check_path(path)
    except BadPath as error:
        raise RoostError(str(error), "bad_path") from None
    return sandbox / (spelled_for_windows(f"./{path}") if _IS_WINDOWS else path)


def _put(content: Path, place: Path, file: InputFile) -> None:
    """A script is mended, and a program made executable, as on a Linux machine."""
    if place.exists():
        message = f'This disk cannot hold "{file.path}" beside a name that differs only in case.'
        raise RoostError(message, "cannot_write")
    place.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(content, place)
    if _IS_WINDOWS:
        return
    with place.open("rb") as opened:
        head = opened.readline(256)
    is_script = head.removeprefix(_BOM).startswith(b"#!")
    if is_script and (head.startswith(_BOM) or head.endswith(b"\r\n")):
        place.write_bytes(place.read_bytes().removeprefix(_BOM).replace(b"\r\n", b"\n"))
    if file.executable or is_script or head.startswith(b"\x7fELF"):
        place.chmod(0o755)


def _attempt(found: Reproduction) -> dict[str, object]:
    places = dict.fromkeys((*SCRATCH_VARIABLES, "_CONDOR_SCRATCH_DIR", "_CONDOR_JOB_IWD"), ".")
    places["_CONDOR_JOB_AD"] = ".job.ad"
    own = {
        name: text
        for name, text in found.environment.items()
        if not (name.startswith("_CONDOR_") and name in places)
    }
    threads = dict.fromkeys(THREAD_VARIABLES, str(max(1, found.cpus)))
    named = (
        "job",
        "attempt",
        "machine",
        "enters",
        "executable",
        "executable_transferred",
        "arguments",
    )
    return {
        **{name: getattr(found, name) for name in (*named, "stdin", "directory")},
        "environment": own,
        "defaults": {"BATCH_SYSTEM": "HTCondor", **threads},
        "places": places,
    }


def _notes(found: Reproduction) -> Iterator[str]:
    if not found.attempt:
        yield "It has not run yet. This is what its first attempt will get."
    if found.system and (found.system == "WINDOWS") != _IS_WINDOWS:
        yield f"It ran on {found.system.title()}, which this computer is not."
    if found.restored:
        yield "It started from a checkpoint, which lies over its inputs."
    if found.directory:
        yield f"It ran in place in {found.directory}, and will again: it may change files there."
    elif not found.executable_transferred:
        yield f"{found.executable} was the machine's own, so it must be installed here too."
    if found.image:
        yield f"It ran in the container {found.image}. Here it runs outside of one."
    for each in found.downloads:
        yield f"The machine fetched {each.url}. Save that as sandbox/{each.path}."

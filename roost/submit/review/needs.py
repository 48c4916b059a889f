"""Checks one step's inputs, and works out the platforms on which they can be used."""

from collections.abc import Collection
from dataclasses import dataclass, field

from roost.submit import paths
from roost.submit.inputs import named_inputs, runs_in_place
from roost.submit.job import Job
from roost.submit.placeholders import MARK
from roost.submit.views import FolderView

from . import platforms, programs
from .clashes import ClashCheck, Objection
from .platforms import ANYWHERE, ON_LINUX, Platform, Platforms
from .programs import Program
from .remarks import Remarks
from .shares import check_in_place
from .uploads import Parcel, Uploads
from .variants import Variant, Variants

INPUT_COMMANDS = [
    "executable",
    "input",
    "initialdir",
    "transfer_input_files",
    "transfer_executable",
    "transfer_input",
    "should_transfer_files",
    "preserve_relative_paths",
    "container_image",
    "docker_image",
    "transfer_container",
    "my.in",
    "my.transferinput",
]


@dataclass
class Reach:
    """Where the jobs of one executable can run."""

    support: dict[Platform, str]
    what: str  # the executable is this, if it is the same everywhere
    objections: dict[Objection, None] = field(default_factory=dict)


@dataclass
class Needs:
    """What the jobs of one step need of a machine."""

    reach: dict[str, Reach] = field(default_factory=dict)  # by executable, as typed
    size: int = 0  # of the largest job's inputs
    url_transfer: bool = False
    shared_folder: bool = False

    def narrow(self, executable: str, reach: Reach) -> None:
        """One clause serves all jobs of an executable, so it must suit each of them."""
        known = self.reach.setdefault(executable, reach)
        if known.support != reach.support:
            known.support = {at: need for at, need in known.support.items() if at in reach.support}
        known.objections |= reach.objections


class InputCheck:
    def __init__(self, uploads: Uploads, remarks: Remarks) -> None:
        self._uploads = uploads
        self._remarks = remarks
        self._variants = Variants(uploads, remarks)
        self._clashes = ClashCheck(uploads.files, remarks)

    def check(self, job: Job, varying: Collection[str], needs: Needs) -> None:
        if runs_in_place(job):
            program = check_in_place(job, self._uploads, self._remarks)
            needs.shared_folder = True
            reach = Reach(dict.fromkeys(program.platforms, program.needs), program.what)
        else:
            base = self._uploads.initialdir(job.initialdir) if job.initialdir else ""
            named = list(named_inputs(job, base or ""))
            if base is None:
                named = [each for each in named if each.command == "executable"]
            reach = Reach({}, "")
            for variant in self._variants.of(job, named, varying):
                self._check_variant(job, variant, needs, reach)
        needs.narrow(job.executable, reach)

    def _check_variant(self, job: Job, variant: Variant, needs: Needs, reach: Reach) -> None:
        where, executable, inputs = variant
        parcels: list[Parcel] = []
        options: list[Parcel] = []  # for an executable that only the match will choose
        size = 0
        for named in inputs:
            is_url = paths.url_scheme(named.typed) is not None
            needs.url_transfer |= is_url
            if MARK not in named.typed:
                if parcel := self._uploads.parcel(named):
                    parcels.append(parcel)
                    size += parcel.size
            elif not is_url:
                alternatives = map(self._uploads.parcel, self._variants.alternatives(named))
                found = [each for each in alternatives if each]
                options += found if named.command == "executable" else []
                size += max((each.size for each in found), default=0)
        needs.size = max(needs.size, size)
        objections = self._clashes.check(parcels)
        if not where.isdisjoint(platforms.ON_WINDOWS):
            reach.objections |= dict.fromkeys(objections)
        for program in self._programs(job, executable, parcels, options):
            reach.what = program.what if where == ANYWHERE and not options else ""
            if job.image:
                program = self._in_image(program, executable)
            usable = self._usable(job, program, executable, where)
            reach.support |= dict.fromkeys(usable, program.needs)

    def _programs(
        self, job: Job, executable: str, parcels: list[Parcel], options: list[Parcel]
    ) -> list[Program]:
        if not executable:
            return [programs.UNKNOWN]
        if options:
            found = [self._identify(each.source) for each in options]
            return [each for each in found if each is not programs.UNKNOWN] or [programs.UNKNOWN]
        if job.transfer_executable:
            if not parcels or parcels[0].named.command != "executable":
                return [programs.UNKNOWN]
            source = parcels[0].source
        elif (among_inputs := _source_of(executable, parcels, self._uploads.files)) is None:
            self._note_if_left_behind(executable)
            return [programs.identify_remote(executable)]
        else:
            source = among_inputs
        program = self._identify(source)
        if program is programs.UNKNOWN:
            message = (
                f'"{source}" is neither a compiled program nor a script with a #! line, so it '
                'cannot start. Make its first line "#!/bin/sh", or whatever should run it.'
            )
            self._remarks.add("warning", "not-a-program", "executable", source, message)
        return [program]

    def _note_if_left_behind(self, executable: str) -> None:
        path = paths.normalise(paths.forward(executable))
        if not paths.is_outside(path) and self._uploads.files.kind(path) == "file":
            message = (
                f'"{executable}" is in the job folder, but is not sent to the machine. Remove this '
                "line, or name the program by the absolute path that it has there."
            )
            self._remarks.add("warning", "not-sent", "transfer_executable", executable, message)

    def _in_image(self, program: Program, executable: str) -> Program:
        """An image is for Linux, and brings its own interpreters."""
        if program.platforms and program.platforms.isdisjoint(ON_LINUX):
            message = f'"{executable}" is {program.what}, and a container runs only Linux programs.'
            self._remarks.add("error", "wrong-os", "executable", executable, message)
        return program._replace(platforms=program.platforms & ON_LINUX, needs="")

    def _identify(self, source: str) -> Program:
        return programs.identify(source, self._uploads.head(source))

    def _usable(self, job: Job, program: Program, executable: str, where: Platforms) -> Platforms:
        if program is programs.MACOS:
            message = (
                f'"{executable}" is a macOS program, and the machines run Linux or Windows. '
                "Build it for one of those."
            )
            self._remarks.add("error", "wrong-os", "executable", executable, message)
            return where
        if usable := program.platforms & where:
            return usable
        if executable == job.executable:
            return frozenset()
        message = (
            f'"{executable}" is meant for {platforms.describe(where)}, but it is {program.what}, '
            f"which runs on {platforms.describe(program.platforms)}. Replace the file."
        )
        self._remarks.add("warning", "wrong-os", "executable", executable, message)
        return where


def _source_of(executable: str, parcels: list[Parcel], files: FolderView) -> str | None:
    """The input that a relative executable names, where that is not transferred by itself."""
    path = paths.normalise(paths.forward(executable))
    if paths.is_outside(path):
        return None
    for parcel in parcels:
        if not parcel.target or f"{path}/".startswith(f"{parcel.target}/"):
            source = paths.normalise(path[len(parcel.target) :].lstrip("/"), parcel.source)
            if not paths.url_scheme(parcel.source) and files.kind(source) == "file":
                return None if files.obstacle(source) else source
    return None

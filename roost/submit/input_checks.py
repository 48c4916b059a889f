"""Checks one step's inputs, and works out the platforms on which they can be used."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from roost.classad import Ad

from . import paths, placeholders, platforms, programs, variants
from .clashes import ClashCheck, Objection
from .inputs import Input, named_inputs, runs_in_place
from .job import Job
from .placeholders import MARK
from .platforms import ANYWHERE, Platform, Platforms
from .programs import Program
from .remarks import Remarks
from .uploads import Finder, Parcel
from .views import DiskView

INPUT_COMMANDS = [
    "executable",
    "input",
    "initialdir",
    "transfer_input_files",
    "transfer_executable",
    "transfer_input",
    "should_transfer_files",
    "preserve_relative_paths",
]

# The inputs that the jobs on some platforms get, and their executable.
_Variant = tuple[Platforms, str, list[Input]]


@dataclass
class Reach:
    """Where the jobs of one executable can run."""

    support: dict[Platform, str]
    what: str  # the executable is this, if it is the same everywhere
    objections: dict[Objection, None] = field(default_factory=dict)


class InputCheck:
    def __init__(self, finder: Finder, remarks: Remarks, varying: Collection[str]) -> None:
        self._finder = finder
        self._files = finder.files
        self._remarks = remarks
        self._varying = varying
        self._clashes = ClashCheck(finder.files, remarks)
        self._bases: dict[str, str | None] = {"": ""}
        self._matches: dict[Input, list[Input]] = {}
        self.reach: dict[str, Reach] = {}
        self.largest_size = 0
        self.fetches_urls = False
        self.runs_in_place = False

    def check(self, job: Job) -> None:
        if runs_in_place(job):
            self._check_in_place(job)
            return
        if job.initialdir not in self._bases:
            self._bases[job.initialdir] = self._finder.directory(job.initialdir, upload=True)
        base = self._bases[job.initialdir]
        named = list(named_inputs(job, base or ""))
        if base is None:
            named = [each for each in named if each.command == "executable"]
        reach = Reach({}, "")
        for where, executable, inputs in self._variants(job, named):
            self._check_variant(job, where, executable, inputs, reach)
        self._merge(job.executable, reach)

    def _merge(self, executable: str, reach: Reach) -> None:
        """One clause serves all jobs of an executable, so it must suit each of them."""
        known = self.reach.setdefault(executable, reach)
        if known.support != reach.support:
            known.support = {at: need for at, need in known.support.items() if at in reach.support}
        known.objections |= reach.objections

    def _variants(self, job: Job, named: list[Input]) -> Iterator[_Variant]:
        """Each set of inputs that is complete, with the platforms that would get it."""
        templates = [job.executable, *(each.typed for each in named if MARK in each.typed)]
        if len(templates) == 1 and MARK not in job.executable:
            yield ANYWHERE, job.executable, named
            return
        ad = Ad.from_text(job.ad)
        groups: dict[tuple[str | None, ...], list[Platform]] = {}
        for platform in platforms.MACHINE_ADS:
            key = (variants.fill_for(platform, each, ad, self._varying) for each in templates)
            groups.setdefault(tuple(key), []).append(platform)
        lacking: list[tuple[list[Platform], Input, Input]] = []
        for texts, where in groups.items():
            filled = dict(zip(templates, texts, strict=True))
            pairs = [(each, made) for each in named for made in _filled(each, filled)]
            absent = [pair for pair in pairs if MARK in pair[0].typed and not self._exists(pair[1])]
            if absent:
                lacking.append((where, *absent[0]))
            else:
                executable = filled[job.executable] or job.executable
                yield frozenset(where), executable, [made for _, made in pairs]
        permitted = platforms.permitted_by(job.ad.get("Requirements"))
        wanted = [each for each in lacking if permitted.intersection(each[0])]
        if permitted <= {platform for where, _, _ in wanted for platform in where}:
            self._report_no_variant(*wanted[0][1:])

    def _exists(self, named: Input) -> bool:
        if paths.url_scheme(named.typed):
            return True
        if MARK in named.typed:
            return bool(self._alternatives(named))
        return bool(
            paths.candidates(self._files, named.typed, named.base)
            or self._files.obstacle(named.as_typed)
        )

    def _alternatives(self, named: Input) -> list[Input]:
        if named not in self._matches:
            found = [
                named._replace(typed=typed)
                for typed in variants.matches(self._files, named.typed, named.base)
            ]
            if named.command != "transfer_input_files":
                found = [each for each in found if self._files.kind(each.as_typed) != "directory"]
            self._matches[named] = found
        return self._matches[named]

    def _report_no_variant(self, template: Input, filled: Input) -> None:
        if MARK not in filled.typed:
            self._finder.report_missing(filled)
            return
        what = "executable" if template.command == "executable" else "input"
        message = (
            f'No file fits "{template.typed}", whatever a machine fills in. '
            "Put a file for each kind of machine in the job folder."
        )
        self._remarks.add("error", f"missing-{what}", template.command, template.typed, message)

    def _check_variant(
        self, job: Job, where: Platforms, executable: str, inputs: list[Input], reach: Reach
    ) -> None:
        parcels: list[Parcel] = []
        options: list[Parcel] = []
        size = 0
        for named in inputs:
            is_url = paths.url_scheme(named.typed) is not None
            self.fetches_urls |= is_url
            if MARK not in named.typed:
                if parcel := self._finder.parcel(named):
                    parcels.append(parcel)
                    size += parcel.size
            elif not is_url:
                found = [p for p in map(self._finder.parcel, self._alternatives(named)) if p]
                options += (each for each in found if named.command == "executable")
                size += max((each.size for each in found), default=0)
        self.largest_size = max(self.largest_size, size)
        objections = self._clashes.check(parcels)
        if not where.isdisjoint(platforms.ON_WINDOWS):
            reach.objections |= dict.fromkeys(objections)
        for program in self._programs(job, executable, parcels, options):
            reach.what = program.what if where == ANYWHERE and not options else ""
            usable = self._usable(job, program, executable, where)
            reach.support |= dict.fromkeys(usable, program.needs)

    def _programs(
        self, job: Job, executable: str, parcels: list[Parcel], options: list[Parcel]
    ) -> list[Program]:
        if options:
            found = [self._identify(each.source) for each in options]
            return [each for each in found if each is not programs.UNKNOWN] or [programs.UNKNOWN]
        if job.transfer_executable:
            if not parcels or parcels[0].named.command != "executable":
                return [programs.UNKNOWN]
            source = parcels[0].source
        elif (among_inputs := _source_of(executable, parcels)) is None:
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

    def _identify(self, source: str) -> Program:
        return programs.identify(source, self._finder.head(source))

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

    def _check_in_place(self, job: Job) -> None:
        self.runs_in_place = True
        if not job.directory:
            message = (
                "With should_transfer_files = NO the job runs in its folder on a share, whose "
                "path is not known here. Submit from the command line in that folder, or "
                "remove this line."
            )
            self._remarks.add("error", "no-shared-folder", "should_transfer_files", "", message)
            return
        path = paths.normalise(paths.forward(job.executable), paths.forward(job.directory))
        program = programs.identify_remote(path)
        support = dict.fromkeys(program.platforms, program.needs)
        self._merge(job.executable, Reach(support, program.what))
        if isinstance(self._files, DiskView):
            self._check_share(job, self._files)

    def _check_share(self, job: Job, files: DiskView) -> None:
        """Nothing is uploaded or mended, so each name must be right as it is."""
        named = [Input("initialdir", job.initialdir, "", False)]
        named += named_inputs(job, job.initialdir)
        for each in named:
            if MARK in each.as_typed or paths.url_scheme(each.typed):
                continue
            if not files.kind(each.as_typed):
                self._finder.report_missing(each)
            elif each.command == "executable" and (fault := _cannot_start(files, each.as_typed)):
                message = f'"{each.typed}" runs in place, where it cannot be mended: {fault}.'
                self._remarks.add("warning", "not-a-program", "executable", each.typed, message)


def _filled(named: Input, filled: dict[str, str | None]) -> list[Input]:
    text = filled.get(named.typed)
    if text is None or text == named.typed:
        return [named]
    if named.command != "transfer_input_files":
        return [named._replace(typed=text)]
    entries = placeholders.list_entries(tuple(text.split(",")))
    return [named._replace(typed=each.strip()) for each in entries if each.strip()]


def _source_of(executable: str, parcels: list[Parcel]) -> str | None:
    """The input that a relative executable names, where that is not transferred by itself."""
    path = paths.normalise(paths.forward(executable))
    if paths.is_outside(path):
        return None
    for parcel in parcels:
        if parcel.target == path and not parcel.arrivals[-1].is_directory:
            is_file = parcel.arrivals[-1].source == parcel.source
            return parcel.source if is_file and not paths.url_scheme(parcel.source) else None
    return None


def _cannot_start(files: DiskView, path: str) -> str | None:
    if files.kind(path) != "file" or files.obstacle(path):
        return "it is not a file that can be read"
    if programs.suffix(path) == "py":
        return None
    if programs.is_windows_script(files.read(path, programs.HEAD_BYTES)):
        return "it has Windows line ends (CRLF). Save it with plain ones"
    if not os.access(files.disk_path(path), os.X_OK):
        return 'it is not marked as executable. Run "chmod +x" on it'
    return None

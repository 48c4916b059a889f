"""The check before submit, for nodes whose inputs may come from earlier nodes."""

import os
from functools import cache, partial
from pathlib import Path

from roost.submit import paths
from roost.submit.findings import DescriptionError, shown
from roost.submit.inputs import Input
from roost.submit.review import Review
from roost.submit.review.outputs import OutputCheck
from roost.submit.review.remarks import Level, Remarks
from roost.submit.review.steps import Checks
from roost.submit.review.uploads import Parcel, Uploads
from roost.submit.staging import uses_placeholders
from roost.submit.step import Step, StepFacts
from roost.submit.values import NodeFrame
from roost.submit.views import DiskView, FolderView

from . import limits, mixing, rewrites, scripts, whole_folders
from .makers import Makers
from .nodes import ROOT, Place, Script, Stage
from .planning import Planned, WorkflowPlan
from .script_paths import in_sandbox, split_option


def review(plan: WorkflowPlan, files: FolderView) -> Review:
    """It also gives each of the plan's nodes its steps with their facts."""
    uploads = _NodeUploads(files, plan)
    checks = _NodeChecks(plan, uploads)
    if isinstance(files, DiskView):
        uploads.add_whole_folders()
    for number, planned in enumerate(plan.nodes):
        for stage, steps in planned.steps.items():
            uploads.node, uploads.stage = number, stage
            if stage != "job" or not planned.stands_in:
                steps[:] = [checks.of_node(step, stage) for step in steps]
    mixing.check(plan.nodes, uploads.remarks)
    rewrites.check(plan, files, uploads.remarks)
    steps = [step for planned in plan.nodes for some in planned.steps.values() for step in some]
    return checks.summary(sorted(steps, key=lambda step: step.first))


class _NodeChecks(Checks):
    """Lone jobs that name the same files are checked once."""

    def __init__(self, plan: WorkflowPlan, uploads: "_NodeUploads") -> None:
        super().__init__(plan, uploads)
        self._of_nodes = uploads
        self._known: dict[object, StepFacts] = {}

    def of_node(self, step: Step, stage: Stage) -> Step:
        # A script finds the whole folder, and so every file that its arguments name.
        bare = {scripts.FOLDER: "", scripts.ARGUMENTS: ""}
        checked = step if stage == "job" else step.with_macros(bare)
        key, misses = _files_named(checked), self._of_nodes.misses
        if key in self._known:
            return step.with_facts(self._known[key])
        self.outputs = OutputCheck(self.uploads.files, self.remarks)  # a later node may overwrite
        facts = self.facts_of(checked)
        if key and misses == self._of_nodes.misses:  # what is missing depends on the ancestors
            self._known[key] = facts
        return step.with_facts(facts)


def _files_named(step: Step) -> object | None:
    """None if the step needs a check of its own."""
    try:
        job = step.job(1, step.first)
    except DescriptionError:
        return None
    if step.count > 1 or uses_placeholders(job):
        return None
    inputs = (job.executable, job.input, job.initialdir, job.transfer_input_files, str(job.image))
    outputs = (job.transfer_output_files, job.transfer_checkpoint_files)
    ways = (job.transfer_executable, job.transfer_input, job.preserve_relative_paths, job.enters)
    others = (job.should_transfer_files, job.ad.get("Requirements"))
    return *inputs, *outputs, *job.transfer_output_remaps.items(), *ways, *others


class _NodeUploads(Uploads):
    """An input that is not there is a mistake only if no earlier node can write it."""

    def __init__(self, files: FolderView, plan: WorkflowPlan) -> None:
        super().__init__(files, Remarks(), plan.files_read)
        self._nodes, self.node = plan.nodes, ROOT
        self._job_folder = plan.source.answers.directory
        self.stage: Stage = "job"
        self._makers_for = cache(partial(Makers, plan.nodes, self._job_folder))
        self.misses = 0
        self._expected: set[Input] = set()

    @property
    def _makers(self) -> Makers:
        return self._makers_for(self._nodes[self.node].node.in_place)

    def parcel(self, named: Input) -> Parcel | None:
        if named in self._expected:  # of another node, which proves nothing for this one
            del self._parcels[named]
            self._expected.remove(named)
        return super().parcel(named)

    def initialdir(self, typed: str) -> str | None:
        named = Input("initialdir", typed, "", False)
        if not paths.candidates(self.files, typed) and self._may_come(named):
            return named.as_typed
        return super().initialdir(typed)

    def report_missing(self, named: Input) -> None:
        if self._may_come(named):
            self._expected.update([named] if named.command != "initialdir" else [])
            return
        super().report_missing(named)
        name = self._nodes[self.node].node.name
        if others := [each for each in self._makers.of(named.as_typed)[:2] if each != self.node]:
            maker = self._nodes[others[0]].node.name
            message = (
                f"{shown(maker)} writes {shown(named.typed)}, but {shown(name)} does not wait for"
                f' it. Add "PARENT {maker} CHILD {name}".'
            )
            self.remarks.add("error", "missing-parent", named.command, named.as_typed, message)
        unseen = self._makers_for(not self._nodes[self.node].node.in_place)
        if unseen.precede(unseen.of(named.as_typed), self.node) or (
            self.node in unseen.after_anything and unseen.is_in_reach(named.as_typed)
        ):
            message = (
                f"{shown(name)} cannot get {shown(named.typed)} from an earlier node, since only"
                f" one of the two runs in place. {mixing.REMEDY}"
            )
            self.remarks.add("error", mixing.CODE, named.command, named.as_typed, message)

    def _may_come(self, named: Input) -> bool:
        node, self.misses = self._nodes[self.node].node, self.misses + 1
        if not node.inherits:
            return False
        makers = self._makers
        if makers.precede(makers.of(named.as_typed), self.node):
            return True
        if self.node not in makers.after_anything and not (node.pre and self.stage != "pre"):
            return False
        if not makers.is_in_reach(named.as_typed):
            return False
        message = (
            f"{shown(named.typed)} is not there yet, so an earlier node or script must write it."
        )
        level: Level = "warning" if named.command == "executable" else "note"
        self.remarks.add(level, "expected-input", named.command, named.as_typed, message)
        return True

    def add_whole_folders(self) -> None:
        """No description says what a script reads, or what a file that is yet to come names."""
        asking: dict[str, Planned] = {}
        for planned in self._nodes:
            node = planned.node
            copied = {} if node.in_place else planned.steps
            if node.late or copied.keys() - {"job"}:
                asking.setdefault(node.directory, planned)
            for stage, steps in copied.items():
                if (script := node.script(stage)) and (frame := steps[0].record.node):
                    self._add_arguments(script, frame)
        if asking and self._add_whole(""):
            asking = {each: planned for each, planned in asking.items() if paths.is_outside(each)}
        for directory, planned in asking.items():
            if self.files.kind(directory) == "directory" and not self._add_whole(directory):
                self._tell_too_large(directory, planned)

    def _add_arguments(self, script: Script, frame: NodeFrame) -> None:
        start = paths.normalise(frame.enters or ".", frame.directory)
        for word in script.words[1:]:
            typed = split_option(in_sandbox(word, self._job_folder, frame))[1]
            if paths.is_absolute(typed):
                self._warn_if_in_job_folder(typed, script.place)
            elif not paths.is_outside(path := paths.normalise(typed, start)):
                self._files_needed.update(filter(self._is_sendable, [path]))

    def _warn_if_in_job_folder(self, typed: str, place: Place) -> None:
        """By way of a link, or beside the DIR that is all that the script gets."""
        is_local = os.path.isabs(typed) and not paths.forward(typed).startswith("//")
        if is_local and Path(os.path.realpath(typed)).is_relative_to(self._job_folder):
            self.remarks.line_of = lambda command: (place.file, place.line)
            message = (
                f"The script runs in a copy of its folder, which is not at {shown(typed)}."
                " Name a place within its DIR by a relative path."
            )
            self.remarks.add("warning", "not-sent", "SCRIPT", typed, message)

    def _is_sendable(self, path: str) -> bool:
        return self.files.kind(path) == "file" and not self.files.obstacle(path)

    def _add_whole(self, directory: str) -> bool:
        found = whole_folders.contents(self.files, directory)
        for path, is_file in (found or {}).items():
            (self._files_needed if is_file else self._directories_needed).add(path)
        return found is not None

    def _tell_too_large(self, directory: str, planned: Planned) -> None:
        place = planned.node.place
        self.remarks.line_of = lambda command: (place.file, place.line)
        message = (
            f"{shown(directory) if directory else 'The job folder'} holds over"
            f" {limits.FOLDER_FILES:,} files or {limits.FOLDER_BYTES // 2**20} MB, so it is not"
            f" uploaded whole. Scripts such as those of {shown(planned.node.name)} find only what"
            " their arguments or a description name, and what earlier nodes wrote."
        )
        self.remarks.add("warning", "large-folder", "DIR", directory, message)

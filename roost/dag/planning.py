"""From a .dag file to every node's steps. The command line and the portal share it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from operator import attrgetter

from msgspec.structs import replace

from roost.submit import advice, paths, shielding
from roost.submit.files import FileView
from roost.submit.findings import DescriptionError, Finding, Mistake, shown
from roost.submit.macros import Definition
from roost.submit.planning import Plan, with_own_answers
from roost.submit.source import Source, WorkflowOptions
from roost.submit.step import Step
from roost.submit.submitter import Submitter
from roost.submit.values import NodeFrame

from . import in_place, limits, reading, whole_folders
from .descriptions import NodeReader, own_macros, reads_live_macros, turns_on_live_macros
from .nodes import ROOT, STAGES, Node, Place, Stage
from .patterns import Pattern, macros_of
from .reading import Dag, at
from .scripts import is_on_the_machines, script_step, stand_in
from .shelf import Missing, Shelf

_MAY_YET_COME = ("missing-include", "missing-items", "no-jobs")
_PARENTS_NAMED = 100


@dataclass
class Planned:
    node: Node
    priority: int = 0  # with that of the subdags around it
    nesting: int = 0
    steps: dict[Stage, list[Step]] = field(default_factory=dict)
    stands_in: bool = False  # its one job never runs
    live: dict[str, object] | None = None  # the live macros, if its turn has come


class WorkflowPlan(Plan, frozen=True):
    nodes: list[Planned]  # each subdag comes before the nodes that it holds

    def name_as(self, batch: int) -> str:
        return ""

    def runnable(self, reviewed: list[Step]) -> list[Step]:
        """One step of each description, so that a few samples show the variety."""
        idle = {each.steps["job"][0].first for each in self.nodes if each.stands_in}
        steps = (step for step in reversed(reviewed) if step.first not in idle)
        return [*{(step.record.file, step.record.line): step for step in steps}.values()][::-1]


def plan(source: Source, files: FileView, *, local: bool = False) -> WorkflowPlan:
    """Raises DescriptionError. Only with `local` does it read the environment or run commands."""
    source, options = with_own_answers(source, files, local), source.workflow or WorkflowOptions()
    path = paths.normalise(paths.forward(source.name))
    root = Node(paths.last_name(path), "subdag", Place(source.name))
    root.directory = paths.parent(path) if options.use_dag_dir else ""
    planner = _Planner(source, Shelf(files), local, Planned(root, options.priority))
    with at(root.place):
        planner.shelf.count_bytes(len(source.text))
        _check_overrides(source)
    planner.expand(ROOT, source.text, source.name)
    root.max_jobs = options.max_jobs or root.max_jobs
    root.always_run_post |= options.always_run_post
    if not planner.steps and not planner.failed:
        message = 'It has no nodes. Add a line such as "JOB first job.sub".'
        planner.shelf.add(root.place.error("no-jobs", message))
    return planner.finish()


def plan_late(source: Source, files: FileView, late: Planned) -> WorkflowPlan:
    """The jobs or the inner nodes of one node, now that its turn has come. It is the plan's root.

    `source` is the whole workflow's. Raises DescriptionError.
    """
    source = with_own_answers(source, files, local=False)
    source.answers.matches.clear()
    for answers in source.answers.folders.values():
        answers.matches.clear()
    root = replace(late.node, scope=ROOT, parents=[], children=[], reads=[], pre=None, post=None)
    root.late = root.inherits = root.final = False
    planned = Planned(root, late.priority, late.nesting, live=late.live)
    planner = _Planner(source, Shelf(files, late=True), False, planned)
    planner.plan_jobs(ROOT)
    planner.use_installed_programs()
    return planner.finish()


def _check_overrides(source: Source) -> None:
    if any(each.lower().startswith("trial_jobs") for each in source.overrides):
        message = (
            "A workflow has no trial: its first nodes are one, since a failure stops the rest."
        )
        raise Mistake("refused-command", message)


class _Planner:
    def __init__(self, source: Source, shelf: Shelf, local: bool, root: Planned) -> None:
        self.shelf, self.nodes, self._source = shelf, [root], source
        self.steps: list[Step] = []
        self._submitter = Submitter(source.answers, local=local)
        # Each step is stored with these. It shares what is filled in later.
        self._shared = replace(source, answers=replace(source.answers, folders={}))
        self._files_read: dict[str, None] = {}
        self._patterns: dict[object, Pattern] = {}
        self._scripts: list[tuple[Planned, Stage, Dag]] = []
        self.failed = False

    @property
    def _next(self) -> int:
        return self.steps[-1].first + self.steps[-1].count if self.steps else 0

    def use_installed_programs(self) -> None:
        """It is too late to upload /bin/echo, so the machine's own runs, as for a script."""
        stays = Definition("transfer_executable", "false")
        for planned in self.nodes:
            steps = planned.steps.get("job", [])
            for index, step in enumerate(steps):
                if self._lacks_installed_program(step):
                    record = replace(step.record, macros=[*step.record.macros, stays])
                    steps[index] = Step(record, self._submitter)

    def _lacks_installed_program(self, step: Step) -> bool:
        programs = (job.executable for job in step.distinct(1, ["executable"]))
        return all(
            is_on_the_machines(each) and not self.shelf.files.kind(each) for each in programs
        )

    def finish(self) -> WorkflowPlan:
        findings = advice.in_order(list(self.shelf.findings))
        if self.failed or not (self.steps or self.nodes[ROOT].node.file):
            raise DescriptionError(*findings)
        files_read = [*self.shelf.read, *self._files_read]
        if self._source.answers.directory:  # without it, the check refuses a job in place
            self._move_scripts_in_place()
        staged = (steps for planned in self.nodes for steps in planned.steps.values())
        self.steps = sorted(chain.from_iterable(staged), key=attrgetter("first"))
        return WorkflowPlan(self._source, self.steps, findings, files_read, self.nodes)

    def expand(self, number: int, text: str, file: str) -> None:
        outer = self.nodes[number]
        dag = reading.read(self.shelf, text, file, outer.node.directory, outer.nesting)
        outer.node.reads += dag.reads
        outer.node.max_jobs, outer.node.always_run_post = dag.max_jobs, dag.always_run_post
        start = len(self.nodes)
        for node in dag.nodes:
            node.scope = number
            node.parents = [start + each for each in node.parents]
            node.children = [start + each for each in node.children]
            node.inherits = bool(node.parents or node.pre or node.final or outer.node.inherits)
            for key, variable in node.variables.items():
                if variable.append is None:
                    node.variables[key] = replace(variable, append=dag.appends)
            self.nodes.append(Planned(node, outer.priority + node.priority, outer.nesting + 1))
        for inner in range(start, start + len(dag.nodes)):
            if self.nodes[inner].node.kind != "join":
                self._plan_node(inner, dag)

    def _plan_node(self, number: int, dag: Dag) -> None:
        planned = self.nodes[number]
        for stage in STAGES:
            if stage == "job":
                self.plan_jobs(number)
            elif planned.node.script(stage) and not planned.node.done:
                frame = self._script_frame(planned.node.directory)
                self._add(planned, stage, [self._script(planned, stage, dag, frame)])
                self._scripts.append((planned, stage, dag))

    def _script(self, planned: Planned, stage: Stage, dag: Dag, frame: NodeFrame) -> Step:
        record = script_step(self._shared, planned.node, stage, dag, planned.priority, frame)
        return Step(record, self._submitter)

    def _move_scripts_in_place(self) -> None:
        """Where they belong is known only once all descriptions are read."""
        in_place.mark(self.nodes)
        for planned, stage, dag in self._scripts:
            if planned.node.in_place:
                frame = NodeFrame(planned.steps[stage][0].first, planned.node.directory)
                planned.steps[stage] = [self._script(planned, stage, dag, frame)]

    def _script_frame(self, directory: str) -> NodeFrame:
        """It gets the job folder, unless that is large or does not hold its DIR."""
        root = paths.child(paths.normalise(paths.forward(self._source.answers.directory)), "")
        inside = directory.removeprefix(root)
        if directory and (paths.is_outside(inside) or not self._is_folder_small):
            return NodeFrame(self._next, directory)
        return NodeFrame(self._next, "", enters=inside)

    @cached_property
    def _is_folder_small(self) -> bool:
        return whole_folders.contents(self.shelf.files, "") is not None

    def _add(self, planned: Planned, stage: Stage, steps: list[Step]) -> None:
        planned.steps[stage] = steps
        planned.node.may_change |= stage == "job" and any(
            reads_live_macros(each.record) for each in steps
        )
        self.steps += steps
        if self._next > limits.JOBS:
            message = f"A workflow may have at most {limits.JOBS:,} jobs. Split this one."
            raise DescriptionError(planned.node.place.error("too-large", message))

    def plan_jobs(self, number: int) -> None:
        planned = self.nodes[number]
        node = planned.node
        try:
            if not node.skipped:
                with at(node.place):
                    self._read(number)
        except DescriptionError as error:
            if any(each.code == "too-large" for each in error.findings):
                raise
            self.failed = True
            for finding in error.findings:
                self.shelf.add(finding)
        if node.skipped or (node.late and "job" not in planned.steps):
            planned.stands_in = True
            self._add(planned, "job", [Step(stand_in(self._shared, node, self._next))])

    def _read(self, number: int) -> None:
        planned = self.nodes[number]
        node = planned.node
        if node.inline_at:
            self._describe(planned, node.inline or "", node.inline_at.file)
            return
        try:
            path = self.shelf.find(node.file, node.directory, node.place)
        except Missing as missing:
            if not node.inherits:
                raise
            self._postpone(node, missing.at(node.place.file, node.place.line))
            return
        node.reads = [path]
        if node.kind == "subdag":
            reading.check_nesting(planned.nesting)
            self.shelf.count_bytes(len(self.shelf.read[path]))
            self.expand(number, self.shelf.read[path], path)
        else:
            self._describe(planned, self.shelf.read[path], path)

    def _postpone(self, node: Node, finding: Finding) -> None:
        node.late, name, place = True, shown(node.name), Place(finding.file, finding.line)
        if finding.code == "no-jobs":
            message = f"{name} gets its jobs from the files that earlier nodes write."
            self.shelf.tell("note", "read-later", place, message)
        else:
            message = f"{finding.message} Unless an earlier node writes it, {name} will fail."
            self.shelf.tell("warning", "read-later", place, message)

    def _describe(self, planned: Planned, text: str, file: str) -> None:
        node = planned.node
        self.shelf.count_work(len(text))
        own = [*own_macros(node, planned.priority, planned.live), *self._parents(node, text)]
        names = [(key, each.append) for key, each in node.variables.items()]
        key = (file, node.inline_at, node.directory, *(each.name for each in own), *names)
        pattern, macros = self._patterns.get(key) or Pattern(text), macros_of(node, own)
        if macros and pattern.is_known:
            records = pattern.fill(macros, self._next)
            node.reads += pattern.reads
            self._add(planned, "job", [Step(record, self._submitter) for record in records])
            return
        reads = self._read_in_full(planned, replace(self._shared, text=text, name=file), own)
        node.reads += reads
        if macros and not node.late:
            self._patterns[key], pattern.reads = pattern, reads
            pattern.learn([step.record for step in planned.steps["job"]], macros)

    def _read_in_full(self, planned: Planned, source: Source, own: list[Definition]) -> list[str]:
        """Returns the other files that it has read, or would have if they were there."""
        node = planned.node
        reader = NodeReader(source, self.shelf.files, self._submitter, node, self._next)
        try:
            reader.read_node(own)
            findings = reader.check()
        except DescriptionError as error:
            findings = error.findings
        errors = [each for each in findings if each.level == "error"]
        if errors and node.inherits and errors[0].code in _MAY_YET_COME:
            self._postpone(node, errors[0])
        elif errors:
            raise DescriptionError(*self._of_node(findings, node))
        else:
            is_open = node.inherits and reader.matches
            node.late = is_open or turns_on_live_macros(node, source.text)
            for finding in findings:
                self.shelf.add(finding)
            self._add(planned, "job", reader.steps)
        reads = [reader.folder.outer(path) for path in reader.sources.files_read]
        self._files_read |= dict.fromkeys(reads)
        return [*reads, *reader.absent]

    def _of_node(self, findings: list[Finding], node: Node) -> Iterator[Finding]:
        """Many nodes share a description. The first of them tells of each of its mistakes."""
        told = {(each.file, each.line, each.code) for each in self.shelf.findings}
        for each in findings:
            if each.level != "error":
                yield each
            elif (each.file, each.line, each.code) not in told:
                yield replace(each, message=f"{each.message} (Node {node.name}.)")

    def _parents(self, node: Node, text: str) -> list[Definition]:
        texts = (text, *(each.text for each in node.variables.values()))
        if not any("dag_parent_names" in each.lower() for each in texts):
            return []
        numbers, names = list(node.parents[: _PARENTS_NAMED + 1]), dict[str, None]()
        for number in islice(numbers, 10 * _PARENTS_NAMED):
            parent = self.nodes[number].node
            names[shielding.shield(parent.name)] = None
            numbers += parent.parents[: _PARENTS_NAMED + 1] if parent.kind == "join" else ()
        listed = [name for name in names if name]
        return [Definition("DAG_PARENT_NAMES", ",".join(listed) * (len(listed) <= _PARENTS_NAMED))]

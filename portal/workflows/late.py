"""Reads a node's description or .dag file when its turn has come, if earlier nodes had a say."""

from datetime import datetime
from functools import lru_cache

from portal.jobs import definitions, sql
from portal.jobs.models import Batch, Step
from portal.storage import folders
from roost.dag import mixing
from roost.dag.descriptions import HIDDEN_SETTING
from roost.dag.planning import Planned, plan_late
from roost.dag.review import review
from roost.manifest import Manifest
from roost.submit.findings import DescriptionError, shown
from roost.submit.source import Source
from roost.submit.views import ManifestView

from . import macros, remarks
from .folder import Folder, NodeView
from .grafting import Graft
from .ledger import Ledger, opening
from .store import Nodes, Run

_NO_FILES = ManifestView(Manifest(), lambda *_: b"")


def is_due(folder: Folder, run: Run) -> bool:
    return run.spec.late or (run.spec.inherits and _is_rewritten(folder, run))


def read_again(nodes: Nodes, ledger: Ledger, folder: Folder, run: Run) -> None:
    """Raises DescriptionError."""
    batch = Batch.objects.defer("source", "findings").get(pk=nodes.batch)
    version = definitions.newest(batch)
    source, upload = _written(batch.pk, version, batch.created)
    files = NodeView(folders.view(upload), folder, run)
    nesting = len(folder.ancestry.enclosing(run.number))
    late = Planned(run.spec, run.priority, nesting, live=macros.of_jobs(nodes, run))
    plan = plan_late(source, files, late)
    if not (reviewed := review(plan, files)).ok:
        raise DescriptionError(*reviewed.findings)
    Graft(nodes, ledger, upload, version).apply(run, plan, whole=False)
    for hidden in (each for each in plan.findings if each.code == HIDDEN_SETTING):
        remarks.add(batch.pk, f"{hidden.file}:{hidden.line}:", hidden.message)
    is_mixed = any(each.code == mixing.CODE for each in reviewed.findings)
    if is_mixed or mixing.came_late(run.spec, plan.nodes):
        remarks.add(
            batch.pk,
            f"Node {shown(run.name)} has jobs that run in place, by a file that was read late.",
            "They share no files with nodes and scripts in sandboxes, such as the one that wrote"
            " it. Write that file before you submit, or transfer files.",
        )


def try_jobs(nodes: Nodes, run: Run) -> None:
    """With the macros that they are about to get. Raises DescriptionError."""
    procs, live = run.jobs["job"], macros.of_jobs(nodes, run)
    steps = Step.objects.filter(batch=nodes.batch, first__gte=procs.start, first__lt=procs.stop)
    for step in steps.select_related("batch").defer("definition", "batch__source"):
        step.macros = {name: str(value) for name, value in live.items()} | opening()
        definitions.of(step).job(1, step.first)


def _is_rewritten(folder: Folder, run: Run) -> bool:
    keys = [folder.key(folder.place(path)) for path in run.spec.reads]
    statement = "SELECT 1 FROM workflows_written WHERE key = %s LIMIT 1"
    if not any(sql.run(statement, [key]) for key in keys):
        return False
    return any(map(NodeView(_NO_FILES, folder, run).is_written, run.spec.reads))


@lru_cache(maxsize=8)
def _written(batch: int, version: int, _created: datetime) -> tuple[Source, str]:
    return definitions.written(Batch.objects.get(pk=batch), version)

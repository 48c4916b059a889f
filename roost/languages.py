"""Plans and checks a submission in its own language: a description's, or a workflow's."""

from roost.submit import planning
from roost.submit import review as descriptions
from roost.submit.files import FileView
from roost.submit.planning import Plan
from roost.submit.review import Review
from roost.submit.source import Source
from roost.submit.views import FolderView


def plan(source: Source, files: FileView, *, local: bool = False) -> Plan:
    """Raises DescriptionError."""
    if not source.is_workflow:
        return planning.plan(source, files, local=local)
    from roost.dag.planning import plan as plan_workflow

    return plan_workflow(source, files, local=local)


def review(planned: Plan, files: FolderView) -> Review:
    if not planned.source.is_workflow:
        return descriptions.review(planned, files)
    from roost.dag.planning import WorkflowPlan
    from roost.dag.review import review as review_workflow

    assert isinstance(planned, WorkflowPlan)
    return review_workflow(planned, files)

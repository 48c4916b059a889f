"""A description, with all else that its jobs are a pure function of."""

from typing import Annotated

from msgspec import Meta, Struct, field

from .lines import decode

__all__ = ["Answers", "Source", "WorkflowOptions", "decode"]


class FolderAnswers(Struct, omit_defaults=True):
    """Those of `Answers` that depend on where they are asked."""

    commands: dict[str, str] = {}
    matches: dict[str, list[str]] = {}


class Answers(Struct, omit_defaults=True):
    """What only the submitter's machine knows, as the description asked for it."""

    environment: dict[str, str | None] = {}  # $ENV(name); None where it is not set
    imports: dict[str, dict[str, str]] = {}  # by the value of `getenv`
    commands: dict[str, str] = {}  # a command line -> what it printed
    matches: dict[str, list[str]] = {}  # by the words after `matching`
    macros: dict[str, str] = {}  # $(OPSYS), $(YEAR) and the like, by lower-cased name
    directory: str = ""  # the absolute job folder
    file_system_domain: str = ""
    folders: dict[str, FolderAnswers] = {}  # by each DIR of a workflow


class WorkflowOptions(Struct, frozen=True, omit_defaults=True):
    """What condor_submit_dag takes on its command line."""

    max_jobs: Annotated[int, Meta(ge=0, lt=2**31)] = 0  # nodes whose jobs are queued at once
    priority: Annotated[int, Meta(gt=-(10**9), lt=10**9)] = 0  # added to every node's
    always_run_post: bool = False  # also after a PRE script has failed
    use_dag_dir: bool = False  # paths start at the .dag file's folder


class Source(Struct):
    text: str
    name: str = "job.sub"
    overrides: list[str] = []  # "NAME=VALUE", read as if they were the first lines
    seed: int = 0  # for $RANDOM_CHOICE and $RANDOM_INTEGER; draw a new one for each batch
    answers: Answers = field(default_factory=Answers)
    # Macros from a template's form. Each wins over the text's own, and stays one piece of text.
    fields: dict[str, str] = {}
    workflow: WorkflowOptions | None = None  # with these, it is a workflow under any name
    # From a fix or a resubmission, by lower-cased name: a queue variable's value in every row.
    variables: dict[str, str] = {}

    @property
    def is_workflow(self) -> bool:
        return self.workflow is not None or self.name.lower().endswith(".dag")

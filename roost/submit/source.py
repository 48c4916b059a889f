"""A description, with all else that its jobs are a pure function of."""

from msgspec import Struct, field

from .lines import decode

__all__ = ["Answers", "Source", "decode"]


class Answers(Struct, omit_defaults=True):
    """What only the submitter's machine knows, as the description asked for it."""

    environment: dict[str, str | None] = {}  # $ENV(name); None where it is not set
    imports: dict[str, dict[str, str]] = {}  # by the value of `getenv`
    commands: dict[str, str] = {}  # a command line -> what it printed
    matches: dict[str, list[str]] = {}  # by the words after `matching`
    macros: dict[str, str] = {}  # $(OPSYS), $(YEAR) and the like, by lower-cased name
    directory: str = ""  # the absolute job folder
    file_system_domain: str = ""


class Source(Struct):
    text: str
    name: str = "job.sub"
    overrides: list[str] = []  # "NAME=VALUE", read as if they were the first lines
    seed: int = 0  # for $RANDOM_CHOICE and $RANDOM_INTEGER; draw a new one for each batch
    answers: Answers = field(default_factory=Answers)
    # Macros from a template's form. Each wins over the text's own, and stays one piece of text.
    fields: dict[str, str] = {}

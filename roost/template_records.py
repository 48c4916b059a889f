"""What the REST API and the Python client say about templates."""

from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, Struct

from roost.failure_records import Line, Settings
from roost.submit.findings import Finding

Kind = Literal["text", "number", "choice", "file"]
Words = Annotated[str, Meta(max_length=1024, pattern=r"^[^\x00-\x1f]*\Z")]
Paragraphs = Annotated[str, Meta(max_length=2000, pattern=r"^[^\x00]*\Z")]


class TemplateField(Struct, kw_only=True, forbid_unknown_fields=True):
    """A box of the form. It is named after a macro or, for a file, by a path in the folder."""

    name: Words
    kind: Kind = "text"
    label: Line = ""
    help: Words = ""
    default: Words | None = None  # when saving, null takes the description's value
    choices: Annotated[list[Words], Meta(max_length=100)] = []
    minimum: float | None = None
    maximum: float | None = None
    optional: bool = False  # text may be empty; a file left out is the template's own
    many: bool = False  # set by the portal: the path is a folder, and takes several files


Fields = Annotated[list[TemplateField], Meta(max_length=50)]
Groups = Annotated[list[Line], Meta(max_length=100)]


class TemplateRow(Struct, kw_only=True):
    """Only its owner is given `groups`, `text` and `files`, and only for one template."""

    id: int
    name: str
    owner: str
    about: str
    fields: list[TemplateField]
    changed: datetime
    groups: list[str] = []
    text: str | None = None
    files: list[str] = []  # the first of those that it shares
    findings: list[Finding] = []  # of a save


class TemplateChange(Struct, kw_only=True, forbid_unknown_fields=True):
    """What is null stays as it is. A new template needs `batch` and `name`."""

    batch: Annotated[int, Meta(ge=1)] | None = None  # whose description and folder it takes
    name: Line | None = None
    about: Paragraphs | None = None
    text: str | None = None
    fields: Fields | None = None
    groups: Groups | None = None


class TemplateRun(Struct, kw_only=True, forbid_unknown_fields=True):
    """Both are by a field's name. Each of `files` is an uploaded folder."""

    values: Settings = {}
    files: Annotated[dict[Words, Line], Meta(max_length=50)] = {}
    name: Line = ""

"""What in a description and its folder could be a field."""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from portal.storage import folders
from roost.submit import commands, paths, rewriting
from roost.submit.files import FileView
from roost.submit.findings import DescriptionError
from roost.submit.planning import plan
from roost.submit.source import Source
from roost.submit.step import Step
from roost.submit.values import PREDEFINED
from roost.template_records import TemplateField

MAX_VALUES, MAX_FILES = 30, 20
_USE = re.compile(r"(?<!\$)\$(?:ARG|INT|REAL|F[a-z]*)?\(([A-Za-z_][\w.]*)(?::([^()$]*))?[),]", re.A)
_FILES_OF_A_LISTED_FOLDER = 5


def candidates(source: Source, folder: str, steps: Sequence[Step] = ()) -> list[TemplateField]:
    """`steps` are the source's, where they are known: a large table is slow to read."""
    view = folders.view(folder)
    with suppress(DescriptionError):  # saving says what is wrong
        steps = steps or plan(source, view).steps
    taken = {*PREDEFINED, *rewriting.assigned(source)}
    taken.update(name for step in steps for name in step.context.columns)
    values = rewriting.plain_settings(source)
    for name, default in _USE.findall(source.text):
        if name.lower() not in taken and not commands.is_command(name.lower()):
            taken.add(name.lower())
            values.setdefault(name, default)
    found = [TemplateField(name=name, default=text) for name, text in values.items()]
    files = (path for path in _paths(view) if path != source.name)
    return found[:MAX_VALUES] + [
        TemplateField(name=path, kind="file", many=view.kind(path) == "directory")
        for path in islice(files, MAX_FILES)
    ]


def _paths(view: FileView) -> Iterator[str]:
    """The shallowest first. A folder of many files is offered only as a whole."""
    directories = deque([""])
    while directories:
        directory = directories.popleft()
        for name in view.names(directory):
            yield (path := paths.child(directory, name))
            if (
                view.kind(path) == "directory"
                and len(view.names(path)) <= _FILES_OF_A_LISTED_FOLDER
            ):
                directories.append(path)

"""`Client.templates`: saved submissions with fields."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from roost.records import Submitted
from roost.template_records import TemplateChange, TemplateField, TemplateRow, TemplateRun

from .calls.base import Progress, batch_of, ignore
from .connection import Connection
from .errors import RoostError
from .redoing import queue, upload_files

Field = TemplateField | Mapping[str, object]


class TemplateClient:
    """A template is given by its number, its name, or "OWNER/NAME"."""

    def __init__(self, portal: Connection) -> None:
        self._portal = portal

    def all(self) -> list[TemplateRow]:
        """Yours, and those that are shared with your groups."""
        return list(self._portal.rows("templates/", TemplateRow))

    def get(self, template: int | str) -> TemplateRow:
        return self._portal.get(self._route(template), TemplateRow)

    def save(
        self,
        batch: int | str,
        name: str,
        fields: Iterable[Field] = (),
        *,
        about: str = "",
        groups: Iterable[str] = (),
    ) -> TemplateRow:
        """Makes a template of one of your batches."""
        change = TemplateChange(
            batch=batch_of(batch),
            name=name,
            about=about,
            fields=_fields(fields),
            groups=list(groups),
        )
        return self._portal.post("templates/", change, TemplateRow)

    def change(
        self,
        template: int | str,
        *,
        batch: int | str | None = None,
        name: str | None = None,
        about: str | None = None,
        text: str | None = None,
        fields: Iterable[Field] | None = None,
        groups: Iterable[str] | None = None,
    ) -> TemplateRow:
        """What is left out stays. `batch` gives it that batch's description and files."""
        change = TemplateChange(
            batch=None if batch is None else batch_of(batch),
            name=name,
            about=about,
            text=text,
            fields=None if fields is None else _fields(fields),
            groups=None if groups is None else list(groups),
        )
        return self._portal.send("PATCH", self._route(template), change, TemplateRow)

    def delete(self, template: int | str) -> None:
        self._portal.delete(self._route(template))

    def run(
        self,
        template: int | str,
        values: Mapping[str, object] | None = None,
        *,
        name: str = "",
        key: str = "",
        progress: Progress = ignore,
    ) -> Submitted:
        """The value of a file's field is the path of a file, or a folder, on this machine."""
        found, asked = self.get(template), TemplateRun(name=name)
        fields = {each.name.lower(): each for each in found.fields}
        for given, value in (values or {}).items():
            field = fields.get(given.lower().rstrip("/"))
            if field and field.kind == "file":
                path = Path(str(value))
                place = "" if os.path.isdir(path) else path.name
                asked.files[field.name] = upload_files(self._portal, {place: path}, progress)
            else:
                asked.values[field.name if field else given] = str(value)
        return queue(self._portal, f"templates/{found.id}/run/", asked, key)

    def _route(self, template: int | str) -> str:
        if str(template).isdecimal():
            return f"templates/{int(template)}/"
        wanted = str(template).casefold()
        found = [
            each
            for each in self.all()
            if wanted in (each.name.casefold(), f"{each.owner}/{each.name}".casefold())
        ]
        if not found:
            message = f'There is no template "{template}". "roost template list" lists yours.'
            raise RoostError(message, "no_such_template")
        if len(found) > 1:
            named = " or ".join(f'"{each.owner}/{each.name}"' for each in found)
            raise RoostError(f"Several templates have that name. Say {named}.", "ambiguous")
        return f"templates/{found[0].id}/"


def _fields(fields: Iterable[Field]) -> list[TemplateField]:
    try:
        return msgspec.convert(msgspec.to_builtins(list(fields)), list[TemplateField])
    except msgspec.ValidationError as error:
        raise RoostError(f"A field is malformed: {error}.", "invalid") from None

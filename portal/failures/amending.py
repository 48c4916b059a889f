"""Lays a user's changes over a batch's description and folder."""

from typing import NamedTuple

from msgspec.structs import replace

from portal.accounts.models import User
from portal.jobs import definitions
from portal.jobs.models import Batch
from portal.refusals import Refusal
from portal.storage import folders
from portal.storage.models import Folder
from roost.failure_records import Changes
from roost.manifest import Entry, Manifest
from roost.submit import advice, commands, limits, paths, rewriting
from roost.submit.findings import Finding, Mistake
from roost.submit.review import Review
from roost.submit.source import Source, decode
from roost.submit.views import manifest_path

from . import variables


class Amended(NamedTuple):
    source: Source
    folder: Folder
    given: int  # how many files came with the changes
    added: list[str]  # those that replace none
    notes: list[Finding]

    def about_files(self, review: Review) -> list[Finding]:
        """A file that replaces none is often misnamed. If no job would get any, that is sure."""
        needed = set(map(manifest_path, review.needed))
        unused = [path for path in self.added if path not in needed]
        if not (named := unused or self.added):
            return self.notes
        told = f'"{named[0]}"' + (f" and {len(named) - 1:,} more" if named[1:] else "")
        if not unused:
            message = f"{told} replaced no file of the batch, and went in beside the others."
            return [*self.notes, Finding("warning", "new-file", None, message)]
        message = (
            f"No job would get {told}: the batch has no file of that name, and its description"
            " names none. Give it the name of the file that it replaces, or add it to"
            " transfer_input_files."
        )
        is_all = len(unused) == self.given
        return [
            *self.notes,
            Finding("error" if is_all else "warning", "unused-file", None, message),
        ]


def amend(owner: User, batch: Batch, version: int | None, changes: Changes) -> Amended:
    """With no `version`, it is for a new batch."""
    written = (
        definitions.to_repeat(batch) if version is None else definitions.written(batch, version)
    )
    source, folder_id = written
    folder, added, notes = folders.owned(owner, folder_id), list[str](), list[Finding]()
    given = Manifest()
    if changes.files:
        given = folders.manifest_of(folders.owned(owner, changes.files).pk)
        source = _with_description(source, changes.files, given)
        base = folders.manifest_of(folder_id)
        placed, added, notes = _placed(base, given.files, _description_name(source))
        folder = folders.create(owner, folders.extended(base, Manifest(placed, given.directories)))
    if changes.text is not None:
        source = replace(source, text=changes.text)
    if source.variables and (changes.files or changes.text is not None):
        source = variables.still_meant(*written, source, folder.pk)
    if source.is_workflow and changes.settings:
        variables.refuse_in_workflow(batch, source, folder.pk, changes)
    try:
        source = _with_settings(source, folder, changes.settings)
    except Mistake as mistake:
        raise Refusal(str(mistake), code="bad_edit") from None
    return Amended(source, folder, len(given.files), added, notes)


def _with_settings(source: Source, folder: Folder, settings: dict[str, str]) -> Source:
    if settings and not source.is_workflow:  # its nodes' files are many
        source, settings = variables.take(source, folder.pk, settings)
        for name in settings:
            if rewriting.key_of(name) not in source.variables:
                _check_is_read(source, name)
    return rewriting.with_settings(source, settings)


def _description_name(source: Source) -> str:
    return paths.last_name(paths.normalise(paths.forward(source.name)))


def _with_description(source: Source, folder_id: str, given: Manifest) -> Source:
    """A file of the description's name is the new description."""
    for file in given.files:
        if paths.last_name(file.path) == _description_name(source):
            data = folders.view(folder_id).read(file.path, limits.DESCRIPTION_BYTES + 1)
            return replace(source, text=decode(data))
    return source


def _placed(
    base: Manifest, given: list[Entry], description: str
) -> tuple[list[Entry], list[str], list[Finding]]:
    """A browser tells only a file's name, so that finds the one file that it can mean."""
    by_path = {file.path: file for file in base.files}
    by_name: dict[str, list[Entry]] = {}
    for file in base.files:
        by_name.setdefault(paths.fold(paths.last_name(file.path)), []).append(file)
    placed, added, unchanged = {}, [], []
    for file in given:
        alike = [by_path[file.path]] if file.path in by_path else []
        alike = alike or by_name.get(paths.fold(file.path), [])
        if len(alike) > 1:
            raise Refusal(
                f'"{file.path}" could replace "{alike[0].path}" or "{alike[1].path}". Give it'
                " with its folder.",
                code="ambiguous_file",
            )
        if alike:
            old = alike[0]
            unchanged += [old.path] * (old.sha256 == file.sha256)
            placed[old.path] = Entry(old.path, file.sha256, file.size, old.executable)
        elif paths.last_name(file.path) != description:
            placed[file.path] = file
            added.append(file.path)
    notes = []
    if unchanged and len(unchanged) == len(given):
        message = f'"{unchanged[0]}" is the same as before. Have you saved it?'
        notes.append(Finding("warning", "unchanged-file", None, message))
    return list(placed.values()), added, notes


def _check_is_read(source: Source, name: str) -> None:
    key = rewriting.key_of(name)
    if not (commands.is_command(key) or rewriting.may_read(rewriting.lifted(source, [name]), name)):
        near = advice.nearest_command(key)
        known = ", ".join(list(rewriting.plain_settings(source))[:10])
        hint = f" Did you mean {near}?" if near else f" It sets {known}." if known else ""
        message = f"{name} is not a command, and the description has no such macro.{hint}"
        raise Refusal(message, code="bad_edit")

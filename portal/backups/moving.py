"""Moves an embedded portal into this one, with a pause only as long as its database's copy."""

import logging
from pathlib import Path

from django.conf import settings
from django.db import connection

from portal.backups import sqlite_files
from portal.backups.blob_files import BlobFolder
from portal.backups.folder import explaining_errors
from portal.backups.restoring import (
    adopt_files,
    copy_blobs,
    copy_database,
    empty_portal,
    give_to_owner,
)
from portal.backups.taking import IDENTITY, Copied
from portal.data_folder import DataFolder
from portal.embedded import handover
from portal.refusals import Refusal
from portal.schema import Schema

log = logging.getLogger(__name__)


def move(old: DataFolder, blobs: Path | None, *, despite_damage: bool) -> Copied:
    """If anything fails, the old portal carries on with its data untouched."""
    files = BlobFolder(blobs or old.path / "blobs")
    with explaining_errors(old.path):
        _check_ends(old)
        with empty_portal():
            with sqlite_files.opened(old.database, "live") as source:
                Schema(source)
                log.info("Copying files while the old portal carries on.")
                early = copy_blobs(source, files)
                if early.lacking and not despite_damage:  # some may just have been deleted
                    _require_none(copy_blobs(source, files).lacking, files)
            log.info("Stopping the old portal, to copy its database.")
            with handover.stopped(old), sqlite_files.opened(old.database, "live") as source:
                late = copy_blobs(source, files)
                if not despite_damage:
                    _require_none(late.lacking, files)
                adopt_files(old, IDENTITY)
                copy_database(source)
                old.store(handover.MOVED_TO, settings.ROOST_URL)
                give_to_owner(old.path / handover.MOVED_TO, old.path)
    return Copied(early.files + late.files, early.bytes + late.bytes, late.lacking)


def _check_ends(old: DataFolder) -> None:
    if connection.vendor != "postgresql" or not settings.ROOST_URL:
        raise Refusal(
            "Run this with the production portal's settings, which include ROOST_DATABASE_URL "
            "and ROOST_PUBLIC_URL."
        )
    if not old.database.is_file():
        raise Refusal(f'{old.path} is not the data folder of a "roost up" on SQLite.')
    if old.path == settings.ROOST_DATA.resolve():
        raise Refusal(f"The production portal needs a data folder other than {old.path}.")
    if gone := old.recall(handover.MOVED_TO):
        raise Refusal(
            f"That portal has moved to {gone} already, so its data is out of date. "
            f"To move it all the same, delete {old.path / handover.MOVED_TO}."
        )
    if old.recall("address").startswith("https:") and settings.ROOST_URL.startswith("http:"):
        raise Refusal("Agents do not follow from HTTPS to plain HTTP. Give an https address.")


def _require_none(lacking: list[str], files: BlobFolder) -> None:
    if lacking:
        raise Refusal(
            f"Nothing has moved: {files.root} lacks a sound copy of {len(lacking):,} of the old "
            f"portal's files, such as {lacking[0]}. If its ROOST_BLOBS is another folder, name "
            "that with --blobs. To move without them, add --despite-damage."
        )

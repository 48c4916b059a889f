"""Whether a database is there, and which version of Roost it matches."""

from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connection, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.recorder import MigrationRecorder
from django.db.models import Model

from portal.data_folder import DataFolder
from portal.embedded.handover import MOVED_TO
from portal.refusals import Refusal

Key = tuple[str, str]  # an app, and the name of one of its migrations


class Schema:
    """A database's tables at this moment. Refuses those of a newer version."""

    def __init__(self, database: BaseDatabaseWrapper | None = None) -> None:
        database = database or connections[DEFAULT_DB_ALIAS]
        if database.vendor == "sqlite":
            name = str(database.settings_dict["NAME"]).removeprefix("file://").partition("?")[0]
            where = f"the database {name}"
        else:
            where = "the database that ROOST_DATABASE_URL names"
        try:
            self._executor = MigrationExecutor(database)
        except DatabaseError as error:
            raise Refusal(f"Cannot open {where}: {str(error).strip()}") from None
        self._loader = loader = self._executor.loader
        known = {*loader.disk_migrations}
        known.update(key for each in loader.disk_migrations.values() for key in each.replaces)
        if not known.issuperset(loader.applied_migrations):
            raise Refusal(f"A newer Roost has written {where}. Upgrade Roost to use it.")
        self.applied: list[Key] = sorted(loader.graph.nodes.keys() & loader.applied_migrations)

    @property
    def is_current(self) -> bool:
        return len(self.applied) == len(self._loader.graph.nodes)

    def models(self, *, with_record: bool = False) -> list[type[Model]]:
        """One for each table, as it is in this database. The record is that of migrations."""
        apps = self._loader.project_state(self.applied).apps
        record: list[Any] = [MigrationRecorder.Migration] if with_record else []
        every = [*apps.get_models(include_auto_created=True), *record]
        return [model for model in every if model._meta.managed and not model._meta.proxy]

    def migrate(self, up_to: list[Key] | None = None) -> None:
        """Leaner than the `migrate` command, which takes its time even with nothing to do."""
        graph = self._loader.graph
        targets = graph.leaf_nodes() if up_to is None else up_to
        needed = dict.fromkeys(key for target in targets for key in graph.forwards_plan(target))
        if plan := [(graph.nodes[key], False) for key in needed if key not in self.applied]:
            self._executor.migrate(targets, plan)


def require_current() -> None:
    folder = DataFolder(settings.ROOST_DATA)
    is_embedded = connection.settings_dict["NAME"] == folder.database
    if is_embedded and (moved_to := folder.recall(MOVED_TO)):
        raise Refusal(
            f"The portal in {folder.path} has moved to {moved_to}. Run this with the production "
            "portal's settings."
        )
    if is_embedded and not folder.database.exists():
        raise Refusal(
            f"There is no portal in {folder.path}. Set ROOST_DATA to the portal's data folder, "
            'or make a new portal with "roost up".'
        )
    if not Schema().is_current:
        raise Refusal('The database is not up to date. Run "roost up" or "roost manage migrate".')

"""Whether the database is there and matches this version of Roost."""

from django.conf import settings
from django.db import DatabaseError, connection
from django.db.migrations.executor import MigrationExecutor

from portal.data_folder import DataFolder
from portal.refusals import Refusal


def _executor() -> MigrationExecutor:
    try:
        executor = MigrationExecutor(connection)
    except DatabaseError as error:
        if connection.vendor == "sqlite":
            where = f"the database {connection.settings_dict['NAME']}"
        else:
            where = "the database that ROOST_DATABASE_URL names"
        raise Refusal(f"Cannot open {where}: {str(error).strip()}") from None
    loader = executor.loader
    if any(
        app in loader.migrated_apps and (app, name) not in loader.disk_migrations
        for app, name in loader.applied_migrations
    ):
        raise Refusal("The database was written by a newer Roost. Upgrade Roost to use it.")
    return executor


def migrate() -> None:
    """Leaner than the `migrate` command, which takes its time even with nothing to do."""
    executor = _executor()
    targets = executor.loader.graph.leaf_nodes()
    if plan := executor.migration_plan(targets):
        executor.migrate(targets, plan)


def require_current() -> None:
    folder = DataFolder(settings.ROOST_DATA)
    if connection.settings_dict["NAME"] == folder.database and not folder.database.exists():
        raise Refusal(
            f"There is no portal in {folder.path}. Set ROOST_DATA to the portal's data folder, "
            'or make a new portal with "roost up".'
        )
    executor = _executor()
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        raise Refusal('The database is not up to date. Run "roost up" or "roost manage migrate".')

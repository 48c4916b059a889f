"""`Client.pool`: configuration, machines' standing, shares and limits."""

from collections.abc import Iterable, Mapping
from urllib.parse import quote

from msgspec import UNSET, UnsetType

from roost import pool_records as records
from roost.classad import literal
from roost.overview_records import Overview
from roost.records import MachineRow

from .connection import Connection
from .errors import RoostError


class PoolClient:
    """A machine is given by its name. In a change, what is left out stays, and None is no limit."""

    def __init__(self, portal: Connection) -> None:
        self._portal = portal

    def overview(self, hours: int = 24) -> Overview:
        """For admins."""
        return self._portal.get("overview/", Overview, hours=hours)

    # Machines

    def machine(self, name: str) -> MachineRow:
        """In any letter case."""
        constraint = f"Machine == {literal(name)}"
        for row in self._portal.rows("machines/", MachineRow, constraint=constraint):
            if row.name.casefold() == name.casefold():
                return row
        raise RoostError(f'There is no machine "{name}". "roost status" lists them.', "not_found")

    def settings(self, machine: str) -> records.MachineSettings:
        route = f"machines/{self.machine(machine).id}/settings/"
        return self._portal.get(route, records.MachineSettings)

    def change_machine(
        self,
        name: str,
        *,
        standing: records.Standing | UnsetType = UNSET,
        group: str | UnsetType = UNSET,
        runs_local_jobs: bool | UnsetType = UNSET,
        readmit: bool = False,
    ) -> MachineRow:
        asked = records.MachineChange(
            standing=standing, group=group, runs_local_jobs=runs_local_jobs, readmit=readmit
        )
        return self._portal.send("PATCH", f"machines/{self.machine(name).id}/", asked, MachineRow)

    # Configuration. With neither `group` nor `machine`, a layer is the pool's.

    def layers(self) -> list[records.Layer]:
        return list(self._portal.rows("configuration/", records.Layer))

    def layer(self, *, group: str | None = None, machine: str | None = None) -> records.Layer:
        if group is not None and machine is not None:
            raise RoostError("A layer is for a group or for a machine. Name only one.", "invalid")
        machine_id = None if machine is None else self.machine(machine).id
        return self._portal.get(_layer_route(group, machine_id), records.Layer)

    def save_layer(self, layer: records.Layer, text: str) -> records.Layer:
        """Refused if somebody has changed the layer since `layer` was read."""
        route = _layer_route(layer.group or None, layer.machine)
        return self._portal.send("PUT", route, records.LayerText(text, layer.version), type(layer))

    def configure(
        self,
        settings: Mapping[str, object],
        *,
        group: str | None = None,
        machine: str | None = None,
    ) -> records.Layer:
        """Sets single lines. None or an empty value takes a line away."""
        layer = self.layer(group=group, machine=machine)
        texts = {name: "" if value is None else str(value) for name, value in settings.items()}
        route = _layer_route(group, layer.machine)
        return self._portal.send("PATCH", route, records.LayerLines(texts), records.Layer)

    # Sharing

    def sharing(self) -> records.Sharing:
        return self._portal.get("sharing/", records.Sharing)

    def change_user(
        self,
        name: str,
        *,
        weight: float | UnsetType = UNSET,
        max_cores: int | UnsetType | None = UNSET,
        may_run_local_jobs: bool | UnsetType = UNSET,
    ) -> records.UserShareRow:
        asked = records.UserShareChange(
            weight=weight, max_cores=max_cores, may_run_local_jobs=may_run_local_jobs
        )
        return self._portal.send(
            "PATCH", _under("sharing/users", name), asked, records.UserShareRow
        )

    def change_group(
        self,
        name: str,
        *,
        weight: float | UnsetType = UNSET,
        max_cores: int | UnsetType | None = UNSET,
        add: Iterable[str] = (),
        remove: Iterable[str] = (),
    ) -> records.GroupShareRow:
        """Makes the group of users if there is none."""
        asked = records.GroupShareChange(
            weight=weight, max_cores=max_cores, add=list(add), remove=list(remove)
        )
        route = _under("sharing/groups", name)
        return self._portal.send("PATCH", route, asked, records.GroupShareRow)

    def delete_group(self, name: str) -> None:
        self._portal.delete(_under("sharing/groups", name))

    def change_limit(
        self,
        name: str,
        *,
        max_running: int | UnsetType | None = UNSET,
        max_starts_per_second: float | UnsetType | None = UNSET,
    ) -> records.LimitRow:
        """Makes the limit if there is none."""
        asked = records.LimitChange(
            max_running=max_running, max_starts_per_second=max_starts_per_second
        )
        return self._portal.send("PATCH", _under("sharing/limits", name), asked, records.LimitRow)

    def delete_limit(self, name: str) -> None:
        self._portal.delete(_under("sharing/limits", name))


def _layer_route(group: str | None, machine: int | None) -> str:
    if machine is not None:
        return f"configuration/machines/{machine}/"
    return "configuration/pool/" if group is None else _under("configuration/groups", group)


def _under(route: str, name: str) -> str:
    if not name.strip(".") or "/" in name or not name.isprintable():  # it would be another route
        raise RoostError(f"{name!a} cannot be a name. Use letters and digits.", "bad_name")
    return f"{route}/{quote(name)}/"

"""What machines say of their configuration: the values in force, and whether they are current."""

from collections.abc import Iterable, Iterator

import msgspec

from portal.dispatch.roster import orders_for, stored_layers
from portal.pool.models import Machine
from roost.pool_records import MachineSettings, SettingRow, Uptake
from roost.protocol import Setting


class _Said(msgspec.Struct):
    """The part of an Advert that is about configuration."""

    revision: str = ""
    settings: list[Setting] = []
    config_problems: list[str] = []
    config_refused: bool = False


def of_all(machines: Iterable[Machine]) -> Iterator[tuple[Machine, MachineSettings]]:
    stored = stored_layers()
    for machine in machines:
        said = msgspec.json.decode(machine.advert or "{}", type=_Said)
        state: Uptake = "refused" if said.config_refused else "applied"
        if not machine.advert or said.revision != orders_for(machine, stored).revision:
            state = "pending" if machine.connected else "offline"
        settings = [SettingRow(each.name, each.value, each.origin) for each in said.settings]
        settings.sort(key=lambda each: each.name.upper())
        yield machine, MachineSettings(state, settings, said.config_problems)


def of(machine: Machine) -> MachineSettings:
    return next(of_all([machine]))[1]

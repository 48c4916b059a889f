"""Which agents are older than the portal, and an admin's orders to upgrade them."""

import secrets
from collections.abc import Collection, Iterator, Mapping
from typing import Literal

import msgspec

import roost
from portal.db import write
from portal.installers.invited import public_path
from portal.installers.models import UpgradeOrder, upgrade_for
from portal.installers.shelf import Installer, Shelf
from portal.jobs import notify
from portal.pool.actions import enrolled
from portal.pool.models import Machine
from portal.refusals import Refusal
from roost import protocol
from roost.versions import release

State = Literal["ready", "ordered", "failed", "blocked"]
_BUNDLE_OF = {"msi": "zip", "deb": "tar.gz", "tar.gz": "tar.gz"}


class Outdated(msgspec.Struct, kw_only=True):
    """An agent that is older than the portal. One that is ready or failed takes an order."""

    id: int
    name: str
    version: str
    installer: str
    state: State
    message: str


class _Said(msgspec.Struct):
    """As much of an Advert as matters here."""

    version: str = ""
    paused: str = ""
    upgrades: protocol.Upgradability | None = None


def is_outdated(version: str) -> bool:
    return bool(version) and release(version) < release(roost.__version__)


def outdated(ids: Collection[int] | None = None) -> list[Outdated]:
    return list(_survey(ids, _current_installers()))


def _current_installers() -> dict[str, Installer]:
    built = Shelf.of_portal().installers().values()
    return {each.kind: each for each in built if not is_outdated(each.version)}


def _is_built(kind: str, built: Mapping[str, Installer]) -> bool:
    return kind in built and _BUNDLE_OF.get(kind) in built


def _survey(ids: Collection[int] | None, built: Mapping[str, Installer]) -> Iterator[Outdated]:
    machines = enrolled().exclude(advert="").select_related("upgrade_order").order_by("pk")
    for machine in machines if ids is None else machines.filter(pk__in=ids):
        said = msgspec.json.decode(machine.advert, type=_Said)
        if is_outdated(said.version):
            state, message = _judge(machine, said, built)
            yield Outdated(
                id=machine.pk,
                name=machine.name,
                version=said.version,
                installer=said.upgrades.installer if said.upgrades else "",
                state=state,
                message=message,
            )


def _judge(machine: Machine, said: _Said, built: Mapping[str, Installer]) -> tuple[State, str]:
    able, order = said.upgrades, upgrade_for(machine)
    if able is None:
        return "blocked", "This agent cannot upgrade itself. Run the new installer on its machine."
    if able.obstacle:
        return "blocked", able.obstacle
    if order and not is_outdated(order.version):
        if able.failed == order.id:
            return "failed", able.failure
        if not machine.connected:
            return "ordered", "It is offline: installing, or yet to get the order."
        return "ordered", said.paused or "It is fetching and trying the new agent."
    if not _is_built(able.installer, built):
        return "blocked", f"The {able.installer} of {roost.__version__} is not built yet."
    return "ready", ""


def order(machine_id: int | None = None) -> list[Outdated]:
    """Of one machine, or of all that can be upgraded. Returns those that got an order."""
    built = _current_installers()
    found = list(_survey(None if machine_id is None else [machine_id], built))
    able = [row for row in found if row.state in ("ready", "failed")]
    able = [row for row in able if _is_built(row.installer, built)]
    if not able:
        raise _nothing_to_order(found, machine_id)
    with write():
        for row in able:
            message = protocol.Upgrade(
                id=secrets.token_hex(8),
                version=built[row.installer].version,
                bundle=_download(built[_BUNDLE_OF[row.installer]]),
                installer=_download(built[row.installer]),
            )
            text = msgspec.json.encode(message).decode()
            UpgradeOrder.objects.update_or_create(machine_id=row.id, defaults={"text": text})
        notify.pool_changed()
        notify.publish("machine", [row.id for row in able])
    return outdated([row.id for row in able])


def _download(file: Installer) -> protocol.Download:
    return protocol.Download(path=public_path(file), sha256=file.sha256, size=file.size)


def _nothing_to_order(found: list[Outdated], machine_id: int | None) -> Refusal:
    if not found:
        subject = "No agent is" if machine_id is None else "This agent is not"
        message = f"{subject} older than the portal."
    elif all(row.state == "ordered" for row in found):
        message = "The upgrade is ordered already."
    else:
        first = next(row for row in found if row.state != "ordered")
        message = f"No machine could be given the order. {first.name}: {first.message}"
    return Refusal(message, code="cannot_upgrade", status=409)


def call_off(machine_id: int) -> None:
    """A machine that is draining for it takes jobs again. A running installer is not stopped."""
    with write():
        UpgradeOrder.objects.filter(machine=machine_id).delete()
        notify.machine_changed(machine_id)

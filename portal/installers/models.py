import msgspec
from django.db import models

from portal.pool.models import Machine
from roost import protocol


class UpgradeOrder(models.Model):
    """An admin's last order to upgrade a machine. It means nothing once the agent is that new."""

    machine = models.OneToOneField(Machine, models.CASCADE, related_name="upgrade_order")
    text = models.TextField()  # a protocol.Upgrade, as JSON

    def __str__(self) -> str:
        return f"upgrade of machine {self.machine_id}"

    @property
    def message(self) -> protocol.Upgrade:
        return msgspec.json.decode(self.text, type=protocol.Upgrade)


def upgrade_for(machine: Machine) -> protocol.Upgrade | None:
    """Asks nothing if the machine was read with `select_related("upgrade_order")`."""
    order: UpgradeOrder | None = getattr(machine, "upgrade_order", None)
    return order.message if order else None

"""What admins and owners change on an enrolled machine."""

from msgspec import UNSET

from portal.accounts.models import User
from portal.audit import trail
from portal.db import write
from portal.jobs import notify
from portal.pool import names
from portal.pool.actions import enrolled
from portal.pool.models import Machine, Standing
from portal.refusals import Refusal
from roost.pool_records import MachineChange


def find(machine_id: int, *, lock: bool = False) -> Machine:
    machines = enrolled().select_for_update() if lock else enrolled()
    if machine := machines.filter(pk=machine_id).first():
        return machine
    raise Refusal(f"There is no machine {machine_id}.", code="not_found", status=404)


def require_keeper(user: User, machine: Machine) -> None:
    if not (user.is_admin or machine.owner_id == user.pk):
        message = f"Only an admin or the owner of {machine} may do this."
        raise Refusal(message, code="not_owner", status=403)


def change(user: User, machine_id: int, asked: MachineChange) -> Machine:
    """A machine's owner may pause, drain and resume it. All else is for admins."""
    with write():
        machine = find(machine_id, lock=True)
        require_keeper(user, machine)
        retires = Standing.RETIRED in (machine.standing, asked.standing)
        if not user.is_admin and (retires or asked != MachineChange(standing=asked.standing)):
            raise Refusal(
                "Only an admin may do this. An owner may pause, drain and resume a machine that "
                "is not retired.",
                code="admins_only",
                status=403,
            )
        if asked.standing is not UNSET:
            machine.standing = asked.standing
        if asked.group is not UNSET:
            machine.group = asked.group.strip() and names.machine_group(asked.group)
        if asked.runs_local_jobs is not UNSET:
            machine.runs_local_jobs = asked.runs_local_jobs
        if asked.runs_local_jobs is True:
            Machine.objects.filter(runs_local_jobs=True).update(runs_local_jobs=False)
        machine.save(update_fields=["standing", "group", "runs_local_jobs"])
        if asked.readmit:
            Machine.objects.filter(pk=machine.pk).update(quarantined=None)
            trail.record("machine.readmitted", machine)
        notify.machine_changed(machine.pk)
    return machine

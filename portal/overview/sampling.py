"""Notes the pool's use once a minute."""

import time

from django.db.models import Sum

from portal.db import write
from portal.dispatch import questions
from portal.dispatch.state import State
from portal.jobs.models import Batch

from .models import Sample, Tally

KEPT_HOURS = 90 * 24


@questions.answerable
def cores_of(state: State) -> tuple[int, int]:
    """Of connected machines: all, and those that jobs hold."""
    agents = (agent for agent in state.roster.agents.values() if agent.absence != "offline")
    slots = [slot for agent in agents for slot in agent.machine.slots]
    total = sum(slot.total.cpus for slot in slots)
    return total, total - sum(max(0, slot.cpus) for slot in slots)


def sample() -> None:
    if cores := questions.ask(cores_of):
        store(time.time(), *cores)


def store(wall: float, cores: int, used_cores: int) -> None:
    minute = int(wall // 60)
    idle = Batch.objects.filter(finished=None).aggregate(jobs=Sum("idle", default=0))["jobs"]
    with write():
        Sample(minute, cores, used_cores, idle).save()
        Sample.objects.filter(minute__lt=minute - KEPT_HOURS * 60).delete()
        Tally.objects.filter(hour__lt=minute // 60 - KEPT_HOURS).delete()

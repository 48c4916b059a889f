"""Whatever an agent says within the protocol's types, the real dispatcher must go on."""

import random
from functools import cache

import msgspec
from django.db import transaction
from msgspec import inspect

from portal.accounts.models import User
from portal.dispatch.events import Connected
from portal.jobs import invariants
from roost import protocol
from tests.dispatch.simulation import Simulation

JOBS = "checkpoint_exit_code = 85\narguments = $$(Memory)\nrequest_gpus = $(Process) / 2\nqueue 4"
WORDS = (
    *("", "a", "a\0b", "../a", "/a", "a/b", "é" * 3000, "true", "-1", "1e999", '"LINUX"', "("),
    *("Start", "Rank", "Memory", "OpSys", "GPUs", "gpus", "Cpus", "LoadAvg", "_condor_stdout"),
    *('real("nan")', '"a\0"', "9223372036854775807", "{1}", "[a=1]", "error", "TARGET.Start"),
)
_types = cache(inspect.type_info)


class _Builder:
    """Makes a value of a type from bytes, so that few inputs end at the decoder."""

    def __init__(self, data, attempts):
        self._bytes, self._attempts = iter(data), attempts

    def _pick(self, options):
        return options[next(self._bytes, 0) % len(options)]

    def value(self, kind):
        match kind:
            case inspect.UnionType():
                return self.value(self._pick(kind.types))
            case inspect.StructType():
                chosen = (each for each in kind.fields if each.required or self._pick((0, 1)))
                return kind.cls(**{each.name: self.value(each.type) for each in chosen})
            case inspect.ListType():
                return [self.value(kind.item_type) for _ in range(self._pick((1, 0, 2, 3)))]
            case inspect.DictType():
                keys = [self.value(kind.key_type) for _ in range(self._pick((0, 1, 2, 3)))]
                return {key: self.value(kind.value_type) for key in keys}
        return self._pick(self._plain(kind))

    def _plain(self, kind):
        match kind:
            case inspect.StrType(pattern=None):
                return WORDS
            case inspect.StrType():
                return ["0" * 64] if "64" in kind.pattern else [*self._attempts, "0" * 32]
            case inspect.IntType() | inspect.FloatType():
                most = kind.le or (kind.lt or 2**63) - 1
                return [1, kind.ge or 0, 2, 85, most, min(most, 2**31)]
            case inspect.BytesType():
                return [b"a\n", b"", b"Error: \0\xff" * 999]
            case inspect.EnumType():
                return list(kind.cls)
            case inspect.LiteralType():
                return kind.values
        return [True, False] if isinstance(kind, inspect.BoolType) else [None]


def messages(data):
    """Each line is JSON, or else the choices from which a message is made."""
    with transaction.atomic():
        pool = Simulation(User.objects.create(username="fuzzed"))
        agent = pool.machine(cpus=2)
        pool.submit(JOBS)
        for line in data.split(b"\n")[:6]:
            if not line.startswith(b"{"):
                made = _Builder(line, agent.attempts).value(_types(protocol.FromAgent))
                line = msgspec.json.encode(made)
            try:
                message = msgspec.json.decode(line, type=protocol.FromAgent)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                continue  # the socket is closed
            if isinstance(message, protocol.Hello):
                pool.cycle(Connected(agent.row.pk, agent.session, message))
            else:
                agent.say(message)
        pool.wait(10, step=10)
        assert invariants.check() == []
        transaction.set_rollback(True)


def seeds():
    draw = random.Random(0)
    lines = ([bytes([draw.randrange(4)]) + draw.randbytes(80) for _ in range(4)] for _ in range(60))
    return [b'{"type": "heartbeat", "attempts": [], "seen": 9}', *map(b"\n".join, lines)]

"""The answer to "why does this job wait?"."""

from msgspec import Struct

from roost.reasons import Reason


class Clause(Struct, frozen=True):
    text: str
    removes: int  # machines, each clause taken alone
    command: str = "requirements"  # of the description, from which it comes


class Fix(Struct, frozen=True):
    label: str
    settings: dict[str, str]  # an edit of the job


class Why(Struct, frozen=True):
    code: Reason
    message: str
    clauses: list[Clause] = []
    fixes: list[Fix] = []

"""Hold, release, remove, rerun and edit: for the batch in the path, or for many IDs at once."""

from typing import Annotated, Any, Generic, TypeVar

from drf_spectacular.utils import extend_schema
from msgspec import Meta, Struct
from rest_framework.request import Request
from rest_framework.response import Response

from portal.accounts.authentication import caller
from portal.accounts.models import User
from portal.jobs import access, actions, attributes
from portal.jobs.actions import Procs
from portal.jobs.models import Batch
from portal.refusals import Refusal
from portal.typed_api import TypedView, body
from roost.ids import MAX_AT_ONCE, parse
from roost.records import Changed

Line = Annotated[str, Meta(max_length=1000, pattern=r"^[^\x00-\x1f]*$")]
Value = Annotated[str, Meta(max_length=10_000, pattern=r"^[^\x00]*$")]


class Selection(Struct, forbid_unknown_fields=True, kw_only=True):
    """Batches ("7") and jobs ("7.3"). Under a batch's path, `ids` defaults to that whole batch."""

    ids: Annotated[list[str | int], Meta(max_length=MAX_AT_ONCE)] | None = None


class Stop(Selection, kw_only=True):
    reason: Line = ""


class Pause(Stop, kw_only=True):
    subcode: Annotated[int, Meta(ge=-(2**31), lt=2**31)] = 0


class Rerun(Selection, kw_only=True):
    failed_only: bool = False


class Edit(Selection, kw_only=True):
    settings: Annotated[dict[Line, Value], Meta(max_length=100)]


class Attributes(Selection, kw_only=True):
    attributes: Annotated[dict[Line, Value], Meta(max_length=100)]


S = TypeVar("S", bound=Selection)


class _Action(TypedView, Generic[S]):
    shape: type[S]

    def act(self, user: User, batch: Batch, procs: Procs, asked: S) -> int:
        raise NotImplementedError

    def post(self, request: Request, batch: int | None = None) -> Response:
        user, asked = caller(request), body(request, self.shape)
        targets = _targets(user, asked.ids, batch)
        return Response(Changed(sum(self.act(user, *target, asked) for target in targets)))


def _targets(
    user: User, named: list[str | int] | None, within: int | None
) -> list[tuple[Batch, Procs]]:
    """Every ID is checked before anything is changed."""
    if named is None and within is None:
        raise Refusal('Name batches or jobs, as in {"ids": ["7", "8.3"]}.', code="invalid")
    chosen: dict[int, set[int | None]] = {}
    for text in [str(within)] if named is None else named:
        try:
            batch, proc = parse(text)
        except ValueError as error:
            raise Refusal(str(error), code="invalid") from None
        if within not in (None, batch):
            raise Refusal(f"{text} is not part of batch {within}.", code="invalid")
        chosen.setdefault(batch, set()).add(proc)
    found = access.visible(user).in_bulk(chosen)
    targets: list[tuple[Batch, Procs]] = []
    for number, parts in chosen.items():
        each = found.get(number) or access.batch_for(user, number)
        procs = sorted(proc for proc in parts if proc is not None)
        access.check_proc(each, max(procs, default=0))
        targets.append((each, None if None in parts else procs))
    return targets


def _described(shape: type[Selection]) -> Any:
    return extend_schema(request=shape, responses=Changed)


@_described(Pause)
class Hold(_Action[Pause]):
    """Holds idle and running jobs. A running job is stopped."""

    shape = Pause

    def act(self, user: User, batch: Batch, procs: Procs, asked: Pause) -> int:
        return actions.hold(user, batch, procs, asked.reason, asked.subcode)


@_described(Selection)
class Release(_Action[Selection]):
    """Lets held jobs run."""

    shape = Selection

    def act(self, user: User, batch: Batch, procs: Procs, asked: Selection) -> int:
        return actions.release(user, batch, procs)


@_described(Stop)
class Remove(_Action[Stop]):
    """Removes idle, running and held jobs. Results are kept."""

    shape = Stop

    def act(self, user: User, batch: Batch, procs: Procs, asked: Stop) -> int:
        return actions.remove(user, batch, procs, asked.reason)


@_described(Rerun)
class RunAgain(_Action[Rerun]):
    """Runs finished jobs again, with no new upload."""

    shape = Rerun

    def act(self, user: User, batch: Batch, procs: Procs, asked: Rerun) -> int:
        return actions.rerun(user, batch, procs, asked.failed_only)


@_described(Edit)
class Change(_Action[Edit]):
    """Changes what the next attempts ask for: {"settings": {"request_memory": "4GB"}}."""

    shape = Edit

    def act(self, user: User, batch: Batch, procs: Procs, asked: Edit) -> int:
        return actions.edit(user, batch, procs, asked.settings)


@_described(Attributes)
class SetAttributes(_Action[Attributes]):
    """Sets attributes of jobs in any state to expressions: {"attributes": {"JobPrio": "5"}}."""

    shape = Attributes

    def act(self, user: User, batch: Batch, procs: Procs, asked: Attributes) -> int:
        return attributes.set_attributes(user, batch, procs, asked.attributes)


VIEWS: dict[str, type[TypedView]] = {
    "hold": Hold,
    "release": Release,
    "remove": Remove,
    "rerun": RunAgain,
    "edit": Change,
    "set": SetAttributes,
}

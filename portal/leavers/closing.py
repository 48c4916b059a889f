"""Closes a leaver's account, and starts to hand what it owns to a successor."""

from portal.accounts import actions
from portal.accounts.models import User
from portal.audit import origin, trail
from portal.db import write
from portal.leavers import moving
from portal.leavers.models import HandOver
from portal.pool.actions import enrolled
from portal.refusals import Refusal
from roost.account_records import Estate

SECONDS_IN_REQUEST = 2.0  # housekeeping moves what is left


def estate_of(user: User) -> Estate:
    under_way = HandOver.objects.filter(leaver=user)
    return Estate(
        batches=user.batches.count(),
        open_batches=user.batches.filter(finished=None).count(),
        folders=user.folders.count(),
        templates=user.templates.count(),
        machines=enrolled().filter(owner=user).count(),
        successor=under_way.values_list("successor__username", flat=True).first(),
    )


def close(leaver: User, successor: User | None) -> None:
    """Safe to repeat, and an account that is closed already can still be handed over."""
    with write():
        if successor:
            _order(leaver, successor)
        actions.update_user(leaver, is_active=False)
    for order in HandOver.objects.filter(leaver=leaver):
        moving.advance(order, SECONDS_IN_REQUEST)


def _order(leaver: User, successor: User) -> None:
    if successor == leaver:
        raise Refusal(f"{leaver} cannot be their own successor. Name another user.", "invalid")
    actions.require_open(successor)
    if incoming := HandOver.objects.filter(successor=leaver).first():
        raise _under_way(incoming)
    defaults = {"successor": successor, "ordered_by": origin.current().actor()}
    order, made = HandOver.objects.get_or_create(leaver=leaver, defaults=defaults)
    if order.successor_id != successor.pk:
        raise _under_way(order)
    if made:
        owned = estate_of(leaver)
        trail.record(
            "hand_over.ordered",
            order,
            f"batches: {owned.batches:,}; folders: {owned.folders:,}; "
            f"templates: {owned.templates:,}; machines: {owned.machines:,}",
        )


def _under_way(order: HandOver) -> Refusal:
    message = f"The hand-over {order} is still under way. Try again once it has ended."
    return Refusal(message, code="hand_over_under_way", status=409)

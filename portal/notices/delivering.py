"""Sends notices on by mail and webhook, at least once, and tries again for about a day."""

import logging
from collections.abc import Callable
from datetime import timedelta

import msgspec
from django.conf import settings
from django.core.mail import send_mail
from django.db.models import QuerySet
from django.utils import timezone

from portal import housekeeping
from portal.refusals import Refusal

from . import webhooks
from .models import Delivery, Webhook
from .queries import row_of

log = logging.getLogger(__name__)
MAX_TRIES = 10
_FIRST_PAUSE = timedelta(seconds=10)


def send_mail_due() -> None:
    _send(Delivery.objects.filter(webhook=None), _mail)


def post_due() -> None:
    _send(Delivery.objects.exclude(webhook=None), _post)


def _send(deliveries: QuerySet[Delivery], send: Callable[[Delivery], None]) -> None:
    due = deliveries.filter(due__lte=timezone.now()).order_by("tries", "pk")
    down: dict[int | None, str] = {}  # one timeout in a round is enough for one receiver
    for delivery in due.select_related("notice__batch", "notice__owner", "webhook")[:200]:
        if housekeeping.stopping.is_set():
            return
        error = down.get(delivery.webhook_id) or _attempt(send, delivery)
        stored = Delivery.objects.filter(pk=delivery.pk)
        if delivery.webhook_id:
            Webhook.objects.filter(pk=delivery.webhook_id).update(last_answer=error or "Delivered.")
            down[delivery.webhook_id] = error
        if not error:
            stored.delete()
            continue
        tries = delivery.tries + 1
        again = timezone.now() + _FIRST_PAUSE * 3**delivery.tries if tries < MAX_TRIES else None
        stored.update(tries=tries, due=again, error=error)
        log.warning("Notice %s was not delivered. %s", delivery.notice_id, error)


def _attempt(send: Callable[[Delivery], None], delivery: Delivery) -> str:
    try:
        send(delivery)
    except Refusal as refusal:
        return refusal.message
    except (OSError, ValueError) as error:  # smtplib's errors are OSErrors
        return f"The mail server did not take it: {error}"[:300].replace("\0", "")
    return ""


def _mail(delivery: Delivery) -> None:
    notice = row_of(delivery.notice)
    why = f"{notice.owner} asked for this mail, with `notification` in the batch's description."
    if notice.kind == "expiring":
        why = f"All your batches, with their dates: {settings.ROOST_URL}/storage/?order=oldest"
    body = f"{notice.message}\n\n{notice.url}\n\n{why}\n"
    send_mail(f"[Roost] {notice.message}", body, settings.DEFAULT_FROM_EMAIL, [delivery.address])


def _post(delivery: Delivery) -> None:
    if delivery.webhook:
        body = msgspec.json.encode(row_of(delivery.notice))
        webhooks.post(delivery.webhook, f"notice_{delivery.notice_id}", body)

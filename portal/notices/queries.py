from django.conf import settings
from django.db.models import QuerySet

from portal.accounts.models import User
from roost import notice_records as records

from .models import Notice, WebhookHost


def newest(user: User) -> QuerySet[Notice]:
    return user.notices.select_related("batch", "owner").defer("batch__source").order_by("-pk")


def row_of(notice: Notice) -> records.Notice:
    return records.Notice(
        id=notice.pk,
        kind=notice.kind,
        owner=notice.owner.username,
        batch=notice.batch_id,
        batches=notice.batches,
        name=notice.batch.name,
        counts=notice.counts,
        message=notice.message,
        url=f"{settings.ROOST_URL}/batches/{notice.batch_id}/",
        created=notice.created,
        seen=notice.seen,
    )


def webhooks_of(user: User) -> records.Webhooks:
    return records.Webhooks(
        [
            records.Webhook(id=each.pk, url=each.url, last_answer=each.last_answer)
            for each in user.webhooks.order_by("pk")
        ],
        [records.WebhookHost(each.pk, each.origin) for each in WebhookHost.objects.order_by("pk")],
    )

"""`Client.notices`: the news of batches, and webhooks."""

from itertools import islice

from roost import notice_records as records

from .connection import Connection


class NoticesClient:
    def __init__(self, portal: Connection) -> None:
        self._portal = portal

    def newest(self, limit: int = 20) -> list[records.Notice]:
        rows = self._portal.rows("notices/", records.Notice, limit=min(limit, 1000))
        return list(islice(rows, limit))

    def webhooks(self) -> records.Webhooks:
        return self._portal.get("webhooks/", records.Webhooks)

    def add_webhook(self, url: str) -> records.Webhook:
        """The answer holds its signing secret, which is not given again."""
        return self._portal.post("webhooks/", records.Address(url), records.Webhook)

    def remove_webhook(self, id: int) -> None:
        self._portal.delete(f"webhooks/{id}/")

    def allow_host(self, host: str) -> records.WebhookHost:
        """For admins. Without a scheme, it is https."""
        return self._portal.post("webhook-hosts/", records.Address(host), records.WebhookHost)

    def disallow_host(self, id: int) -> None:
        self._portal.delete(f"webhook-hosts/{id}/")

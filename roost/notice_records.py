"""What the REST API and the Python client say about notices and webhooks."""

from datetime import datetime

from msgspec import Struct


class Notice(Struct, kw_only=True):
    """Also a webhook's body. `kind` is "started", "completed", "failed", "held" or "expiring"."""

    id: int
    kind: str
    owner: str
    batch: int  # the newest, if it sums several of one name
    batches: int
    name: str
    counts: dict[str, int]
    message: str
    url: str
    created: datetime
    seen: bool


class Address(Struct):
    url: str


class Webhook(Struct, kw_only=True):
    """`secret` is given once, as it is added."""

    id: int
    url: str
    last_answer: str
    secret: str | None = None


class WebhookHost(Struct):
    id: int
    origin: str


class Webhooks(Struct):
    """The caller's own, and the hosts that admins allow."""

    webhooks: list[Webhook]
    hosts: list[WebhookHost]

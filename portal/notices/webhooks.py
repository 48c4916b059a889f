"""Users' webhooks, and the hosts to which admins let them point."""

import base64
import hmac
import secrets
import time

import requests
from urllib3.exceptions import LocationParseError
from urllib3.util import parse_url

from portal.accounts.models import User
from portal.db import write
from portal.refusals import Refusal

from .models import Webhook, WebhookHost

MAX_PER_USER = 10
MAX_URL_LENGTH = 2000
TIMEOUT_SECONDS = 10
_PORTS = {"http": 80, "https": 443}
_PREFIX = "whsec_"


def origin_of(url: str) -> str:
    """Read by the parser that will also make the connection, so the two cannot disagree."""
    try:
        parts = parse_url(url) if len(url) <= MAX_URL_LENGTH and url.isprintable() else None
    except LocationParseError:
        parts = None
    if not parts or parts.scheme not in _PORTS or not parts.host or parts.auth or "\\" in url:
        raise Refusal(
            "Give an address such as https://hooks.example.org/roost, with no password in it.",
            code="invalid",
        )
    port = "" if parts.port in (None, _PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{parts.host}{port}"


def allow(address: str) -> WebhookHost:
    address = address.strip()
    origin = origin_of(address if "://" in address else f"https://{address}")
    if len(origin) > 300:
        raise Refusal("That host's name is too long.", code="invalid")
    with write():
        return WebhookHost.objects.get_or_create(origin=origin)[0]


def disallow(host_id: int) -> None:
    with write():
        if not WebhookHost.objects.filter(pk=host_id).delete()[0]:
            raise Refusal("No such host is allowed.", code="not_found", status=404)


def _require_allowed(url: str) -> None:
    if not WebhookHost.objects.filter(origin=(origin := origin_of(url))).exists():
        raise Refusal(f"An admin must first allow webhooks to {origin}.", code="host_not_allowed")


def add(owner: User, url: str) -> Webhook:
    _require_allowed(url := url.strip())
    secret = _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()
    with write():
        if owner.webhooks.count() >= MAX_PER_USER:
            raise Refusal(f"You have {MAX_PER_USER} webhooks. Remove one first.", code="too_many")
        return Webhook.objects.create(owner=owner, url=url, secret=secret)


def remove(owner: User, webhook_id: int) -> None:
    with write():
        if not owner.webhooks.filter(pk=webhook_id).delete()[0]:
            raise Refusal("You have no such webhook.", code="not_found", status=404)


def post(webhook: Webhook, message_id: str, body: bytes) -> None:
    """Signed as the Standard Webhooks scheme has it. Raises Refusal unless the answer is 2xx."""
    _require_allowed(webhook.url)
    moment = str(int(time.time()))
    key = base64.b64decode(webhook.secret.removeprefix(_PREFIX))
    signature = hmac.digest(key, f"{message_id}.{moment}.".encode() + body, "sha256")
    headers = {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": moment,
        "webhook-signature": f"v1,{base64.b64encode(signature).decode()}",
    }
    try:
        # A redirect could lead to a host that is not allowed, and the body is of no use.
        with requests.post(
            webhook.url,
            body,
            headers=headers,
            auth=lambda request: request,  # or it would send the portal's own .netrc
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
            stream=True,
        ) as response:
            status = response.status_code
    except (requests.RequestException, ValueError) as error:
        raise Refusal(f"It could not be reached ({type(error).__name__}).") from None
    if not 200 <= status < 300:
        raise Refusal(f"It answered with status {status}.")

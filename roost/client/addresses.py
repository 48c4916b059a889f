"""Which portal a client talks to, and with which token."""

import os
import re
from urllib.parse import urlsplit

from roost.addresses import PIN_DIGITS, is_loopback

from .errors import RoostError


def tidy(url: str) -> str:
    """A portal's address, from what a person types or copies out of a browser."""
    typed = url.strip()
    try:
        parts = urlsplit(typed if "://" in typed else f"https://{typed}")
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not re.fullmatch(r"[^\s@]+", parts.netloc):
        message = f"{typed!r} is not a portal's address. Write one like https://roost.example.org."
        raise RoostError(message, "bad_url")
    scheme = "http" if "://" not in typed and is_loopback(parts.geturl()) else parts.scheme
    return f"{scheme}://{parts.netloc.lower()}"


def tidy_pin(pin: str) -> str:
    """From a pin, or from the CA's fingerprint as any program shows it."""
    digits = re.sub(r"[\s:]", "", pin).lower()
    if digits and not re.fullmatch(rf"[0-9a-f]{{{PIN_DIGITS},64}}", digits):
        message = f'{pin!r} is not a pin. On the portal, "roost manage ca" prints it.'
        raise RoostError(message, "invalid")
    return digits[:PIN_DIGITS]


def find(url: str | None, token: str | None) -> tuple[str, str]:
    """The arguments, or else the environment, or else the stored login."""
    url = url or os.environ.get("ROOST_URL")
    token = token or os.environ.get("ROOST_TOKEN")
    if not (url and token):
        from roost import login

        stored = login.load()
        # A stored token is never sent to another portal.
        if stored and (not url or tidy(url) == tidy(stored[0])):
            url, token = stored[0], token or stored[1]
    if not url:
        raise RoostError(
            'No portal is known. Run "roost login URL", or set ROOST_URL and ROOST_TOKEN.',
            "not_logged_in",
        )
    url = tidy(url)
    if not token:
        message = f'There is no token for {url}. Run "roost login {url}", or set ROOST_TOKEN.'
        raise RoostError(message, "not_logged_in")
    if not re.fullmatch(r"[!-~]+", token.strip()):
        message = "The API token has spaces or characters that no token has. Copy it again."
        raise RoostError(message, "authentication_failed")
    return url, token.strip()

"""What a portal's address and a token say about whom to trust. Light: it needs no requests."""

import base64
import binascii
import hashlib
import ipaddress
import re
from urllib.parse import urlsplit

PIN_DIGITS = 32
AUTHORITY_PATH = "/ca.crt"
_PINNED = re.compile(rf"[a-z]+_[0-9a-f]+_([0-9a-f]{{{PIN_DIGITS}}})")
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----\n([A-Za-z0-9+/=\n]+)-----END CERTIFICATE-----\n?")


def pin_in(token: str) -> str:
    """The pin at a token's end, or "" if it has none."""
    found = _PINNED.fullmatch(token.strip())
    return found[1] if found else ""


def fingerprint(certificate: str) -> str:
    """The SHA-256 that browsers show. "" unless the text is exactly one certificate, in PEM."""
    found = _PEM.fullmatch(certificate)
    try:
        return hashlib.sha256(base64.b64decode(found[1])).hexdigest() if found else ""
    except binascii.Error:
        return ""


def pin_of(certificate: str) -> str:
    return fingerprint(certificate)[:PIN_DIGITS]


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def secured(url: str) -> str:
    """The same host and port, over HTTPS."""
    return "https://" + url.partition("://")[2]

"""A client's session: how it comes to trust the portal, with nothing but an address and a pin."""

from contextlib import suppress
from pathlib import Path

import requests

from roost import addresses, trust

_LOCAL_SECONDS = 1


def open_session(url: str, pin: str) -> tuple[str, requests.Session]:
    """The address to use, which is the secure one if the portal asks for that, and a session."""
    if url.startswith("http://"):
        session = trust.new_session(url, trust.Trust({}), trust.proxy_for(url))
        if (addresses.is_loopback(url) and not pin) or not _asks_for_https(url, session):
            return url, session
        session.close()
        url = addresses.secured(url)
    known = {pin: _recall(pin)} if pin else {}
    return url, trust.new_session(url, trust.Trust(known, _keep), trust.proxy_for(url))


def _asks_for_https(url: str, session: requests.Session) -> bool:
    """Asked with no token, which a forgotten "s" would otherwise show to the network."""
    local = addresses.is_loopback(url)
    try:
        seconds = _LOCAL_SECONDS if local else trust.SECONDS
        answer = session.get(f"{url}/healthz", timeout=seconds, allow_redirects=False)
    except requests.RequestException:
        if local:  # no secret is at stake, and the caller may want to wait for the portal
            return False
        raise
    return answer.headers.get("Location") == f"{addresses.secured(url)}/healthz"


def _file(pin: str) -> Path:
    import platformdirs

    return platformdirs.user_cache_path("roost", appauthor=False) / "authorities" / f"{pin}.crt"


def _recall(pin: str) -> str:
    """It only saves a request. The pin judges what it holds."""
    try:
        return _file(pin).read_text("ascii")
    except (OSError, ValueError):
        return ""


def _keep(certificate: str) -> None:
    with suppress(OSError):
        file = _file(addresses.pin_of(certificate))
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(certificate, "ascii")

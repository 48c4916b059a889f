"""The way to the portal: which of its addresses answers, through which proxy, under which CA."""

import asyncio
import logging
import socket
import ssl
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec
import requests

from agent.identity import StateFolder
from agent.threads import in_thread
from roost import __version__, addresses, protocol, trust

log = logging.getLogger(__name__)
TIMEOUT_SECONDS = 20
OTHER_ADDRESS_SECONDS = 5
# What must work, in order. Waiting mends none from the certificate on.
STAGES = ("name resolution", "proxy", "connection", "certificate", "portal", "protocol")
_CHECK_ADDRESS = "Check the address after --portal."


class Obstacle(Exception):
    def __init__(self, stage: str, fact: str, advice: str = "") -> None:
        """`advice` is for a machine that has never reached the portal."""
        super().__init__(f"{fact} {advice}".strip())
        self.stage, self.fact = stage, fact

    @property
    def is_lasting(self) -> bool:
        return STAGES.index(self.stage) >= STAGES.index("certificate")


class Found(NamedTuple):
    url: str
    context: ssl.SSLContext | None
    about: protocol.About


def root_cause(error: BaseException) -> str:
    error = trust.causes(error)[-1]
    return (getattr(error, "strerror", None) or str(error) or type(error).__name__).rstrip(".")


def without_password(proxy: str) -> str:
    return urlsplit(proxy).netloc.rpartition("@")[2]


class Route:
    def __init__(self, state: StateFolder, url: str, token: str | None, proxy: str | None) -> None:
        self._state, self._known, self._proxy = state, state.identity.portal, proxy
        known = self._known
        if known.given != url:
            known.given, known.last = url, ""
        # An installer's token outlives the CA that it pins, and must not bring that back.
        if (pin := addresses.pin_in(token or "")) and pin not in known.former_pins:
            kept = known.authorities if state.identity.name else {}
            known.authorities = kept | {pin: known.authorities.get(pin, "")}
        self.trust = trust.Trust(known.authorities, self._keep_authority)
        self.url = known.last or url
        self.context: ssl.SSLContext | None = None

    def proxy(self, url: str) -> str | None:
        return self._proxy or trust.proxy_for(url)

    def session(self, url: str | None = None) -> requests.Session:
        """It carries no secret yet."""
        url, context = (url, None) if url else (self.url, self.context)
        session = trust.new_session(url, self.trust, self.proxy(url), context)
        session.headers["User-Agent"] = f"roost-agent/{__version__}"
        return session

    async def locate(self) -> protocol.About:
        """Raises the Obstacle of the usual address, unless another one leads to this portal."""
        try:
            found = await in_thread(self._visit, self.url, TIMEOUT_SECONDS)
            if not self._is_ours(found):
                found = await self._search() or self._settle_for(found)
        except Obstacle:
            if not (elsewhere := await self._search()):
                raise
            found = elsewhere
        if found.url != self.url:
            log.info("The portal is now at %s.", found.url)
        self.url, self.context = found.url, found.context
        if self._known.last != found.url:
            self._known.last = found.url
            self._state.try_to_save()
        return found.about

    def learn(self, told: protocol.Whereabouts) -> None:
        known, pin = self._known, addresses.pin_of(told.authority)
        before = msgspec.json.encode(known)
        known.others = told.addresses
        if pin and known.authorities != {pin: told.authority}:
            if former := [each for each in known.authorities if each != pin]:
                log.info("The portal has a new CA, with the pin %s.", pin)
            known.former_pins = [each for each in known.former_pins + former if each != pin]
            known.authorities = {pin: told.authority}
            self.trust.replace(known.authorities)
        if msgspec.json.encode(known) != before:
            self._state.try_to_save()

    def _keep_authority(self, certificate: str) -> None:
        pin = addresses.pin_of(certificate)
        if pin in self._known.authorities:
            self._known.authorities[pin] = certificate

    def _is_ours(self, found: Found) -> bool:
        pins = self._known.authorities.keys()
        return not pins or not pins.isdisjoint(found.about.pins)

    def _settle_for(self, found: Found) -> Found:
        """Only an address that a person gave is taken on trust. That portal then has its say."""
        if found.url in (self._known.given, addresses.secured(self._known.given)):
            return found
        raise Obstacle("portal", f"{found.url} is another Roost portal than this machine's.")

    async def _search(self) -> Found | None:
        given = self._known.given
        if self.url.startswith("https:") and not addresses.is_loopback(given):
            given = addresses.secured(given)  # breaking HTTPS must not bring plain HTTP back
        others = [url for url in dict.fromkeys([given, *self._known.others]) if url != self.url]
        visits = [asyncio.create_task(self._try(url)) for url in others]
        try:
            for visit in visits:  # all at once, but the first in the list wins
                if found := await visit:
                    return found
        finally:
            for visit in visits:
                visit.cancel()
        return None

    async def _try(self, url: str) -> Found | None:
        try:
            found = await in_thread(self._visit, url, OTHER_ADDRESS_SECONDS)
        except Obstacle:
            return None
        return found if self._is_ours(found) else None

    def _visit(self, url: str, seconds: float, redirects: int = 2) -> Found:
        try:
            with self.session(url) as session:
                answer = session.get(
                    url + protocol.ABOUT_PATH, timeout=seconds, allow_redirects=False
                )
                context = trust.context_of(session)
        except (requests.RequestException, ValueError) as error:
            raise self._obstacle(url, error) from None
        location = answer.headers.get("Location", "") if answer.is_redirect else ""
        allowed = ("https://",) if context else ("https://", "http://")
        if redirects and location.startswith(allowed) and location.endswith(protocol.ABOUT_PATH):
            return self._visit(location.removesuffix(protocol.ABOUT_PATH), seconds, redirects - 1)
        return Found(url, context, self._read(url, answer))

    def _read(self, url: str, answer: requests.Response) -> protocol.About:
        said = f"{answer.status_code} {answer.reason}"
        if (proxy := self.proxy(url)) and answer.status_code in (403, 407):
            raise _proxy_obstacle(proxy, f"it answered {said}")
        if answer.status_code >= 500 or answer.status_code in (408, 429):
            raise Obstacle("connection", f"{url} answered {said}. Is the portal running?")
        try:
            about = msgspec.json.decode(answer.content, type=protocol.About)
        except (msgspec.DecodeError, ValueError):
            moved = f", pointing to {answer.headers['Location']}" if answer.is_redirect else ""
            message = f"{url} answered {said}{moved}, and is no Roost portal. {_CHECK_ADDRESS}"
            raise Obstacle("portal", message) from None
        if protocol.VERSION not in about.protocols:
            older = "agent" if max(about.protocols, default=0) > protocol.VERSION else "portal"
            raise Obstacle(
                "protocol",
                f"This agent ({__version__}) speaks version {protocol.VERSION} of the protocol, "
                f"and the portal ({about.version}) does not. Upgrade the {older}.",
            )
        return about

    def _obstacle(self, url: str, error: Exception) -> Obstacle:
        cause, proxy = root_cause(error), self.proxy(url)
        if refusal := trust.refused_certificate(error):
            pinned = bool(self._known.authorities)
            return Obstacle("certificate", trust.explain(url, refusal, pinned=pinned))
        if proxy and isinstance(error, requests.exceptions.ProxyError | ValueError):
            return _proxy_obstacle(proxy, "its address is not usable" if "@" in cause else cause)
        if isinstance(error, requests.exceptions.SSLError) and "EOF" not in cause:
            advice = "If the portal serves plain HTTP, begin its address with http://."
            return Obstacle("certificate", f"{url} does not speak TLS: {cause}. {advice}")
        if any(isinstance(each, socket.gaierror) for each in trust.causes(error)):
            advice = "Check its spelling and this machine's DNS, or give the portal's IP address."
            host = urlsplit(url).hostname
            return Obstacle("name resolution", f"Cannot look up {host}: {cause}. {advice}")
        return Obstacle(
            "connection",
            f"Cannot reach {url}: {cause}.",
            "Check that the portal runs (roost up needs --host 0.0.0.0), that no firewall blocks "
            "its port, and whether this network needs --proxy.",
        )


def _proxy_obstacle(proxy: str, cause: str) -> Obstacle:
    if "407" in cause:
        advice = "Give it as http://USER:PASSWORD@HOST:PORT."
    else:
        advice = "Check --proxy or https_proxy, or list the portal in no_proxy."
    return Obstacle("proxy", f"The proxy {without_password(proxy)} failed: {cause}. {advice}")

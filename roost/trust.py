"""Connections that reach the portal and nobody else, with the standard library's TLS.

A server is the portal if its certificate comes from the portal's own CA, which a token pins. It
also is if the host's CAs vouch for it under the name that was asked for, as for any site.
"""

import http.client
import os
import ssl
import urllib.request
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from requests.utils import get_environ_proxies, select_proxy

from roost import addresses

SECONDS = 10
_MAX_CERTIFICATE_BYTES = 2**14
_IGNORE_DATES = 0x200000  # OpenSSL's X509_V_FLAG_NO_CHECK_TIME
_WRONG_HOST = (62, 64)  # OpenSSL's codes, for a name and for an address
_OUT_OF_DATE = (9, 10)
# A bundled runtime's OpenSSL looks only where it was built.
HOST_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


class Trust:
    """`known` maps each pin to its CA's certificate, or to "" until that has been fetched."""

    def __init__(
        self, known: Mapping[str, str], keep: Callable[[str], None] = lambda certificate: None
    ) -> None:
        self._keep = keep
        self.replace(known)

    def replace(self, known: Mapping[str, str]) -> None:
        self.known = {
            pin: text if addresses.pin_of(text) == pin else "" for pin, text in known.items() if pin
        }
        self._own = _own_context(self.known.values())

    @cached_property
    def _site(self) -> ssl.SSLContext:
        return _site_context()

    def is_own(self, context: ssl.SSLContext | None) -> bool:
        return context is not None and context is self._own

    def contexts(self, url: str, proxy: str | None) -> Iterator[ssl.SSLContext]:
        """To try in turn. Each is made only when the one before it has failed."""
        if self._own:
            yield self._own
        fault = None
        for pin in [pin for pin, text in self.known.items() if not text]:
            try:
                text = _fetch_authority(url, pin, proxy)
            except (OSError, http.client.HTTPException) as error:
                fault = error
                continue
            if addresses.pin_of(text) == pin:
                self.replace(self.known | {pin: text})
                self._keep(text)
                assert self._own
                yield self._own
        yield self._site
        if fault:  # the pin has had no say, so the refusal is not final
            raise requests.ConnectionError(fault) from fault


def _own_context(certificates: Iterable[str]) -> ssl.SSLContext | None:
    """That CA signs for one portal only, so neither the name nor this machine's clock matters."""
    if not (text := "".join(certificates)):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_flags |= _IGNORE_DATES
    context.load_verify_locations(cadata=text)
    return context


def _site_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    named = [os.environ.get(name, "") for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")]
    if not context.cert_store_stats()["x509"]:
        named.append(next(filter(os.path.isfile, HOST_BUNDLES), ""))
    for path in filter(None, named):
        with suppress(OSError):  # the certificate is then refused, which says what to do
            context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path,)))
    return context


def _fetch_authority(url: str, pin: str, proxy: str | None) -> str:
    """From a server that has proved nothing yet: no secret goes out, and the pin judges it."""
    anyone = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    anyone.check_hostname, anyone.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.OpenerDirector()  # with these handlers alone, it follows no redirect
    opener.add_handler(urllib.request.ProxyHandler({"https": proxy} if proxy else {}))
    opener.add_handler(urllib.request.HTTPSHandler(context=anyone))
    with opener.open(f"{url}{addresses.AUTHORITY_PATH}?pin={pin}", timeout=SECONDS) as answer:
        if answer.status >= 500:  # a proxy, while the portal behind it is down
            raise OSError(f"it answered {answer.status} {answer.reason}")
        return str(answer.read(_MAX_CERTIFICATE_BYTES), "ascii", "replace")


class _Adapter(HTTPAdapter):
    """Tries each context. A refused certificate ends a connection before a byte of the request."""

    def __init__(self, trust: Trust, url: str, context: ssl.SSLContext | None) -> None:
        super().__init__()
        self._trust, self._url, self.context = trust, url, context

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> Any:
        proxy = select_proxy(self._url, options.get("proxies") or {})
        refusal = None
        for context in self._candidates(proxy):
            try:
                answer = super().send(_Carrying(request, context), *args, **options)
            except requests.exceptions.SSLError as error:
                if not refused_certificate(error):
                    raise
                refusal = error if not refusal or not self._trust.is_own(context) else refusal
                continue
            self.context = context
            return answer
        assert refusal
        raise refusal

    def _candidates(self, proxy: str | None) -> Iterator[ssl.SSLContext]:
        if last := self.context:
            yield last
        yield from (each for each in self._trust.contexts(self._url, proxy) if each is not last)

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, True, cert)
        pool = {"ssl_context": request.context, "cert_reqs": "CERT_REQUIRED"}
        return host, pool if request.context.check_hostname else pool | {"assert_hostname": False}

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """requests would add its own list of CAs to the context."""


class _Carrying(requests.PreparedRequest):
    """A request with the context for this try, since threads share an adapter."""

    def __init__(self, request: requests.PreparedRequest, context: ssl.SSLContext) -> None:
        vars(self).update(vars(request))
        self.context = context


def proxy_for(url: str) -> str | None:
    """The one that the environment, or the system's settings, name."""
    proxy = select_proxy(url, get_environ_proxies(url))
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy or None


def new_session(
    url: str, trust: Trust, proxy: str | None, context: ssl.SSLContext | None = None
) -> requests.Session:
    """It reads no environment: there, ~/.netrc would beat a token, and each request would pay."""
    session = requests.Session()
    session.trust_env = False
    session.proxies = {"all": proxy} if proxy else {}
    session.mount("https://", _Adapter(trust, addresses.secured(url), context))
    return session


def context_of(session: requests.Session) -> ssl.SSLContext | None:
    """The one under which the session last reached the portal."""
    adapter = session.adapters["https://"]
    return adapter.context if isinstance(adapter, _Adapter) else None


def causes(error: BaseException) -> list[BaseException]:
    """Down to the first. urllib3 keeps some only as an argument."""
    wrapped = next((each for each in error.args if isinstance(each, BaseException)), None)
    deeper = error.__cause__ or wrapped or error.__context__
    return [error, *causes(deeper)] if deeper else [error]


def refused_certificate(error: BaseException) -> ssl.SSLCertVerificationError | None:
    refusals = (each for each in causes(error) if isinstance(each, ssl.SSLCertVerificationError))
    return next(refusals, None)


def explain(url: str, refusal: ssl.SSLCertVerificationError, *, pinned: bool) -> str:
    said = f"The certificate of {url} is refused: {refusal.verify_message.rstrip('.')}."
    if refusal.verify_code in _WRONG_HOST:
        return f"{said} Use an address that it covers."
    if refusal.verify_code in _OUT_OF_DATE:
        return f"{said} Check this machine's clock; if it is right, an admin must renew it."
    if pinned:
        why = "It is not from the CA that the token pins. Check the address, or get a new token."
    else:
        why = "If the portal has a CA of its own, give one of its tokens in full: that pins it."
    return f"{said} {why} For a site's private CA, name its certificate in SSL_CERT_FILE."

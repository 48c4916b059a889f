"""Where `roost up` listens, whether with HTTPS, and under which addresses it can be reached."""

import errno
import ipaddress
import socket
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from portal.refusals import Refusal


@dataclass(frozen=True)
class Door:
    host: str
    port: int
    https: bool | None = None  # None: unless the host is a loopback address
    certificate: Path | None = None
    key: Path | None = None

    def open(self) -> socket.socket:
        if self.key and not self.certificate:
            raise Refusal("--key needs --cert, the certificate that goes with it.")
        if self.certificate and self.https is False:
            raise Refusal("--plain-http serves no certificate. Leave out it or --cert.")
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family, backlog=4096)
        except OSError as error:
            raise Refusal(self._why_not(error)) from None

    def _why_not(self, error: OSError) -> str:
        if error.errno == errno.EADDRINUSE:
            return f"Port {self.port} on {self.host} is already in use. Choose another with --port."
        if error.errno == errno.EACCES:
            return f"This account may not use port {self.port}. Choose one above 1023 with --port."
        return f"Cannot listen on {self.host}. Give --host an address of this machine."

    def is_secure(self, listener: socket.socket) -> bool:
        if self.https is None:
            return bool(self.certificate) or not is_local(listener)
        return self.https

    def hosts(self, listener: socket.socket) -> list[str]:
        """What other machines may call this one, the best first."""
        bound = _bound(listener)
        if not bound.is_unspecified:
            return list(dict.fromkeys([self.host, str(bound)]))
        name = socket.gethostname()
        full = socket.getfqdn()
        names = [full, name] if full.lower().startswith(f"{name.lower()}.") else [name]
        found = (
            ipaddress.ip_address(each.address)
            for interface in psutil.net_if_addrs().values()
            for each in interface
            if each.family == listener.family
        )
        return names + [str(ip) for ip in found if not (ip.is_loopback or ip.is_link_local)]

    def local_host(self, listener: socket.socket) -> str:
        """What this machine calls itself."""
        if not _bound(listener).is_unspecified:
            return self.host
        return "::1" if listener.family == socket.AF_INET6 else "127.0.0.1"


def is_local(listener: socket.socket) -> bool:
    return _bound(listener).is_loopback


def url(secure: bool, host: str, listener: socket.socket) -> str:
    host = f"[{host}]" if ":" in host else host.lower()
    return f"{'https' if secure else 'http'}://{host}:{listener.getsockname()[1]}"


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def _bound(listener: socket.socket) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    return ipaddress.ip_address(listener.getsockname()[0])

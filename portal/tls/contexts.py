"""What the portal presents to a new connection: its own certificate, or the site's."""

import logging
import ssl
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from portal.data_folder import DataFolder
from portal.refusals import Refusal

from . import authority, certificates

log = logging.getLogger(__name__)
RENEW_AFTER = timedelta(days=30)


class OwnCertificate:
    def __init__(self, folder: DataFolder, hosts: Callable[[], list[str]]) -> None:
        self._folder, self._hosts = folder, hosts
        self._terms: object = None
        self._issued = datetime.now(UTC)
        self.context: ssl.SSLContext

    def refresh(self, now: datetime | None = None) -> None:
        """Issues one if the authority or the hosts have changed, or the last has grown old."""
        now = now or datetime.now(UTC)
        issuer, hosts = terms = authority.current(), self._hosts()
        if terms == self._terms and self._issued <= now < self._issued + RENEW_AFTER:
            return
        text = certificates.for_server(hosts, issuer.key, issuer.certificate, now)
        self._folder.store("server.pem", text + "".join(each.link for each in issuer.predecessors))
        self.context = _load(self._folder.path / "server.pem", None)
        self._terms, self._issued = terms, now


class SiteCertificate:
    def __init__(self, certificate: Path, key: Path | None) -> None:
        self._certificate, self._key = certificate, key
        self._content = self._read()
        self.context = self._loaded()

    def hosts(self) -> list[str]:
        return certificates.hosts_of(self._content[0])

    def refresh(self) -> None:
        """Takes up renewed files. If they raise Refusal, the earlier ones stay in force."""
        if (content := self._read()) != self._content:
            self.context, self._content = self._loaded(), content
            log.info("Serving the renewed certificate %s.", self._certificate)

    def _read(self) -> list[bytes]:
        try:
            return [path.read_bytes() for path in (self._certificate, self._key) if path]
        except OSError as error:
            raise Refusal(
                f"Cannot read {error.filename}: {error.strerror}. Check --cert and --key."
            ) from None

    def _loaded(self) -> ssl.SSLContext:
        try:
            return _load(self._certificate, self._key)
        except OSError as error:
            mismatch = "MISMATCH" in str(error)
            fault = "the key is another certificate's" if mismatch else "one of them is unreadable"
            raise Refusal(
                f"Cannot serve {self._certificate} with the key in "
                f"{self._key or self._certificate}: {fault}. Give --cert the certificate and then "
                "its chain, and --key its key with no passphrase, both in PEM."
            ) from None


def _load(certificate: Path, key: Path | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key, password="")  # or OpenSSL would ask the terminal
    return context

"""Makes and reads certificates. Keys and certificates go in and out as PEM text."""

import ipaddress
import secrets
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

AUTHORITY_LIFE = timedelta(days=30 * 365)
SERVER_LIFE = timedelta(days=90)
_SLOW_CLOCKS = timedelta(days=2)
_USES = (
    *("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"),
    *("key_agreement", "key_cert_sign", "crl_sign", "encipher_only", "decipher_only"),
)


def new_authority() -> tuple[str, str]:
    """Its key and its certificate."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = _name(f"Roost CA {secrets.token_hex(4)}")  # a chain may hold several, told by name
    return _key_text(key), _sign(_for_authority(name, key.public_key()), key, name)


def link(successor: str, key: str, certificate: str) -> str:
    """The successor's certificate once more, signed by the earlier authority."""
    new = _read(successor)
    public_key = new.public_key()
    assert isinstance(public_key, ec.EllipticCurvePublicKey)
    return _sign(_for_authority(new.subject, public_key), _key(key), _read(certificate).subject)


def for_server(hosts: Iterable[str], key: str, certificate: str, now: datetime) -> str:
    """A new key, followed by its certificate for these names and addresses."""
    own_key = ec.generate_private_key(ec.SECP256R1())
    names = [name for host in hosts if (name := _alternative_name(host))]
    draft = (
        _draft(_name("Roost portal"), own_key.public_key(), now, SERVER_LIFE)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(_usage("digital_signature"), critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
    )
    return _key_text(own_key) + _sign(draft, _key(key), _read(certificate).subject)


def hosts_of(certificate: bytes) -> list[str]:
    """The names and then the addresses that a site's certificate covers, without wildcards."""
    extensions = x509.load_pem_x509_certificate(certificate).extensions
    try:
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return []
    hosts = [*names.get_values_for_type(x509.DNSName), *names.get_values_for_type(x509.IPAddress)]
    return [str(host) for host in hosts if "*" not in str(host)]


def _alternative_name(host: str) -> x509.GeneralName | None:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        pass
    try:
        return x509.DNSName(host.encode("idna").decode()) if host else None
    except UnicodeError:  # no client could ask for it
        return None


def _for_authority(name: x509.Name, key: ec.EllipticCurvePublicKey) -> x509.CertificateBuilder:
    return (
        _draft(name, key, datetime.now(UTC), AUTHORITY_LIFE)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(_usage("key_cert_sign", "crl_sign"), critical=True)
    )


def _draft(
    name: x509.Name, key: ec.EllipticCurvePublicKey, now: datetime, life: timedelta
) -> x509.CertificateBuilder:
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key)
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _SLOW_CLOCKS)
        .not_valid_after(now + life)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
    )


def _sign(
    draft: x509.CertificateBuilder, key: ec.EllipticCurvePrivateKey, issuer: x509.Name
) -> str:
    signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
    draft = draft.issuer_name(issuer).add_extension(signer, critical=False)
    return draft.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def _usage(*allowed: str) -> x509.KeyUsage:
    return x509.KeyUsage(**{use: use in allowed for use in _USES})


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, common)])


def _read(certificate: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(certificate.encode())


def _key(text: str) -> ec.EllipticCurvePrivateKey:
    key = serialization.load_pem_private_key(text.encode(), None)
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key


def _key_text(key: ec.EllipticCurvePrivateKey) -> str:
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    return key.private_bytes(*form, serialization.NoEncryption()).decode()

"""A real OpenLDAP server on loopback, with a few people and groups."""

import datetime
import ipaddress
import os
import socket
import subprocess
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests import programs
from tests.e2e.processes import wait_until

BASE = "dc=example,dc=org"
READER = f"cn=reader,{BASE}"
_CONFIGURATION = """
include /etc/ldap/schema/core.schema
include /etc/ldap/schema/cosine.schema
include /etc/ldap/schema/nis.schema
include /etc/ldap/schema/inetorgperson.schema
modulepath /usr/lib/ldap
moduleload back_mdb
TLSCertificateFile {folder}/server.pem
TLSCertificateKeyFile {folder}/server.key
security tls=1
allow bind_anon_dn
database mdb
suffix {base}
rootdn {reader}
rootpw reader's
directory {folder}
access to * by anonymous auth by * none
"""


def _entries():
    yield f"dn: {BASE}\nobjectClass: dcObject\nobjectClass: organization\no: x\ndc: example"
    for name in ("ada", "grace", "admin", "guest"):
        yield (
            f"dn: uid={name},{BASE}\nobjectClass: inetOrgPerson\nuid: {name}\ncn: {name}\n"
            f"sn: {name}\nmail: {name}@example.org\nuserPassword: {name}-secret"
        )
    for name, members in {
        "Operators": ["uid=ada", "uid=admin"],
        "physics": ["uid=grace"],
        "staff": ["cn=Operators", "cn=physics"],
    }.items():
        listed = "".join(f"\nmember: {member},{BASE}" for member in members)
        yield f"dn: cn={name},{BASE}\nobjectClass: groupOfNames\ncn: {name}{listed}"
    yield f"dn: cn=wheel,{BASE}\nobjectClass: posixGroup\ncn: wheel\ngidNumber: 9\nmemberUid: grace"


def certify(folder, name):
    """A certificate for 127.0.0.1 that vouches for itself."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    subject, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (folder / f"{name}.key").write_bytes(private)
    (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
    return str(folder / f"{name}.pem")


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(folder):
    slapd = programs.require("slapd", "/usr/sbin/slapd")
    if os.environ.get("CI") != "true":
        pytest.importorskip("django_auth_ldap", reason="needs the extra roost[ldap]")
    authority, configuration = certify(folder, "server"), folder / "slapd.conf"
    configuration.write_text(_CONFIGURATION.format(folder=folder, base=BASE, reader=READER))
    entries = "\n\n".join(_entries()) + "\n"
    subprocess.run([slapd, "-T", "add", "-f", configuration], input=entries, text=True, check=True)
    with socket.socket() as one, socket.socket() as other:
        for each in (one, other):
            each.bind(("127.0.0.1", 0))
        ports = one.getsockname()[1], other.getsockname()[1]
    urls = f"ldap://127.0.0.1:{ports[0]}", f"ldaps://127.0.0.1:{ports[1]}"
    with subprocess.Popen([slapd, "-d", "0", "-f", configuration, "-h", " ".join(urls)]) as server:
        try:
            wait_until(lambda: all(map(_is_listening, ports)), "slapd's start")
            yield SimpleNamespace(url=urls[0], secure_url=urls[1], authority=authority)
        finally:
            server.kill()

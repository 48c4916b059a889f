"""Reads the ROOST_LDAP_* variables. It imports nothing of the optional LDAP libraries."""

import os
import re
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from portal.environment import read
from portal.refusals import Refusal

GROUP_STYLES = ("member", "uniquemember", "memberuid")


@dataclass(frozen=True)
class Directory:
    urls: tuple[str, ...]
    start_tls: bool
    authority: str
    bind_dn: str
    bind_password: str = field(repr=False)
    base: str
    name_attribute: str
    user_filter: str
    group_base: str
    group_style: str
    required_group: str
    admin_group: str
    groups: tuple[tuple[str, str], ...]  # a Roost group's name, and a DN whose members are in it


def from_environment() -> Directory | None:
    expected = "like ldaps://HOST or ldap://HOST, all of one scheme"
    urls = read("ROOST_LDAP_URL", tuple[str, ...](), _urls, expected)
    if not urls:
        return None
    if not all(map(find_spec, ("ldap", "django_auth_ldap"))):
        raise Refusal(
            "ROOST_LDAP_URL is set, and Roost was installed without LDAP. Install the system's "
            "libldap2-dev and libsasl2-dev, then run \"pip install 'roost[ldap]'\"; in a checkout, "
            "\".venv/bin/pip install -e '.[ldap]'\"."
        )
    base = _dn("ROOST_LDAP_BASE")
    if not base:
        raise Refusal("Set ROOST_LDAP_BASE to the DN under which users are: dc=example,dc=org.")
    start_tls = read("ROOST_LDAP_STARTTLS", True, _switch, "true or false")
    return Directory(
        urls=urls,
        start_tls=start_tls and urlsplit(urls[0]).scheme == "ldap",
        authority=read("ROOST_LDAP_CA", "", _file, "a readable file of certificates in PEM"),
        bind_dn=os.environ.get("ROOST_LDAP_BIND_DN", "").strip(),
        bind_password=os.environ.get("ROOST_LDAP_BIND_PASSWORD", ""),
        base=base,
        name_attribute=read("ROOST_LDAP_NAME_ATTRIBUTE", "uid", _attribute, "an attribute's name"),
        user_filter=read("ROOST_LDAP_USER_FILTER", "", _filter, "a filter: (objectClass=person)"),
        group_base=_dn("ROOST_LDAP_GROUP_BASE") or base,
        group_style=read(
            "ROOST_LDAP_GROUP_STYLE", "member", _style, "member, uniqueMember or memberUid"
        ),
        required_group=_dn("ROOST_LDAP_REQUIRE_GROUP"),
        admin_group=_dn("ROOST_LDAP_ADMIN_GROUP"),
        groups=read(
            "ROOST_LDAP_GROUPS", (), _groups, "like physics:cn=phys,dc=org; bio:cn=bio,dc=org"
        ),
    )


def _urls(text: str) -> tuple[str, ...]:
    urls = tuple(text.replace(",", " ").split())
    schemes = {urlsplit(url).scheme for url in urls}
    whole = all(parts.hostname and parts.port != 0 for parts in map(urlsplit, urls))
    if schemes not in ({"ldap"}, {"ldaps"}) or not whole:
        raise ValueError(text)
    return urls


def _dn(variable: str) -> str:
    return read(variable, "", plain_dn, "a DN, such as cn=staff,dc=example,dc=org")


def plain_dn(text: str) -> str:
    """One spelling for a DN, whatever its letter case and spaces."""
    import ldap.dn

    if not ldap.dn.is_dn(text):
        raise ValueError(text)
    return str(ldap.dn.dn2str(ldap.dn.str2dn(text))).lower()


def _groups(text: str) -> tuple[tuple[str, str], ...]:
    pairs = [entry.split(":", 1) for entry in text.split(";") if entry.strip()]
    groups = tuple((name.strip(), plain_dn(dn.strip())) for name, dn in pairs)
    if not all(dn and re.fullmatch(r"\w[\w.-]{0,63}", name, re.ASCII) for name, dn in groups):
        raise ValueError(text)
    return groups


def _switch(text: str) -> bool:
    return {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}[
        text.lower()
    ]


def _file(text: str) -> str:
    if b"BEGIN CERTIFICATE" not in Path(text).read_bytes():
        raise ValueError(text)
    return str(Path(text).absolute())


def _attribute(text: str) -> str:
    if not (text.isascii() and text.replace("-", "").isalnum()):
        raise ValueError(text)
    return text


def _filter(text: str) -> str:
    if not text.startswith("(") or text.count("(") != text.count(")"):
        raise ValueError(text)
    return text


def _style(text: str) -> str:
    return GROUP_STYLES[GROUP_STYLES.index(text.lower())]

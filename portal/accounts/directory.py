"""Sign-in through LDAP or Active Directory. It needs the extra `roost[ldap]`."""

import logging
import socket
import ssl
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import ldap
from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django_auth_ldap import config
from django_auth_ldap.backend import LDAPBackend, ldap_error

from portal.accounts import actions, queries
from portal.accounts.directory_settings import Directory, plain_dn
from portal.accounts.models import User
from portal.audit import origin
from portal.db import write
from portal.pool.models import UserGroup
from portal.refusals import Refusal

log = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5


class Person(NamedTuple):
    name: str
    email: str
    groups: set[str]  # DNs


def sign_in(name: str, password: str) -> User | None:
    """Makes the account at the first sign-in, and brings it up to date at each."""
    directory: Directory | None = settings.ROOST_LDAP
    assert directory
    # A directory takes "ada " and look-alike letters for "ada", which would escape the rate limit.
    if not actions.is_name(name):
        return None
    backend = _Backend(directory)
    backend.authenticate(None, username=name, password=password)
    person = backend.person
    if person is None or (directory.required_group not in {"", *person.groups}):
        return None
    with write(), origin.as_user("ldap:directory"):
        user = queries.find_user(person.name)
        if user is None:
            user = actions.new_user(person.name)
            user.from_directory = True
            actions.store_user(user)
        if not (user.from_directory and user.is_active):
            return None
        _follow(directory, person, user)
    return user


def _follow(directory: Directory, person: Person, user: User) -> None:
    actions.update_user(user, email=person.email or None)
    if directory.admin_group:
        with suppress(Refusal):  # the last admin stays one
            actions.update_user(user, is_admin=directory.admin_group in person.groups)
    mapped = {name.lower() for name, _ in directory.groups}
    kept = [group for group in user.user_groups.all() if group.name.lower() not in mapped]
    joined = [
        UserGroup.objects.get_or_create(name__iexact=name, defaults={"name": name})[0]
        for name, dn in directory.groups
        if dn in person.groups
    ]
    actions.set_groups(user, [*kept, *joined])


class _Search(config.LDAPSearch):  # type: ignore[misc]
    def execute(self, connection: Any, filterargs: Any = (), escape: bool = True) -> Any:
        """The library's takes a failure for no results, which would strip users of their groups."""
        text = self.filterstr % (self._escape_filterargs(filterargs) if escape else filterargs)
        return self._process_results(
            connection.search_s(self.base_dn, self.scope, text, self.attrlist)
        )


class _Backend(LDAPBackend):  # type: ignore[misc]
    """Only asks the directory. It leaves what it found in `person`."""

    settings_prefix = "ROOST_LDAP_LIBRARY_"

    def __init__(self, directory: Directory) -> None:
        self.directory = directory
        self.person: Person | None = None
        # The library fills the name in with %.
        also = directory.user_filter.replace("%", "%%")
        self.default_settings = {
            "SERVER_URI": " ".join(_responsive(directory.urls)),
            "START_TLS": directory.start_tls,
            "CONNECTION_OPTIONS": _options(directory),
            "BIND_DN": directory.bind_dn,
            "BIND_PASSWORD": directory.bind_password,
            "USER_SEARCH": _Search(
                directory.base,
                ldap.SCOPE_SUBTREE,
                f"(&({directory.name_attribute}=%(user)s){also})",
                [directory.name_attribute, "mail", "uid", "gidNumber"],
            ),
            "GROUP_SEARCH": _Search(directory.group_base, ldap.SCOPE_SUBTREE, attrlist=["cn"]),
            "GROUP_TYPE": _group_type(directory.group_style),
            "ALWAYS_UPDATE_USER": False,
        }

    def get_or_build_user(self, username: str, ldap_user: Any) -> tuple[User, bool]:
        """Runs once the password has passed."""
        directory, attributes = self.directory, ldap_user.attrs
        # An entry with several names is one person, and gets one account.
        name = min(attributes.get(directory.name_attribute) or [username], key=str.lower)
        asks_groups = directory.required_group or directory.admin_group or directory.groups
        groups = set(map(plain_dn, ldap_user.group_dns)) if asks_groups else set()
        self.person = Person(name, _mail_address(attributes.get("mail") or [""]), groups)
        return User(), False


def _responsive(urls: tuple[str, ...]) -> list[str]:
    """libldap waits for ever for a server that accepts an ldaps connection and then is silent."""
    left = [url for url in urls if not _hangs(url)]
    if not left:
        _unavailable(TimeoutError(f"no answer from {', '.join(urls)}"))
    return left


def _hangs(url: str) -> bool:
    """It sends no data, so its handshake need not be a verified one."""
    parts = urlsplit(url)
    if parts.scheme != "ldaps":
        return False
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        with socket.create_connection(
            (parts.hostname, parts.port or 636), TIMEOUT_SECONDS
        ) as plain:
            context.wrap_socket(plain, server_hostname=parts.hostname).close()
    except OSError as error:
        return isinstance(error, TimeoutError)
    return False


def _group_type(style: str) -> Any:
    if style == "memberuid":
        return config.PosixGroupType()
    return config.NestedMemberDNGroupType(style)


def _mail_address(given: list[str]) -> str:
    with suppress(ValidationError):
        validate_email(given[0])
        return given[0][:254]
    return ""


def _options(directory: Directory) -> dict[int, object]:
    options: dict[int, object] = {
        ldap.OPT_NETWORK_TIMEOUT: TIMEOUT_SECONDS,
        ldap.OPT_TIMEOUT: TIMEOUT_SECONDS,
        ldap.OPT_REFERRALS: 0,  # Active Directory's would take the password to other servers
        ldap.OPT_X_TLS_REQUIRE_CERT: ldap.OPT_X_TLS_DEMAND,
    }
    if authority := directory.authority or ssl.get_default_verify_paths().cafile:
        options[ldap.OPT_X_TLS_CACERTFILE] = authority
    return {**options, ldap.OPT_X_TLS_NEWCTX: 0}  # it applies the others, so it comes last


def _unavailable(exception: Exception, **_: Any) -> None:
    log.error("The directory cannot be asked. Check the ROOST_LDAP_* settings: %s", exception)
    raise Refusal(
        "The directory that checks passwords cannot be asked. Try again later, or tell an admin: "
        "the portal's log has the cause.",
        code="directory_unavailable",
        status=503,
    )


ldap_error.connect(_unavailable, sender=_Backend)

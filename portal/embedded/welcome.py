"""The first admin, and what `roost up` prints."""

import shlex

from django.conf import settings

from portal.accounts import actions, queries
from portal.accounts.authentication import user_for_token
from portal.accounts.models import User
from portal.data_folder import DataFolder
from portal.db import write
from portal.tls import authority
from roost import login
from roost.addresses import AUTHORITY_PATH, fingerprint

FIRST_ADMIN = "admin"


def greet(folder: DataFolder, local_url: str) -> None:
    lines = [f"Roost is at {settings.ROOST_URL}, with its data in {folder.path}."]
    if authority.in_use():
        lines.append(
            f"Browsers warn until they trust its CA, {settings.ROOST_URL}{AUTHORITY_PATH}, whose "
            f"SHA-256 fingerprint is\n{fingerprint(authority.current().certificate)}"
        )
    admin = queries.first_admin()
    if admin is None:
        with write():
            admin = _make_admin()
            lines.append(_log_in(admin, local_url))
    else:
        _follow_address(local_url)
    # Until there is a password, a link is the only way into the browser.
    if not admin.has_usable_password():
        link = settings.ROOST_URL + actions.create_sign_in_link(admin)
        lines.append(f"Sign in as {admin} with this one-time link:\n\n    {link}\n")
    if folder != DataFolder.default():
        lines.append(f'For "roost manage", set ROOST_DATA={shlex.quote(str(folder.path))}')
    print(*lines, "Press Ctrl+C to stop.", sep="\n", flush=True)


def _make_admin() -> User:
    name, number = FIRST_ADMIN, 1
    while User.objects.filter(username__iexact=name).exists():
        number += 1
        name = f"{FIRST_ADMIN}{number}"
    return actions.add_user(name, is_admin=True)


def _log_in(admin: User, url: str) -> str:
    earlier = login.load()
    _, token = actions.create_token(admin, "roost up")
    try:
        login.save(url, token)
    except OSError as error:
        return f'The "roost" command is not logged in: {login.path()}: {error.strerror}.'
    replaced = f", in place of its login at {earlier[0]}" if earlier and earlier[0] != url else ""
    return f'The "roost" command is logged in as {admin}{replaced}.'


def _follow_address(url: str) -> None:
    """Keeps the CLI's login working when this portal comes back on another port."""
    stored = login.load()
    if stored and stored[0] not in (url, settings.ROOST_URL) and user_for_token(stored[1]):
        login.save(url, stored[1])

"""Join tokens, enrolment and revocation."""

from datetime import datetime, timedelta

from django.db import IntegrityError
from django.db.models import F, QuerySet
from django.utils import timezone

from portal.accounts.actions import require_open
from portal.accounts.models import User
from portal.accounts.secrets import digest, new_secret
from portal.db import write
from portal.jobs import notify
from portal.pool.models import JoinToken, Machine, Standing
from portal.refusals import Refusal

DEFAULT_DAYS = 7
DEFAULT_USES = 100
MAX_USES = 1_000_000
MAX_NAME_LENGTH = 100
_ASK_AGAIN = 'Ask an admin for a new one; "roost manage join_token" prints one.'


def create_join_token(
    owner: User,
    *,
    expires: datetime | None = None,
    max_uses: int = DEFAULT_USES,
    note: str = "",
    for_portals_own: bool = False,
) -> tuple[JoinToken, str]:
    """The token's record and its secret, which cannot be shown again."""
    require_open(owner)
    expires = expires or timezone.now() + timedelta(days=DEFAULT_DAYS)
    if expires <= timezone.now():
        raise Refusal("The token's expiry is in the past. Choose a later time.", code="invalid")
    if not 1 <= max_uses <= MAX_USES:
        raise Refusal(f"A join token has from 1 to {MAX_USES:,} uses.", code="invalid")
    secret = new_secret("join")
    with write():
        if for_portals_own:
            JoinToken.objects.filter(for_portals_own=True).delete()
        token = JoinToken.objects.create(
            digest=digest(secret),
            owner=owner,
            note=note,
            expires=expires,
            max_uses=max_uses,
            for_portals_own=for_portals_own,
        )
    return token, secret


def revoke_join_token(token: JoinToken) -> None:
    """Machines that have used it stay."""
    token.revoked = True
    with write():
        token.save(update_fields=["revoked"])


def enrol(token: str, name: str, credential: str) -> Machine:
    """Safe to repeat: a known credential gets its machine back, and uses nothing up."""
    try:
        with write():
            return _enrol(token, name, credential)
    except IntegrityError:  # on PostgreSQL, another enrolment took the name or credential first
        with write():
            return _enrol(token, name, credential)


def _enrol(secret: str, name: str, credential: str) -> Machine:
    # Locked first, so that a repeat which races the original sees its machine.
    token = JoinToken.objects.select_for_update().filter(digest=digest(secret.strip())).first()
    if known := Machine.objects.filter(credential_digest=digest(credential)).first():
        if known.standing == Standing.REVOKED:
            raise Refusal(
                f'The machine "{known}" was revoked. To join again, empty the agent\'s state '
                "folder and start it with a join token.",
                code="revoked",
                status=403,
            )
        return known
    token = _usable(token)
    if token.for_portals_own:  # its agent has lost its state folder
        for earlier in enrolled().filter(is_portals_own=True):
            revoke(earlier)
    _require_free(name)
    JoinToken.objects.filter(pk=token.pk).update(uses=F("uses") + 1)
    machine = Machine.objects.create(
        name=name,
        owner_id=token.owner_id,
        group=token.machine_group,
        credential_digest=digest(credential),
        is_portals_own=token.for_portals_own,
    )
    notify.machine_changed(machine.pk)
    return machine


def _usable(token: JoinToken | None) -> JoinToken:
    if token is None:
        fault, code = "is not one of this portal's", "unknown_token"
    elif token.revoked or not token.owner.is_active:
        fault, code = "was revoked", "revoked_token"
    elif token.expires <= timezone.now():
        fault, code = f"expired on {token.expires:%Y-%m-%d at %H:%M} UTC", "expired_token"
    elif token.uses >= token.max_uses:
        fault, code = f"is used up (its limit was {token.max_uses})", "used_token"
    else:
        return token
    raise Refusal(f"The join token {fault}. {_ASK_AGAIN}", code=code, status=403)


def _require_free(name: str) -> None:
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
        raise Refusal(
            f"{name[:MAX_NAME_LENGTH]!r} cannot be a machine's name. Give --name 1 to "
            f"{MAX_NAME_LENGTH} printable characters, with no space at either end.",
            code="bad_name",
        )
    # SQLite folds the case of ASCII letters only.
    rivals = enrolled().filter(name__iexact=name) if name.isascii() else enrolled()
    for rival in rivals.values_list("name", flat=True):
        if rival.casefold() == name.casefold():
            raise Refusal(
                f'The name "{rival}" is taken by another machine. Choose another with --name, '
                "or have an admin revoke the old machine.",
                code="name_taken",
                status=409,
            )


def enrolled() -> QuerySet[Machine]:
    return Machine.objects.exclude(standing=Standing.REVOKED)


def machine_for_credential(credential: str) -> Machine | None:
    """None if it is unknown or revoked."""
    return enrolled().filter(credential_digest=digest(credential)).first()


def revoke(machine: Machine) -> None:
    """Refuses its credential from now on, and frees its name. Its jobs run elsewhere."""
    machine.standing = Standing.REVOKED
    with write():
        machine.save(update_fields=["standing"])
        notify.machine_changed(machine.pk)

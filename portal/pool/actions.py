"""Join tokens, and how machines come and go: enrolment, approval, revocation and lending."""

from datetime import datetime, timedelta
from typing import Any

from django.db import IntegrityError
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from portal.accounts.actions import require_open
from portal.accounts.models import User
from portal.accounts.secrets import digest, new_token
from portal.db import write
from portal.jobs import notify
from portal.pool import names
from portal.pool.models import JoinRequest, JoinToken, Machine, Standing
from portal.refusals import Refusal
from roost import protocol

DEFAULT_DAYS = 7
DEFAULT_USES = 100
MAX_USES = 1_000_000
MAX_NAME_LENGTH = 100
ARRIVAL = timedelta(minutes=2)  # from enrolment to the first connection
RETURN_WITHIN = timedelta(days=30)
_START_AFRESH = "To join again, empty the agent's state folder and start it with a join token."
_ASK_AGAIN = 'Ask an admin for a new one; "roost manage join_token" prints one.'


def create_join_token(
    owner: User,
    *,
    expires: datetime | None = None,
    max_uses: int = DEFAULT_USES,
    note: str = "",
    machine_group: str = "",
    for_portals_own: bool = False,
    needs_approval: bool = False,
) -> tuple[JoinToken, str]:
    """The token's record and its secret, which cannot be shown again."""
    require_open(owner)
    expires = expires or timezone.now() + timedelta(days=DEFAULT_DAYS)
    if expires <= timezone.now():
        raise Refusal("The token's expiry is in the past. Choose a later time.", code="invalid")
    if not 1 <= max_uses <= MAX_USES:
        raise Refusal(f"A join token has from 1 to {MAX_USES:,} uses.", code="invalid")
    secret = new_token("join")
    with write():
        if for_portals_own:
            JoinToken.objects.filter(for_portals_own=True).delete()
        token = JoinToken.objects.create(
            digest=digest(secret),
            owner=owner,
            note=note,
            machine_group=machine_group and names.machine_group(machine_group),
            expires=expires,
            max_uses=max_uses,
            for_portals_own=for_portals_own,
            needs_approval=needs_approval,
        )
    return token, secret


def revoke_join_token(token: JoinToken) -> None:
    """Machines that have used it stay. Those that wait for approval are turned away."""
    token.revoked = True
    with write():
        token.save(update_fields=["revoked"])
        token.requests.all().delete()
        notify.publish("machine")


def enrol(
    token: str, name: str, credential: str, *, address: str = "", lent: bool = False
) -> Machine:
    """Safe to repeat: a known credential gets its machine back, and uses nothing up."""
    if request := JoinRequest.objects.filter(credential_digest=digest(credential)).first():
        raise _undecided(request)  # asked every few seconds, so it takes no write lock
    try:
        with write():
            found = _enrol(token, name, credential, address, lent)
    except IntegrityError:  # on PostgreSQL, another enrolment took the name or credential first
        with write():
            found = _enrol(token, name, credential, address, lent)
    if isinstance(found, JoinRequest):
        raise _undecided(found)
    return found


def check(token: str, name: str, credential: str, *, lent: bool = False) -> protocol.Checked:
    """What `enrol` would do, with nothing changed."""
    known = _known(credential)
    if isinstance(known, JoinRequest):
        raise _undecided(known)
    if known:
        return protocol.Checked(state="departed" if known.departed else "enrolled", name=known.name)
    usable = _usable(JoinToken.objects.filter(digest=digest(token.strip())).first())
    _name_holder(name, lent)
    state: Any = "needs_approval" if usable.needs_approval else "admissible"
    return protocol.Checked(state=state, name=name)


def _enrol(
    secret: str, name: str, credential: str, address: str, lent: bool
) -> Machine | JoinRequest:
    # Locked first, so that a repeat which races the original sees its machine.
    token = JoinToken.objects.select_for_update().filter(digest=digest(secret.strip())).first()
    if known := _known(credential):
        return known
    token = _usable(token)
    if token.for_portals_own:  # its agent has lost its state folder
        for earlier in enrolled().filter(is_portals_own=True):
            revoke(earlier)
    JoinToken.objects.filter(pk=token.pk).update(uses=F("uses") + 1)
    request = JoinRequest(
        token=token, name=name, credential_digest=digest(credential), address=address, lent=lent
    )
    if not token.needs_approval:
        return _admit(request)
    _name_holder(name, lent)
    request.save()
    notify.publish("machine")
    return request


def _known(credential: str) -> Machine | JoinRequest | None:
    machine = Machine.objects.filter(credential_digest=digest(credential)).first()
    if machine is None:
        return JoinRequest.objects.filter(credential_digest=digest(credential)).first()
    if machine.standing != Standing.REVOKED:
        return machine
    if _returnable().filter(pk=machine.pk).exists():
        _name_holder(machine.name, lent=True)
        return machine
    raise Refusal(f'The machine "{machine}" was revoked. {_START_AFRESH}', "revoked", 403)


def _admit(request: JoinRequest) -> Machine:
    if earlier := _name_holder(request.name, request.lent):
        depart(earlier)
    group = request.token.machine_group
    machine = Machine.objects.create(
        name=request.name,
        owner_id=request.token.owner_id,
        group=group and names.machine_group(group),
        credential_digest=request.credential_digest,
        is_portals_own=request.token.for_portals_own,
        join_token=request.token,
        lent=request.lent,
    )
    notify.machine_changed(machine.pk)
    return machine


def _undecided(request: JoinRequest) -> Refusal:
    if request.denied:
        return Refusal(f'An admin denied the machine "{request}". {_START_AFRESH}', "denied", 403)
    return Refusal(
        f'The machine "{request}" waits for an admin\'s approval, with the code {request.code}. '
        f'An admin gives it on the Machines page, or with "roost manage approve_machine '
        f'{request.code}".',
        code=protocol.AWAITING_APPROVAL,
        status=403,
    )


def waiting() -> QuerySet[JoinRequest]:
    return JoinRequest.objects.filter(denied=False).select_related("token__owner")


def approve(request_id: int) -> Machine:
    """Its token may have expired since: the admin's word is the later one."""
    with write():
        request = _take_waiting(request_id)
        machine = _admit(request)
        request.delete()
    return machine


def deny(request_id: int) -> JoinRequest:
    with write():
        request = _take_waiting(request_id)
        request.denied = True
        request.save(update_fields=["denied"])
        notify.publish("machine")
    return request


def _take_waiting(request_id: int) -> JoinRequest:
    if request := waiting().select_for_update(of=["self"]).filter(pk=request_id).first():
        return request
    raise Refusal("That machine no longer waits for approval.", code="not_found", status=404)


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


def _name_holder(name: str, lent: bool) -> Machine | None:
    """Refuses a name that cannot be had. A lent machine takes it over from an offline one."""
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
        raise Refusal(
            f"{name[:MAX_NAME_LENGTH]!r} cannot be a machine's name. Give --name 1 to "
            f"{MAX_NAME_LENGTH} printable characters, with no space at either end.",
            code="bad_name",
        )
    # SQLite folds the case of ASCII letters only.
    rivals = enrolled().filter(name__iexact=name) if name.isascii() else enrolled()
    for rival in rivals.defer("advert"):
        if rival.name.casefold() != name.casefold():
            continue
        arriving = not rival.last_seen and rival.enrolled > timezone.now() - ARRIVAL
        if lent and rival.lent and not (rival.connected or arriving):
            return rival
        raise Refusal(
            f'The name "{rival}" is taken by another machine. Choose another with --name, '
            "or have an admin revoke the old machine.",
            code="name_taken",
            status=409,
        )
    return None


def enrolled() -> QuerySet[Machine]:
    return Machine.objects.exclude(standing=Standing.REVOKED)


def machine_for_credential(credential: str) -> Machine | None:
    """None if it is unknown or revoked."""
    return enrolled().filter(credential_digest=digest(credential)).first()


def note(machine_id: int, **facts: object) -> None:
    """Writes only on a change, since a whole pool reconnects at once after a restart."""
    stale = Machine.objects.filter(pk=machine_id).exclude(**facts)
    if stale.exists():
        with write():
            stale.update(**facts)


def revoke(machine: Machine) -> None:
    """Refuses its credential from now on, and frees its name. Its jobs run elsewhere."""
    machine.standing = Standing.REVOKED
    with write():
        machine.save(update_fields=["standing"])
        notify.machine_changed(machine.pk)


def depart(machine: Machine) -> None:
    """Like `revoke`, for a lent machine. It may come back, unless an admin had taken it out."""
    with write():
        row = enrolled().filter(pk=machine.pk)
        row.filter(standing=Standing.ACTIVE).update(departed=timezone.now())
        row.update(standing=Standing.REVOKED)
        notify.machine_changed(machine.pk)


def depart_silent(seconds: float) -> None:
    """Lent machines are often ended from outside, with no time to leave."""
    since = timezone.now() - timedelta(seconds=seconds)
    silent = Q(last_seen__lt=since) | Q(last_seen=None, enrolled__lt=since - ARRIVAL)
    for machine in enrolled().filter(silent, lent=True, connected=False).only("pk"):
        depart(machine)


def _returnable() -> QuerySet[Machine]:
    """Admins do not see a departed machine, so they shut it out by revoking its token."""
    return Machine.objects.filter(
        standing=Standing.REVOKED,
        departed__gt=timezone.now() - RETURN_WITHIN,
        join_token__revoked=False,
        owner__is_active=True,
    )


def departed_for_credential(credential: str) -> Machine | None:
    return _returnable().filter(credential_digest=digest(credential)).first()


def come_back(machine: Machine) -> None:
    """Raises Refusal if another machine has taken its name meanwhile."""
    with write():
        if earlier := _name_holder(machine.name, lent=True):
            depart(earlier)
        back = {"standing": Standing.ACTIVE, "departed": None, "last_seen": timezone.now()}
        _returnable().filter(pk=machine.pk).update(**back)
        notify.machine_changed(machine.pk)

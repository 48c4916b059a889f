"""Logs each save and deletion of the models that say who may do what, whoever makes it.

Only the fields named here are read, so a new field's value stays out until it is listed.
"""

from collections.abc import Callable, Collection
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from django.contrib.auth.signals import user_logged_in, user_logged_out
from django.db.models import Model, signals

from portal.accounts.models import ApiToken, User
from portal.audit import trail
from portal.installers.models import UpgradeOrder
from portal.notices.models import Webhook, WebhookHost
from portal.pool import layer_lines
from portal.pool.models import (
    ConfigLayer,
    JoinRequest,
    JoinToken,
    Limit,
    Machine,
    UserGroup,
    UserShare,
)
from portal.refusals import Refusal
from roost.submit.findings import DescriptionError, Mistake


class Watch(NamedTuple):
    kind: str
    fields: str = ""  # whose values are logged
    name: Callable[[Any], object] = str
    made: str = "created"  # empty: the row only stands in for the defaults
    gone: str = "deleted"  # empty: not worth an entry
    hidden: dict[str, Callable[[Any, Any], str]] = {}  # a field -> words for its old and new value
    verbs: dict[tuple[str, object], str] = {}  # a field and its new value -> the verb for that


def _settings_changed(old: str, new: str) -> str:
    """Names alone: a value may be a licence key or a password."""
    try:
        before, after = layer_lines.values(old), layer_lines.values(new)
    except (Refusal, Mistake, DescriptionError):
        return "text edited"
    names = sorted(name for name in before | after if before.get(name) != after.get(name))
    return f"settings: {', '.join(names)}" if names else "text edited"


def _webhook_name(hook: Webhook) -> str:
    """Its path is often the secret that lets anyone post."""
    return f"{urlsplit(hook.url).hostname} of {hook.owner}"


def _password_changed(old: str, new: str) -> str:
    return "" if new.startswith("!") or not new else "password set"


WATCHED: dict[type[Model], Watch] = {
    User: Watch(
        "user",
        "email is_admin is_active from_directory",
        hidden={"password": _password_changed},
        verbs={("is_active", False): "closed", ("is_active", True): "reopened"},
    ),
    ApiToken: Watch(
        "token", "expires scopes", lambda row: f"{row.name} of {row.user}", gone="revoked"
    ),
    UserGroup: Watch("group", "weight max_cores"),
    UserShare: Watch("share", "weight max_cores may_run_local_jobs", lambda row: row.user, made=""),
    Limit: Watch("limit", "max_running max_starts_per_second"),
    JoinToken: Watch(
        "join_token",
        "owner note machine_group expires max_uses needs_approval revoked",
        verbs={("revoked", True): "revoked"},
    ),
    JoinRequest: Watch(
        "machine", "token denied", made="asked", gone="", verbs={("denied", True): "denied"}
    ),
    Machine: Watch(
        "machine",
        "owner group standing runs_local_jobs join_token lent",
        made="enrolled",
        verbs={("standing", "revoked"): "revoked"},
    ),
    ConfigLayer: Watch("configuration", made="", hidden={"text": _settings_changed}),
    UpgradeOrder: Watch(
        "upgrade",
        name=lambda row: row.machine,
        made="ordered",
        gone="called_off",
        hidden={"text": lambda old, new: "ordered again" if old else ""},
    ),
    WebhookHost: Watch("webhook_host", made="allowed", gone="disallowed"),
    Webhook: Watch("webhook", name=_webhook_name),
}


def connect() -> None:
    for model in WATCHED:
        signals.pre_save.connect(_remember, model)
        signals.post_save.connect(_saved, model)
        signals.pre_delete.connect(_deleted, model)
    signals.m2m_changed.connect(_members_changed, UserGroup.members.through)
    user_logged_in.connect(_signed_in)
    user_logged_out.connect(_signed_out)


def _remember(
    sender: type[Model], instance: Any, update_fields: Collection[str] | None, **_: Any
) -> None:
    watch = WATCHED[sender]
    names = [*watch.fields.split(), *watch.hidden]
    names = [name for name in names if update_fields is None or name in update_fields]
    stored = None
    if names and instance.pk is not None:
        stored = sender._default_manager.only(*names).filter(pk=instance.pk).first()
    before = stored or sender()
    instance._audited = [
        (name, getattr(before, name, None), getattr(instance, name))
        for name in names
        if before.serializable_value(name) != instance.serializable_value(name)
    ]


def _saved(sender: type[Model], instance: Any, created: bool, **_: Any) -> None:
    watch, changes = WATCHED[sender], instance.__dict__.pop("_audited")
    is_new = created and bool(watch.made)
    verb, phrases = watch.made if is_new else "changed", []
    for name, old, new in changes:
        if name in watch.hidden:
            phrases.append(watch.hidden[name](old, new))
        elif not is_new and (name, new) in watch.verbs:
            verb = watch.verbs[name, new]
        else:
            phrases.append(f"{name}: {'' if is_new else f'{_shown(old)} → '}{_shown(new)}")
    if any(phrases) or verb != "changed":
        trail.record(f"{watch.kind}.{verb}", watch.name(instance), "; ".join(filter(None, phrases)))


def _shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, datetime):
        return value.isoformat(" ", "minutes")
    if isinstance(value, list):
        return ", ".join(value)
    if isinstance(value, float):
        return f"{value:.10g}"
    return "none" if value in (None, "") else str(value)


def _deleted(sender: type[Model], instance: Model, **_: Any) -> None:
    watch = WATCHED[sender]
    if watch.gone:
        trail.record(f"{watch.kind}.{watch.gone}", watch.name(instance))


def _members_changed(instance: User | UserGroup, action: str, pk_set: Any, **_: Any) -> None:
    if action not in ("post_add", "pre_remove", "pre_clear"):
        return
    verb = "member_added" if action == "post_add" else "member_removed"
    chosen = {} if pk_set is None else {"pk__in": pk_set}
    if isinstance(instance, User):
        pairs = [(group, instance) for group in instance.user_groups.filter(**chosen)]
    else:
        pairs = [(instance, user) for user in instance.members.filter(**chosen)]
    for group, user in pairs:
        trail.record(f"group.{verb}", group, user.username)


def _signed_in(user: User, request: Any, **_: Any) -> None:
    trail.record("sign_in.passed", user, getattr(request, "way_in", ""), actor=user.username)


def _signed_out(user: User | None, **_: Any) -> None:
    if user:
        trail.record("sign_in.ended", user)

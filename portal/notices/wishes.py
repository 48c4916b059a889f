"""What a description asks to be mailed, and to whom."""

from collections.abc import Iterator

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from portal.accounts.models import User
from roost.classad import parse
from roost.submit.findings import Finding, shown
from roost.submit.step import Step

MAX_ADDRESSES = 10
MAX_ADDRESS_LENGTH = 254  # of SMTP, and so of the column; Django's check allows 320


def read(step: Step) -> tuple[str, str]:
    """The value of `notification`, empty for never; and the addresses that can be used."""
    when = _text(step, "notification").lower()
    usable = [address for address in _listed(step) if not fault_of(address)]
    return "" if when == "never" else when[:10], " ".join(usable[:MAX_ADDRESSES])


def check(owner: User, step: Step) -> Iterator[Finding]:
    """Only warnings: a batch is worth running even if no mail can tell of it."""
    when, addresses = read(step) if step.count else ("", "")
    if not when:
        return

    def warning(command: str, message: str) -> Finding:
        file, line = step.line_of(command)
        return Finding("warning", "no_mail", line, message, file)

    if not settings.ROOST_SENDS_MAIL:
        message = "This portal has no mail server, so the notice will be only on its Notices page."
        yield warning("notification", message)
        return
    listed = _listed(step)
    for address in listed[:MAX_ADDRESSES]:
        if fault := fault_of(address):
            yield warning("notify_user", f"{shown(address)} {fault}, and gets no mail.")
    if len(listed) > MAX_ADDRESSES:
        yield warning("notify_user", f"Only the first {MAX_ADDRESSES} addresses get the mail.")
    if not addresses and not owner.email:
        message = "Your account has no mail address. Set one on the Notices page, or notify_user."
        yield warning("notification", message)


def _text(step: Step, attribute: str) -> str:
    value = parse(step.attribute(1, step.first, attribute) or '""').evaluate()
    return value if isinstance(value, str) else ""


def _listed(step: Step) -> list[str]:
    return _text(step, "notifyuser").replace(",", " ").replace(";", " ").split()


def fault_of(address: str) -> str:
    if len(address) > MAX_ADDRESS_LENGTH:
        return f"is longer than a mail address can be ({MAX_ADDRESS_LENGTH} characters)"
    try:
        validate_email(address)
    except ValidationError:
        return "is not a mail address"
    domains = settings.ROOST_EMAIL_DOMAINS
    if domains and address.rpartition("@")[2].lower() not in domains:
        return f"is outside the domains that this portal mails ({', '.join(domains)})"
    return ""

"""What the commands print."""

from django.core.management import CommandError
from django.template.defaultfilters import filesizeformat, pluralize

from portal.backups.taking import Copied

_LISTED = 20


def amount(copied: Copied) -> str:
    size = filesizeformat(copied.bytes).replace("\N{NO-BREAK SPACE}", " ")
    return f"{copied.files:,} large file{pluralize(copied.files)} ({size})"


def fail_on(faults: list[str], heading: str, advice: str) -> None:
    """Exits 1, as opposed to a refusal's 2: the work was done, as far as it could be."""
    if faults:
        more = [f"and {len(faults) - _LISTED:,} more"] if len(faults) > _LISTED else []
        listed = (f"  {each}" for each in faults[:_LISTED] + more)
        raise CommandError("\n".join([heading, *listed, advice]))

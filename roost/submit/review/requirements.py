"""Weighs where a step's jobs can run against where their requirements want them."""

from . import platforms
from .clashes import Objection
from .needs import Reach
from .platforms import ON_WINDOWS, Platforms
from .remarks import Level, Remarks


def platform_clause(executable: str, reach: Reach, wishes: set[Platforms], remarks: Remarks) -> str:
    """Where the two contradict each other, the user is warned and the requirements prevail."""
    if not reach.support:
        if not remarks.errors:
            message = "No kind of machine has all the files that these jobs need. Add the variants."
            remarks.add("error", "wrong-os", "executable", executable, message)
        return ""
    for wish in sorted(wishes, key=sorted):
        # A variant that is missing has been reported as such.
        if wish.isdisjoint(reach.support) and (reach.what or not remarks.errors):
            message = _wrong_os(executable, reach, wish)
            remarks.add("warning", "wrong-os", "requirements", executable, message)
    permitted: Platforms = frozenset().union(*wishes)
    usable = permitted.intersection(reach.support) or permitted
    for objection in reach.objections:
        _report(objection, usable, remarks)
    if reach.objections:
        usable = usable - ON_WINDOWS or usable
    return platforms.clause({at: reach.support.get(at, "") for at in usable}, permitted)


def _wrong_os(executable: str, reach: Reach, wish: Platforms) -> str:
    what = f"is {reach.what} and " if reach.what else ""
    return (
        f'The requirements ask for {platforms.describe(wish)}, but "{executable}" {what}runs only '
        f"on {platforms.describe(reach.support)}. Change the requirements, or the executable."
    )


def _report(objection: Objection, usable: Platforms, remarks: Remarks) -> None:
    level: Level = "warning"
    if usable.isdisjoint(ON_WINDOWS):
        result = "These jobs run only on Linux, where it works. Rename it before you use Windows."
    elif not usable <= ON_WINDOWS:
        result = "So these jobs are kept off Windows machines. Rename it to use those too."
    elif objection.certain:
        level, result = "error", "These jobs can run only on Windows, so rename it."
    else:
        result = "Shorten it if the program cannot open it."
    message = f"{objection.reason}. {result}"
    remarks.add(level, objection.code, objection.command, objection.subject, message)

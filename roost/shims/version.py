"""condor_version."""

from roost.condor_version import VERSION as CONDOR_VERSION

from .console import say
from .flags import Arguments, Command, Misuse


def _platform() -> tuple[str, str]:
    from roost.submit.source import Answers
    from roost.submit.submitter import Submitter

    macro = Submitter(Answers(), local=True).macro
    major = macro("opsysmajorver")
    return macro("arch"), f"{macro('opsysandver').removesuffix(major)}_{major}"


def show() -> None:
    say(CONDOR_VERSION)
    say(f"$CondorPlatform: {'-'.join(_platform())} $")


def _run(arguments: Arguments) -> None:
    if arguments.words:
        raise Misuse(f"Error: unrecognized argument {arguments.words[0]}")
    if not arguments.flags:
        show()
    for flag in arguments.flags:
        say(_platform()[flag.name == "opsys"])


VERSION = Command(
    _run, "[options]", {"arch": "Only this machine's architecture.", "opsys": "Only its system."}
)

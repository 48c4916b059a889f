"""Command lines. Windows hands a program one string, and each kind of program splits it its way."""

import ntpath
import re
from subprocess import list2cmdline
from typing import NamedTuple

from agent.platforms.windows import paths

MAX_LINE = 32766
MAX_BATCH_LINE = 8191
# cmd.exe expands variables in one pass, so a % within this one's value stays as it is.
LINE_VARIABLE = "ROOST_COMMAND_LINE"
POWERSHELL_OPTIONS = ["-NoLogo", "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass"]
PERCENT_REFUSED = (
    "is a batch file with a % in its path or an argument, which this machine's cmd.exe would take "
    "for a variable. Pass that text in the environment, or use a .py or .ps1 script."
)
_HARMLESS = re.compile(r"[A-Za-z0-9_.:/\\+#$@*?-]+")
_BACKSLASHES_BEFORE_QUOTE = re.compile(r'(\\+)(?="|\Z)')


class Refused(ValueError):
    """The reason, as the rest of a sentence about the program."""


class Command(NamedTuple):
    application: str
    line: str
    directory: str
    variables: dict[str, str]


def suffix(program: str) -> str:
    """Windows drops dots and spaces at the end, so "x.bat." is a batch file too."""
    return ntpath.splitext(program.rstrip(". "))[1].lower()


def is_batch(program: str) -> bool:
    return suffix(program) in (".bat", ".cmd")


def with_interpreter(
    program: str, arguments: list[str], python: str | None, powershell: str | None
) -> list[str]:
    program = ntpath.normpath(program)
    if python and suffix(program) == ".py":
        return [python, _reachable(program), *arguments]
    if powershell and suffix(program) == ".ps1":
        # After -File, arguments are text. After -Command they would be code.
        return [powershell, *POWERSHELL_OPTIONS, "-File", program, *arguments]
    return [program, *arguments]


def _reachable(path: str) -> str:
    return paths.extended(path) if len(path) > paths.MAX_PLAIN else path


def prepare(argv: list[str], directory: str, system_folder: str) -> Command:
    program, directory = ntpath.normpath(argv[0]), ntpath.normpath(directory)
    if any("\0" in word for word in argv):
        raise Refused("has an argument with a NUL character, which Windows cannot pass on.")
    if len(directory) > paths.MAX_DIRECTORY:
        raise Refused(
            f"would start in a folder whose path has {len(directory)} characters, and Windows "
            f"allows {paths.MAX_DIRECTORY}. Run it from a folder with a shorter path."
        )
    if is_batch(program):
        return _through_cmd(program, argv[1:], directory, system_folder)
    line = list2cmdline([program, *argv[1:]])
    _check_length(line, MAX_LINE, "Windows")
    return Command(_reachable(program), line, directory, {})


def _through_cmd(program: str, arguments: list[str], directory: str, system_folder: str) -> Command:
    if any("\n" in word or "\r" in word for word in arguments):
        raise Refused(
            "is a batch file, and cmd.exe cannot take an argument with a line break. "
            "Pass that text in a file, or use a .py or .ps1 script."
        )
    if '"' in program + directory:
        raise Refused("has a path with a quotation mark, which no Windows file has.")
    if len(program) > paths.MAX_PLAIN:
        raise Refused(
            f"is a batch file whose path has {len(program)} characters here, and cmd.exe takes "
            f"{paths.MAX_PLAIN}. Give it a shorter name."
        )
    line = " ".join([f'"{program}"', *map(batch_word, arguments)])
    if paths.is_unc(directory):
        # cmd.exe would quietly start in the Windows folder. pushd lends the share a drive letter.
        line, directory = f'pushd "{directory}" && {line} & popd & exit', system_folder
    shell = ntpath.join(system_folder, "cmd.exe")
    start = f'"{shell}" /d /e:on /v:off /s /c'
    _check_length(f'{start} "{line}"', MAX_BATCH_LINE, "cmd.exe")
    return Command(shell, f'{start} "%{LINE_VARIABLE}%"', directory, {LINE_VARIABLE: line})


def batch_word(argument: str) -> str:
    """Doubled quotes keep cmd.exe inside the quotation, and a C program reads them as one."""
    if _HARMLESS.fullmatch(argument):
        return argument
    return '"' + _BACKSLASHES_BEFORE_QUOTE.sub(r"\1\1", argument).replace('"', '""') + '"'


def _check_length(line: str, limit: int, whose: str) -> None:
    length = len(line.encode("utf-16-le", "surrogatepass")) // 2
    if length > limit:
        raise Refused(
            f"would have a command line of {length:,} characters, and {whose} takes {limit:,}. "
            "Pass long lists in a file."
        )

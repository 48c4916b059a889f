"""What only a real Windows can show, tried on this one for `roost-agent doctor`."""

import contextlib
import ctypes
import os
import sys
from collections.abc import Callable
from pathlib import Path

from agent.errors import AgentError
from agent.files import is_link, within
from agent.platforms.base import Diagnosis
from agent.platforms.windows import host, places, removal, service_control
from agent.platforms.windows.job_objects import BELOW_NORMAL_PRIORITY_CLASS, IDLE_PRIORITY_CLASS
from agent.platforms.windows.trials import Bench, Failed, python

assert sys.platform == "win32"

Verdict = tuple[bool | None, str]

NO_ACCOUNTS = "SWITCH_ACCOUNTS is false, so a job has all of the agent's rights."
AWKWARD = ["a b", "", 'say "x"', "a&b|c>d", "^(!)", "C:\\a b\\", "\u044f"]
WITH_PERCENT = ["%OS%", "100%", "%1"]
ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
WHO = """import ctypes, json
name, size = ctypes.create_unicode_buffer(257), ctypes.c_ulong(257)
ctypes.windll.advapi32.GetUserNameW(name, ctypes.byref(size))
print(json.dumps([name.value, bool(ctypes.windll.shell32.IsUserAnAdmin())]))"""
OPEN = """import json, sys
def opens(path, mode):
    try:
        return not open(path, mode).close()
    except OSError:
        return False
print(json.dumps([opens(each[1:], each[0]) for each in sys.argv[1:]]))"""
RAISE_PRIORITY = """import ctypes
own, kernel32 = ctypes.c_void_p(-1), ctypes.windll.kernel32
first = kernel32.GetPriorityClass(own)
kernel32.SetPriorityClass(own, 0x20)
print([first, kernel32.GetPriorityClass(own)])"""
WORK = "import time\nheld = b'x' * 2**25\nwhile time.process_time() < 0.2: pass"
AWAIT_BREAK = """import signal, sys, time
signal.signal(signal.SIGBREAK, lambda *_: sys.exit(7))
print("ready")
for _ in range(100): time.sleep(0.05)"""
POWERSHELL_ECHO = (
    "$codes = foreach ($a in $args) { '[' + ([int[]][char[]][string]$a -join ',') + ']' }\r\n"
    "[Console]::Out.Write('[' + ($codes -join ',') + ']')\r\n"
)


def _account(bench: Bench) -> Verdict:
    if not bench.platform.switches_accounts:
        return None, NO_ACCOUNTS
    with bench.trial() as trial:
        name, is_admin = trial.answer(python(WHO))
        expected = trial.job.logon.name.rpartition("\\")[2] if trial.job.logon else ""
    if is_admin:
        return False, f"A job ran as {name}, with an administrator's rights."
    return name.lower() == expected.lower(), f"A job ran as {name}."


def _folder_rights(bench: Bench) -> Verdict:
    if not bench.platform.switches_accounts:
        return None, NO_ACCOUNTS
    with bench.trial() as trial, bench.trial() as other:
        for folder in (trial.private, other.sandbox):
            (folder / "secret").write_text("x")
        note = bench.platform.scratch_folder / places.DESK.name / bench.folder.name
        tries = {
            "read the agent's private files": f"r{trial.private / 'secret'}",
            "read the agent's credential": f"r{places.STATE / 'identity.json'}",
            "read another job's files": f"r{other.sandbox / 'secret'}",
            "pause the machine": f"w{note}",
            "change the agent's programs": f"a{__file__}",
        }
        own, *others = trial.answer(python(OPEN, "wown", *tries.values()))
        note.unlink(missing_ok=True)
        shared = bool(trial.job.logon and not trial.job.logon.account)
    if not own:
        return False, "A job cannot write in its own folder."
    can = [what for what, opened in zip(tries, others, strict=True) if opened]
    if shared and can == ["read another job's files"]:
        return None, "Jobs share JOB_ACCOUNT, so they can read each other's files."
    return not can, f"A job can {' and '.join(can)}." if can else "A job stays in its own folder."


def _links(bench: Bench) -> Verdict:
    with bench.trial() as trial:
        secret, door = trial.private / "behind a junction", trial.sandbox / "door"
        secret.write_text("x")
        trial.run(
            [str(places.SYSTEM / "cmd.exe"), "/d", "/c", "mklink", "/j", "door", r"..\private"]
        )
        if not (door / secret.name).exists():
            return None, "Not tried: a job cannot make a junction here."
        os.link(secret, trial.sandbox / "twin")
        names = [f"door/{secret.name}", *(["twin"] if trial.job.logon else [])]
        for name in names:
            with contextlib.suppress(OSError), trial.job.open_own(within(str(trial.sandbox), name)):
                return False, "A link would bring back a file that the job could not read."
        if not is_link(str(door)):
            return False, "A junction is taken for a folder."
    removal.remove_tree(str(trial.sandbox))
    if not secret.exists():
        return False, "Removing a sandbox also removed what a junction led to."
    return True, "Nothing is read or removed through a job's links."


def _memory_limit(bench: Bench) -> Verdict:
    with bench.trial(memory_limit_mb=64) as trial:
        exit = trial.run(python("held = b'x' * 2**27"))
    if exit.out_of_memory:
        return True, "Windows refused a job the memory beyond its limit."
    if exit.code == 0:
        return None, "The system keeps no limit, so the agent checks twice a second."
    return False, "A job failed at its memory limit, and the agent was not told why."


def _accounting(bench: Bench) -> Verdict:
    with bench.trial() as trial:
        exit = trial.run(python(WORK))
    if exit.cpu_seconds >= 0.1 and exit.peak_memory_kb >= 2**15:
        return True, f"A job used {exit.cpu_seconds:.1f} s and {exit.peak_memory_kb // 1024} MB."
    return None, "The system keeps no accounts, so use is sampled and a short job shows none."


def _priority(bench: Bench) -> Verdict:
    with bench.trial() as trial:
        first, later = trial.answer(python(RAISE_PRIORITY))
    if first not in (IDLE_PRIORITY_CLASS, BELOW_NORMAL_PRIORITY_CLASS):
        return False, "A job does not start at a low priority."
    if later != first:
        return None, "A job starts at a low priority, and can raise it."
    return True, "A job starts at a low priority, and cannot raise it."


def _polite_stop(bench: Bench) -> Verdict:
    with bench.trial() as trial, trial.running(python(AWAIT_BREAK)) as ended:
        trial.wait_for_output()
        trial.job.interrupt("SIGTERM")
    if ended.result().code == 7:
        return True, "A job got Ctrl+Break, and left by itself."
    return None, "Ctrl+Break did not reach a job, so jobs are killed once their grace is over."


def _batch_files(bench: Bench) -> Verdict:
    with bench.trial() as trial:
        script = trial.sandbox / "echo.bat"
        script.write_text(f'@"%~1" -I -S -c "{ECHO}" %*\n')
        for sent in ([sys.executable, *AWKWARD], [sys.executable, *WITH_PERCENT]):
            try:
                got = trial.answer([str(script), *sent])
            except Failed:
                if "100%" not in sent:
                    raise
                return None, "This cmd.exe would expand a % in an argument, so those are refused."
            if got != sent:
                return False, f"A batch file was given {sent[1:]}, and passed on {got[1:]}."
    return True, "A batch file got exactly its arguments."


def _powershell(bench: Bench) -> Verdict:
    sent = [*AWKWARD, *WITH_PERCENT, "$env:OS", "$(1)", "a;b,c", "'x'"]
    with bench.trial() as trial:
        script = trial.sandbox / "echo.ps1"
        script.write_bytes(POWERSHELL_ECHO.encode())
        try:
            codes = trial.answer(bench.platform.command(str(script), sent, "", None))
        except Failed as failure:
            return None, f"No .ps1 job can run here. {failure}"
    got = ["".join(map(chr, each)) for each in codes]
    if got != sent:
        return False, f"A script was given {sent}, and got {got}."
    return True, "A script got exactly its arguments."


def _long_paths(bench: Bench) -> Verdict:
    with bench.trial() as trial:
        place = Path(within(str(trial.sandbox), "/".join(["folder" * 10] * 5)))
        place.mkdir(parents=True)
        (place / "result").write_text("x")
        trial.job.open_own(str(place / "result")).close()
    if not removal.remove_tree(str(trial.sandbox)):
        return False, "A folder with a long path could not be removed."
    if not host.allows_long_paths():
        return None, "The agent takes paths past 260 characters. Jobs need LongPathsEnabled."
    return True, "Paths past 260 characters work."


def _presence(bench: Bench) -> Verdict:
    if (idle := bench.platform.sense().keyboard_idle) is None:
        return None, "It is unknown whether someone is at this machine."
    return True, f"The last input was {idle:,.0f} s ago. Type, and ask again, to see it drop."


def _power(bench: Bench) -> Verdict:
    if not host.can_keep_awake():
        return None, "The agent cannot keep this machine awake while it works."
    source = "its battery, so it may sleep" if host.power()[0] else "mains power"
    return True, f"It runs on {source}."


def _drives(bench: Bench) -> Verdict:
    found = bench.platform.remarks()
    return None if found else True, " ".join(found)


def _restart(bench: Bench) -> Verdict:
    restarts = service_control.restarts_after_a_crash()
    if restarts is None:
        return None, "The service is not installed, so the agent ends with its window."
    return restarts, f"Windows {'restarts' if restarts else 'does not restart'} a crashed service."


CHECKS: dict[str, Callable[[Bench], Verdict]] = {
    "job account": _account,
    "folder rights": _folder_rights,
    "links": _links,
    "memory limit": _memory_limit,
    "accounting": _accounting,
    "priority": _priority,
    "polite stop": _polite_stop,
    "batch files": _batch_files,
    "PowerShell": _powershell,
    "long paths": _long_paths,
    "presence": _presence,
    "power": _power,
    "drive letters": _drives,
    "restart": _restart,
}


def run(bench: Bench) -> list[Diagnosis]:
    found = []
    if hasattr(ctypes.WinDLL("ntdll"), "wine_get_version"):
        found.append(Diagnosis("Windows", None, "This is Wine, which enforces no rights."))
    if obstacle := bench.platform.obstacle():
        return [*found, Diagnosis("job account", False, obstacle)]
    for name, check in CHECKS.items():
        try:
            found.append(Diagnosis(name, *check(bench)))
        except (Failed, OSError, AgentError) as error:
            found.append(Diagnosis(name, False, str(error)))
    return found

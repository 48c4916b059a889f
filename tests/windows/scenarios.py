"""Runs under Wine: `python -m tests.windows.scenarios NAME...`.

Where Wine has only a stub, such as for logons and sessions, a stand-in takes that one call's place.
So these show that the agent's side holds together, and not that Windows enforces anything.
"""

import asyncio
import contextlib
import ctypes
import json
import os
import stat
import sys
import time
import traceback
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from agent import files
from agent.platforms.base import Allowance, Isolation
from agent.platforms.windows import (
    accounts,
    api,
    checks,
    helper,
    host,
    presence,
    removal,
    security,
    service,
    structures,
    trials,
)
from agent.platforms.windows.system import Windows

TOKEN_ALL_ACCESS = 0xF01FF
AGENT_ID = "abcdef123456"


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def own_token():
    return security._own_token(TOKEN_ALL_ACCESS)


@contextlib.contextmanager
def bench(switch=False, managed=""):
    platform = Windows(AGENT_ID, Isolation(switch, range(0), False, job_account=managed))
    with contextlib.closing(platform), contextlib.closing(trials.Bench(platform)) as made:
        yield made


@contextlib.contextmanager
def logons():
    seen, sids = [], {}

    def log_on(*details):
        seen.append(details)
        return own_token()

    def sid_of(name):
        return sids.setdefault(name, f"S-1-5-21-1-2-3-{2000 + len(sids)}")

    with patch.object(accounts, "_log_on", log_on), patch.object(accounts, "_sid_of", sid_of):
        yield seen


def account_exists(name):
    found = ctypes.c_void_p()
    return not ctypes.WinDLL("netapi32").NetUserGetInfo(None, name, 0, ctypes.byref(found))


def see_an_account_serves_one_job_at_a_time_and_one_owner():
    with logons() as seen, bench(switch=True) as made:
        platform = made.platform
        first, second = (platform.container_for("alice", "", None) for _ in range(2))
        names = [first.logon.name, second.logon.name]
        assert names[0] != names[1]
        assert all(map(account_exists, names))
        assert len({password for _, _, password, _ in seen}) == 2
        assert seen[0][2] not in repr(first.logon)
        first.close()
        again = platform.container_for("alice", "", None)
        assert again.logon.name == names[0]
        again.close()
        other = platform.container_for("bob", "", None)
        names.append(other.logon.name)
        assert len(set(names)) == 3
        other.close()
        second.close()
        platform.rest()
        assert not any(map(account_exists, names))


def see_a_job_starts_with_its_accounts_token_in_a_folder_of_its_own():
    with logons(), bench(switch=True) as made:
        assert made.platform.obstacle() is None
        starts = patch.object(api, "CreateProcessAsUserW", wraps=api.CreateProcessAsUserW)
        sets = patch.object(security, "set_access", wraps=security.set_access)  # Wine forgets them
        with starts as started, sets as grants, made.trial() as trial, made.trial() as other:
            name = trial.answer(
                trials.python("import os; print('\"%s\"' % os.environ['USERNAME'])")
            )
            assert name == trial.job.logon.name
            assert started.call_args.args[0] is trial.job.token
            granted = {call.args[0]: call.args[1] for call in grants.call_args_list}
            assert trial.job.logon.sid in granted[str(trial.sandbox)]
            assert trial.job.logon.sid not in granted[str(other.sandbox)]
        # Wine enforces nothing, and doctor must say so.
        assert checks.CHECKS["job account"](made)[0] is False
        ok, detail = checks.CHECKS["folder rights"](made)
        assert (ok, "another job's files" in detail) == (False, True)


def see_a_managed_account_needs_no_password():
    with logons() as seen, bench(switch=True, managed="LAB\\roost$") as made:
        assert made.platform.obstacle() is None
        password, kind = accounts.SERVICE_ACCOUNT_PASSWORD, accounts.LOGON32_LOGON_SERVICE
        assert seen == [("roost$", "LAB", password, kind)]
        assert asyncio.run(made.platform.can_read(sys.executable))
        assert not asyncio.run(made.platform.can_read(r"C:\absent"))


def see_a_managed_account_needs_its_domain():
    with logons() as seen, bench(switch=True, managed="roost$") as made:
        assert "must name its domain" in made.platform.obstacle()
        assert seen == []


def see_a_switch_that_works_again_lifts_the_obstacle():
    with bench(switch=True) as made:
        assert "SWITCH_ACCOUNTS = false" in made.platform.obstacle()
        with logons():
            assert made.platform.obstacle()
            with patch("agent.platforms.windows.system.RETRY_SWITCH_SECONDS", -1):
                assert made.platform.obstacle() is None


def see_input_on_a_desktop_reaches_the_service():
    with bench() as made:
        ticks, stand_in = made.folder / "ticks", made.folder / "helper.py"
        ticks.write_text("x")
        source = Path(helper.__file__).read_text("utf-8").replace("SECONDS = 1.0", "SECONDS = 0.02")
        fake = f"import os\nlast_input = lambda: os.path.getsize({str(ticks)!r})\nif __name__"
        stand_in.write_text(source.replace("if __name__", fake))
        desktops, sessions = presence.Desktops(), {1}
        assert desktops.idle() == (None, None)  # Wine lists no session

        def token(session, into):
            api.OpenProcessToken(api.GetCurrentProcess(), TOKEN_ALL_ACCESS, into)

        with (
            patch.object(helper, "__file__", str(stand_in)),
            patch.object(presence, "active_sessions", lambda: sessions),
            patch.object(api, "WTSQueryUserToken", token),
            patch.object(api, "WTSGetActiveConsoleSessionId", lambda: 1),
        ):
            assert desktops.idle() == (0, 0)
            assert api.wait(desktops._lookouts[1]._event, 60)
            until(lambda: desktops.idle()[0] > 0.2)
            ticks.write_text("xx")
            until(lambda: desktops.idle() == (0, 0))
            desktops._lookouts[1]._event.close()  # as when the service is killed
            assert api.wait(desktops._lookouts[1]._process, 60)
            assert desktops.idle() == (None, None)
            sessions.clear()
            assert desktops.idle()[0] >= 0


def see_the_machine_stays_awake_only_while_it_works_on_mains():
    def is_kept_awake():
        state = api.SetThreadExecutionState(host.ES_CONTINUOUS)
        api.SetThreadExecutionState(state)
        return bool(state & host.ES_SYSTEM_REQUIRED)

    with bench() as made:
        for working, on_battery in [(True, False), (True, True), (True, False), (False, False)]:
            with patch.object(host, "power", return_value=(on_battery, 50)):
                made.platform.stay_awake(working)
            assert is_kept_awake() == (working and not on_battery)


def see_jobs_get_a_low_priority_and_only_their_cores():
    source = """import ctypes
own, kernel32, mask = ctypes.c_void_p(-1), ctypes.windll.kernel32, ctypes.c_size_t()
kernel32.GetProcessAffinityMask(own, ctypes.byref(mask), ctypes.byref(ctypes.c_size_t()))
print([kernel32.GetPriorityClass(own), mask.value.bit_count()])"""
    with bench() as made, made.trial() as trial:
        made.platform.restrain(Allowance(cores=1, low_priority=True))
        assert trial.answer(trials.python(source)) == [0x40, 1]


def see_a_junction_counts_as_a_link():
    class Junction(tuple):
        st_reparse_tag = stat.IO_REPARSE_TAG_MOUNT_POINT

    with patch("os.lstat", return_value=Junction(os.lstat("C:\\"))):
        assert files.is_link(r"C:\door")
    assert not files.is_link("C:\\")


def see_nothing_outside_a_sandbox_is_read_or_removed():
    with bench() as made, made.trial() as trial:
        secret = trial.private / "secret"
        secret.write_text("x")
        with contextlib.suppress(OSError), trial.job.open_own(str(secret)):
            raise AssertionError("It was opened.")
        with contextlib.suppress(OSError):
            removal._delete(str(secret), str(trial.sandbox))
        assert secret.exists()


def see_the_log_keeps_one_older_file():
    with bench() as made, patch.object(service, "MAX_LOG_BYTES", 10):
        log = service.LogFile(made.folder / "agent.log")
        for line in ("the first line", "the second line", "я"):
            log.write(line)
        found = {each.name: each.read_text("utf-8") for each in made.folder.glob("*.log")}
        assert found == {"agent.old.log": "the second line", "agent.log": "я"}


def see_a_mapped_drive_brings_a_remark():
    import winreg

    key = r"Network\Y"
    with winreg.CreateKey(winreg.HKEY_CURRENT_USER, key) as made:
        winreg.SetValueEx(made, "RemotePath", 0, winreg.REG_SZ, r"\\nas\lab")
    try:
        (remark,) = Windows.remarks(SimpleNamespace(switches_accounts=True))
        assert remark.startswith("Y: is a mapped drive letter")
        assert r"\\nas\lab" in remark
    finally:
        winreg.DeleteKey(winreg.HKEY_CURRENT_USER, key)


def see_structures_have_the_sizes_of_the_sdks():
    sizes = {
        "STARTUPINFOEXW": 112,
        "JOBOBJECT_EXTENDED_LIMIT_INFORMATION": 144,
        "JOBOBJECT_BASIC_ACCOUNTING_INFORMATION": 48,
        "USER_INFO_1": 56,
        "LSA_OBJECT_ATTRIBUTES": 48,
        "WTS_SESSION_INFOW": 24,
        "WTS_PROCESS_INFOW": 24,
        "SERVICE_FAILURE_ACTIONSW": 40,
        "TOKEN_PRIVILEGES": 16,
    }
    assert {name: ctypes.sizeof(getattr(structures, name)) for name in sizes} == sizes


def fault_of(name):
    try:
        globals()[name]()
    except Exception:
        return traceback.format_exc()
    return None


if __name__ == "__main__":
    print(json.dumps({name: fault_of(name) for name in sys.argv[1:]}))

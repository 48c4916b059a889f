"""One file, so that its tests share one Wine prefix, one portal and one Windows agent."""

import json
import re
import shutil
import signal
import subprocess
import uuid
from pathlib import Path

import pytest

import roost
from agent import invitation
from tests.e2e.processes import DEADLINE_SECONDS
from tests.windows.machine import PYTHON, Machine, arguments, executable

ECHO = "import json, sys; print(json.dumps(sys.argv[1:]))"
AWKWARD = [
    "a b",
    "",
    'say "x"',
    "it's",
    "a&echo x",
    '"&echo x',
    "a|b>c",
    "^(!OS!)",
    "C:\\a b\\",
    "я",
]
WITH_PERCENT = [*AWKWARD, "%OS%", "100%"]
# Wine has no PowerShell. This answers the agent's probe, and prints what follows the script's name.
POWERSHELL = """import json, sys
if sys.argv[-1] == "exit 7":
    sys.exit(7)
script, *rest = sys.argv[sys.argv.index("-File") + 1 :]
assert open(script).read() == "$args"
print(json.dumps(rest))
"""
SLEEP = "import time; time.sleep(600)"
DETACH = f"""import subprocess, sys, time
flags = subprocess.DETACHED_PROCESS | subprocess.CREATE_NEW_PROCESS_GROUP
start = "import subprocess, sys; subprocess.Popen(sys.argv[1:], creationflags=%d)" % flags
grandchild = [sys.executable, "-c", {SLEEP!r}, sys.argv[1]]
subprocess.run([sys.executable, "-c", start, *grandchild], check=True)
print("ready", flush=True)
time.sleep(int(sys.argv[2]))
"""
SCENARIOS = re.findall(r"def (see_\w+)", Path(__file__).with_name("scenarios.py").read_text())


@pytest.fixture(scope="module")
def machine(shared_pool, wine):
    stand_in = wine.drive_c / "windows" / "pwsh.exe"
    stand_in.write_bytes(executable(POWERSHELL))
    shared_pool.add_agent("linux", "NUM_CPUS = 1")
    yield Machine(shared_pool, wine, "windows")
    stand_in.unlink()


class User:
    def __init__(self, pool, client):
        self.pool, self.client = pool, client

    def submit(self, lines, files, on="windows", count=1):
        self.folder = self.pool.folder(files)
        where = f'requirements = Machine == "{on}"' if on else ""
        text = f"{where}\noutput = out.$(Process)\nerror = err.$(Process)\n{lines}\nqueue {count}"
        self.batch = self.client.submit(text=text, directory=self.folder).batch
        return f"{self.batch}.0"

    def run(self, *description, **options):
        job = self.submit(*description, **options)
        self.client.wait(self.batch, timeout=DEADLINE_SECONDS)
        self.client.fetch(self.batch, self.folder)
        return self.client.job(job)

    def start(self, *description, **options):
        """Returns once the job has printed something."""
        job = self.submit(*description, **options)
        self.pool.wait_until(lambda: self.printed(job), "the job's first line")
        return job

    def printed(self, job):
        return b"".join(self.client.tail(job)).decode()


@pytest.fixture
def user(shared_pool, machine, monkeypatch, tmp_path):
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    with roost.Client(shared_pool.url, shared_pool.token) as client:
        yield User(shared_pool, client)


@pytest.fixture
def share(wine):
    """The folder that Windows programs know as \\\\nas\\lab."""
    server = wine.prefix / "dosdevices" / "unc" / "nas"
    (server / "lab").mkdir(parents=True)
    yield server / "lab"
    shutil.rmtree(server)


def roost_on_windows(user, wine, folder, *words, **options):
    start = "import os, sys; os.chdir(sys.argv.pop(1)); from roost.cli import main; main()"
    variables = {"ROOST_URL": user.pool.url, "ROOST_TOKEN": user.pool.token}
    done = wine.python("-c", start, folder, *words, "--json", env=variables, **options)
    return json.loads(done.stdout)


def test_it_advertises_windows_and_what_it_could_prove(user):
    (row,) = user.client.machines('OpSys == "WINDOWS" && Machine == "windows"')
    assert (row.ad["Arch"], row.ad["JobContainment"]) == ("X86_64", "job object")
    assert (row.ad["HasPython"], row.ad["HasPowerShell"]) == (True, True)
    assert [row.ad[f"SelfTest{each}"] for each in ("Start", "Suspend", "Kill")] == ["passed"] * 3
    assert row.ad["SelfTestIdleSensing"] == "unavailable"


@pytest.mark.parametrize(
    ("name", "content", "sent"),
    [
        ("a & я.exe", executable(ECHO), WITH_PERCENT),
        ("a & я.py", ECHO, WITH_PERCENT),
        ("a & я.ps1", "$args", WITH_PERCENT),
        ("a & я.bat", f'\ufeff@{PYTHON} -c "{ECHO}" %*\r\n', AWKWARD),
        ("a & я.CMD", f'@{PYTHON} -c "{ECHO}" %*\n', AWKWARD),
    ],
    ids=["exe", "py", "ps1", "bat", "cmd"],
)
def test_each_kind_of_program_gets_exactly_its_arguments(user, name, content, sent):
    job = user.run(f"executable = {name}\n{arguments(sent)}", {name: content})
    assert job.state == "completed", job.reason
    assert json.loads((user.folder / "out.0").read_text()) == sent


def test_a_percent_that_this_cmd_would_expand_is_refused_with_the_reason(user):
    job = user.run(f"executable = x.bat\n{arguments(['%OS%'])}", {"x.bat": "@echo %1"})
    assert job.state == "held"
    assert "would take for a variable" in job.reason


def test_a_program_on_a_drive_that_jobs_lack_names_the_cure(user):
    job = user.run("executable = Q:\\sim.exe\ntransfer_executable = false", {})
    assert job.state == "held"
    assert "no drive Q:" in job.reason


def test_a_batch_file_gets_its_input_and_environment_and_its_exit_code_counts(user):
    script = "@echo off\r\nset /p LINE=\r\necho %LINE% %MINE% %OS%.%ROOST_JOIN_TOKEN%\r\n"
    script += 'type "%_CONDOR_JOB_AD%" > "%TEMP%\\ad.txt"\r\nexit /b 3\r\n'
    lines = "executable = x.bat\ninput = in.txt\nenvironment = MINE=own"
    job = user.run(lines, {"x.bat": script, "in.txt": "hello\r\n"})
    assert (job.state, job.exit_code) == ("failed", 3)
    assert (user.folder / "out.0").read_text() == "hello own Windows_NT.\n"
    assert "ProcId = 0" in (user.folder / "ad.txt").read_text()


def test_a_crash_is_put_into_words(user):
    crash = "import ctypes; ctypes.windll.kernel32.ExitProcess(ctypes.c_uint(0xC0000135))"
    job = user.run("executable = x.py", {"x.py": crash})
    assert (job.state, job.exit_code) == ("failed", -1073741515)
    assert "DLL that it needs is missing" in job.tries[0].message


def test_one_batch_runs_its_own_program_on_each_system(user):
    box = user.pool.mailbox()
    meet = f"open(r'Z:{box}/windows', 'w').close(); print('windows')"
    wait = f"#!/bin/sh\nuntil [ -e {box}/windows ]; do sleep 0.05; done; echo linux"
    files = {"sim.WINDOWS": executable(meet), "sim.LINUX": wait}
    user.run('executable = sim.$$(OpSys)\nrank = OpSys == "LINUX"', files, on="", count=2)
    jobs = list(user.client.jobs(user.batch))
    assert {job.machine for job in jobs} == {"linux", "windows"}
    for job in jobs:
        assert (user.folder / f"out.{job.proc}").read_text() == f"{job.machine}\n"


def test_awkward_and_long_names_come_back_and_unchanged_inputs_do_not(user, machine):
    deep = "/".join(["папка & folder" * 4] * 5)
    script = f"""import os, shutil, helper
os.makedirs("made/{deep}")
shutil.copy("data/{deep}/in put.txt", "made/{deep}/it's я.txt")
open("результат & 100%.txt", "w").write(helper.WORD)
os.chmod("результат & 100%.txt", 0o444)
"""
    files = {"x.py": script, "helper.py": "WORD = 'я'", f"data/{deep}/in put.txt": "deep"}
    lines = "executable = x.py\ntransfer_input_files = data, helper.py\ntransfer_new_folders = true"
    lines += '\nenvironment = PYTHONDONTWRITEBYTECODE=1\nrequirements = OpSys == "WINDOWS"'
    job = user.run(lines, files, on="")
    assert job.state == "completed", job.reason
    came_back = {each.path for each in user.client.results(user.batch) if each.kind == "file"}
    assert came_back == {f"made/{deep}/it's я.txt", "результат & 100%.txt"}
    assert (user.folder / "made" / deep / "it's я.txt").read_text() == "deep"
    user.pool.wait_until(lambda: not machine.sandboxes(), "the sandbox's removal")


@pytest.mark.parametrize("names", [["a:b"], ["con.txt"], ["A.txt", "a.txt"]])
def test_a_name_that_windows_cannot_hold_keeps_the_job_on_linux(user, names):
    lines = f"executable = x.py\ntransfer_input_files = {','.join(names)}\n"
    files = {"x.py": "", **{name: name for name in names}}
    job = user.run(f'{lines}rank = OpSys == "WINDOWS"', files, on="")
    assert (job.state, job.machine) == ("completed", "linux")


def test_large_files_go_both_ways(user):
    data = bytes(range(256)) * 2**16
    script = "import shutil; shutil.copy('in.bin', 'out.bin')"
    lines = "executable = x.py\ntransfer_input_files = in.bin\n"
    lines += "transfer_output_files = out.bin"
    job = user.run(lines, {"x.py": script, "in.bin": data})
    assert job.state == "completed", job.reason
    assert (user.folder / "out.bin").read_bytes() == data


def test_use_is_measured_and_a_job_over_its_memory_is_stopped(user):
    script = "import time\nwhile time.process_time() < 1: pass\nheld = b'x' * 200 * 2**20\n" + SLEEP
    script = f"open('big', 'wb').write(bytes(2**21))\n{script}"
    job = user.run("executable = x.py\nrequest_memory = 100MB", {"x.py": script})
    assert job.state == "held"
    assert "request_memory" in job.reason
    used = job.tries[0]
    assert used.peak_memory_kb > 100 * 1024
    assert used.cpu_seconds > 0.5
    assert used.used_disk_kb >= 2048


def test_a_job_ends_with_its_first_process_and_leaves_no_survivor(user, machine):
    mark = uuid.uuid4().hex
    job = user.run(f"executable = x.py\narguments = {mark} 0", {"x.py": DETACH})
    assert (job.state, user.printed(job.job)) == ("completed", "ready\r\n")
    user.pool.wait_until(lambda: not machine.processes(mark), "the grandchild's end")


def test_a_removed_job_is_killed_with_its_detached_grandchild(user, machine):
    mark = uuid.uuid4().hex
    lines = f"executable = x.py\narguments = {mark} 600\njob_max_vacate_time = 1"
    job = user.start(lines, {"x.py": DETACH})
    assert len(machine.processes(mark)) == 2
    user.client.remove(job)
    user.pool.wait_until(lambda: not machine.processes(mark), "the job's end")


def test_a_job_is_asked_to_leave_before_it_is_killed(user):
    script = """import signal, sys, time
signal.signal(signal.SIGINT, lambda *_: sys.exit(print("saved")))
print("ready", flush=True)
while True: time.sleep(0.05)"""
    lines = "executable = x.py\nkill_sig = SIGINT\njob_max_vacate_time = 300"
    job = user.start(lines, {"x.py": script})
    user.client.hold(job)
    user.pool.wait_until(lambda: "saved" in user.printed(job), "the job's last words")


def test_the_owners_pause_suspends_a_job_which_can_still_be_evicted(user, machine, wine):
    def pause(*words):
        wine.python("-m", "agent", *words, env=machine.variables)

    def state():
        return user.client.job(job).tries[-1].state

    lines = "executable = x.py\nkill_sig = SIGINT"
    job = user.start(lines, {"x.py": f"print(1, flush=True)\n{SLEEP}"})
    pause("pause")
    try:
        user.pool.wait_until(lambda: state() == "suspended", "the suspension")
        user.client.hold(job)
        user.pool.wait_until(lambda: not machine.sandboxes(), "the eviction")
    finally:
        pause("resume")
    user.client.release(job)
    user.pool.wait_until(lambda: len(user.client.job(job).tries) == 2, "the next attempt")
    user.client.remove(job)
    user.pool.wait_until(lambda: not machine.sandboxes(), "the job's end")


def test_a_locked_scratch_file_is_removed_later_and_hinders_no_job(user, machine, wine):
    script = "import os, time\nopen('scratch', 'w').write('x')\nprint(os.getcwd(), flush=True)\n"
    script += "while not os.path.exists('go'): time.sleep(0.02)"
    job = user.start("executable = x.py", {"x.py": script})
    hold = "import os, sys; os.chdir(sys.argv[1]); held = open('scratch'); os.chdir('/')\n"
    hold += "open(sys.argv[1] + '/go', 'w').close(); sys.stdin.read()"
    command = ["wine", wine.python_exe, "-c", hold, user.printed(job).strip()]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=wine.environment, **pipes):
        assert user.client.wait(user.batch, timeout=DEADLINE_SECONDS).completed == 1
        (locked,) = machine.sandboxes()
        assert [each.name for each in locked.iterdir()] == ["scratch"]
        look = "import os; assert not os.path.exists('scratch')"
        assert user.run("executable = x.py", {"x.py": look}).state == "completed"
    user.pool.wait_until(lambda: not machine.sandboxes(), "the later removal")


def test_the_client_submits_and_fetches_on_windows(user, wine):
    deep = "/".join(["d" * 60] * 5)
    script = f"""import os, sys
os.makedirs("{deep}")
for name in ("a:b", "con", "A.txt", "a.txt", "я.txt", "{deep}/far"):
    open(name, "w").write(name + open("in я.txt").read() + sys.argv[1])
"""
    description = "executable = x.py\r\ntransfer_input_files = data\\in я.txt\r\n"
    description += "transfer_new_folders = true\r\narguments = $(word)\r\nqueue\r\n"
    folder = user.pool.folder({"x.py": script, "data/in я.txt": "+", "job.sub": description})
    there = wine.path(folder)
    batch = roost_on_windows(user, wine, there, "submit", "job.sub", "word=$$(OpSys)%OS%")["batch"]
    user.client.wait(batch, timeout=DEADLINE_SECONDS)
    job = user.client.job(f"{batch}.0")
    assert (job.state, job.machine) == ("completed", "linux"), job.reason
    roost_on_windows(user, wine, there, "fetch", batch)
    found = {each.read_text() for each in folder.rglob("*") if each.is_file()}
    for name in ("a:b", "con", "A.txt", "a.txt", "я.txt", f"{deep}/far"):
        assert f"{name}+LINUX%OS%" in found


def test_a_job_runs_in_place_on_a_share(user, wine, share):
    (share / "a b").mkdir()
    (share / "a b" / "run.bat").write_text("@echo made> made.txt\r\n@echo said %1\r\n@exit /b 4")
    description = "executable = run.bat\narguments = hi\noutput = out.txt\n"
    (share / "a b" / "job.sub").write_text(f"{description}should_transfer_files = NO\nqueue")
    batch = roost_on_windows(user, wine, r"\\nas\lab\a b", "submit", "job.sub")["batch"]
    user.client.wait(batch, timeout=DEADLINE_SECONDS)
    job = user.client.job(f"{batch}.0")
    assert job.exit_code == 4, job.reason
    assert (share / "a b" / "made.txt").read_text() == "made\n"
    assert (share / "a b" / "out.txt").read_text() == "said hi\n"


def test_jobs_die_with_a_killed_agent_and_are_evicted_by_a_stopped_one(user, wine):
    other, mark = Machine(user.pool, wine, "mortal"), uuid.uuid4().hex
    lines = f"executable = x.py\narguments = {mark} 600\njob_max_vacate_time = 1"
    job = user.start(lines, {"x.py": DETACH}, on="mortal")
    assert len(other.processes(mark)) == 2
    other.process.kill()
    user.pool.wait_until(lambda: not other.processes(mark), "the job's end")
    other.process.start()
    user.pool.wait_until(lambda: len(other.processes(mark)) >= 2, "the next attempt")
    assert other.process.stop(signal.SIGINT) == 0
    assert user.client.job(job).tries[-1].outcome == "evicted"
    assert other.sandboxes() == []
    user.client.remove(job)


@pytest.fixture
def service(user, wine):
    home = wine.drive_c / "ProgramData" / "Roost"
    (home / "state").mkdir(parents=True)
    welcome = invitation.Invitation(user.pool.url, user.pool.join_token, "service")
    invitation.save(home / "state", welcome)
    program = f"{PYTHON} -I -m agent.platforms.windows.service"
    wine.run("sc", "create", "RoostAgent", "binpath=", program)
    yield home
    print((home / "agent.log").read_text())
    wine.run("sc", "stop", "RoostAgent", status=None)
    wine.run("sc", "delete", "RoostAgent")
    shutil.rmtree(home)


def test_a_service_that_cannot_switch_accounts_takes_no_jobs_and_says_why(user, wine, service):
    def row():
        return next(iter(user.client.machines('Machine == "service"')), None)

    wine.run("sc", "start", "RoostAgent")
    user.pool.wait_until(lambda: row() and row().note, "the service's reason")
    assert row().state == "paused"
    assert row().note.count("cannot run a job under a low-rights account") == 1
    job = user.submit("executable = x.bat", {"x.bat": ""}, on="service")
    found = json.loads(wine.python("-m", "agent", "doctor", "--json", status=1).stdout)
    assert "job account" in [each["check"] for each in found if each["ok"] is False]
    assert (service / "diagnosis.json").exists()
    assert user.client.job(job).attempts == 0
    wine.run("sc", "stop", "RoostAgent")
    user.pool.wait_until(lambda: "service" not in user.pool.connected(), "the service's end")
    assert "low-rights account" in (service / "agent.log").read_text()


def test_doctor_tells_what_wine_does_not_enforce(machine, wine):
    home = f"C:\\{machine.home.name}"
    words = ["doctor", "--json", "--state", rf"{home}\state", "--config", rf"{home}\agent.conf"]
    done = wine.python("-m", "agent", *words)
    found = {each["check"]: each["ok"] for each in json.loads(done.stdout)}
    unproven = ("Windows", "job account", "memory limit", "accounting", "presence", "batch files")
    assert [found[name] for name in unproven] == [None] * len(unproven)
    assert found["power"] is True


@pytest.fixture(scope="module")
def faults(wine):
    """From one run, since each start under Wine takes a second."""
    return json.loads(wine.python("-m", "tests.windows.scenarios", *SCENARIOS).stdout)


@pytest.mark.parametrize("name", SCENARIOS)
def test_inside_windows(faults, name):
    assert faults[name] is None, faults[name]

import json
import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from roost.protocol import InPlace, InputFile, InputUrl, Outcome, Progress
from tests.agent.rig import until

TRUE = Path(shutil.which("true")).read_bytes()


def test_a_job_returns_its_exit_code_and_both_streams(machine):
    ended = machine.run("echo out; echo err >/dev/stderr; exit 3")
    assert (ended.outcome, ended.exit_code, ended.signal) == (Outcome.EXITED, 3, None)
    assert (ended.stdout.data, ended.stderr.data) == (b"out\n", b"err\n")


def test_a_job_that_a_signal_ends_has_no_exit_code(machine):
    ended = machine.run("kill -PIPE $$; sleep 60")
    assert (ended.outcome, ended.exit_code, ended.signal) == (Outcome.EXITED, None, 13)


def test_arguments_and_names_arrive_exactly(machine):
    arguments = ["a b", "", "'q\"", "&;$HOME", "привет", "*", "back\\slash", "two\nlines"]
    name = "моя программа & co.py"
    source = "import json, sys; print(json.dumps(sys.argv[1:])); open('итог &.txt', 'w')"
    ended = machine.run(files={name: source}, executable=name, arguments=arguments)
    assert json.loads(machine.stdout(ended)) == arguments
    assert list(machine.outputs(ended)) == ["итог &.txt"]


def test_the_environment_is_htcondors_and_inherits_nothing(machine):
    own = {"OMP_NUM_THREADS": "7", "odd.name": "a=b", "_CONDOR_SLOT": "stale"}
    ended = machine.run(executable="env", executable_transferred=False, cpus=2, environment=own)
    found = dict(line.split("=", 1) for line in machine.stdout(ended).splitlines())
    scratch = found["_CONDOR_SCRATCH_DIR"]
    assert Path(scratch).is_relative_to(machine.execute)
    assert found["HOME"] == found["TMPDIR"] == found["_CONDOR_JOB_IWD"] == scratch
    assert (found["OMP_NUM_THREADS"], found["MKL_NUM_THREADS"]) == ("7", "2")
    assert (found["odd.name"], found["_CONDOR_SLOT"]) == ("a=b", "slot1_1")
    assert found["PATH"] == "/usr/local/bin:/usr/bin:/bin"
    assert (found["BATCH_SYSTEM"], found["CUDA_VISIBLE_DEVICES"]) == ("HTCondor", "10000")
    assert not {"no_proxy", "USER", "LANG", "LC_CTYPE"} & found.keys()


def test_a_job_inherits_no_file_and_no_blocked_or_ignored_signal(machine):
    script = "ls /proc/$$/fd; true"
    ended = machine.run(executable="sh", executable_transferred=False, arguments=["-c", script])
    assert machine.stdout(ended).split() == ["0", "1", "2"]
    arguments = ["-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    ended = machine.run(executable="grep", executable_transferred=False, arguments=arguments)
    masks = [int(line.split()[1], 16) for line in machine.stdout(ended).splitlines()]
    assert [mask & (2**31 - 1) for mask in masks] == [0, 0]  # the higher ones are libc's own


def test_both_ads_are_in_the_sandbox(machine):
    ended = machine.run('cat "$_CONDOR_JOB_AD" .machine.ad', job_ad={"Tag": '"é"'}, cpus=3)
    lines = set(machine.stdout(ended).splitlines())
    assert {'Tag = "é"', "Cpus = 3", 'Name = "slot1_1@m"', 'OpSys = "LINUX"'} <= lines
    assert ended.outputs == []


def test_stdin_is_the_named_file_or_else_empty(machine):
    assert machine.stdout(machine.run("cat", {"in": "text"}, stdin="in")) == "text"
    assert machine.run("cat").stdout is None


def test_merged_streams_keep_their_order(machine):
    ended = machine.run("echo 1; echo 2 >&2; echo 3", merge_stderr=True)
    assert (machine.stdout(ended), ended.stderr) == ("1\n2\n3\n", None)


def test_windows_scripts_are_mended_and_data_keeps_its_bytes(machine):
    files = {
        "job": b"\xef\xbb\xbf#!/bin/sh\r\n./lib/second.sh\r\ncat data.txt\r\n",
        "lib/second.sh": "#!/bin/sh\r\necho second\r\n",
        "data.txt": "a\r\nb\r\n",
    }
    ended = machine.run(files=files)
    assert machine.stdout(ended) == "second\na\r\nb\r\n"
    [notice] = ended.notices
    assert "job, lib/second.sh" in notice
    assert ended.outputs == []


def test_programs_get_their_exec_bit_and_data_does_not(machine):
    ended = machine.run("./tool && test ! -x data", {"tool": TRUE, "data": "1"})
    assert ended.exit_code == 0


@pytest.mark.parametrize("first", ["", "#!/usr/bin/env python\r\n", "#!/no/such/python\n"])
def test_a_python_file_runs_with_the_advertised_python(machine, first):
    source = first + "import platform; print(platform.python_version())"
    ended = machine.run(files={"a.py": source}, executable="a.py")
    assert f'"{machine.stdout(ended).strip()}"' == machine.advert.ad["PythonVersion"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"files": {"job": "#!/no/such/shell\n"}}, "interpreter /no/such/shell"),
        ({"files": {"job": "echo hello\n"}}, "has no #! line"),
        ({"files": {"job": b"MZ" + bytes(200)}}, "Windows program"),
        ({"files": {"job": TRUE[:18] + b"\x02\x00" + TRUE[20:]}}, "processor type"),
        ({"executable": "/no/such/tool", "executable_transferred": False}, "does not exist"),
        ({"script": "true", "stdin": "/no/such/input"}, 'its input "/no/such/input"'),
        ({"script": "true", "arguments": ["x" * 200_000]}, "Pass long lists in a file"),
        ({"script": "true", "arguments": ["a\0b"]}, "cannot pass on"),
        ({"script": "true", "in_place": InPlace(directory="/no/such")}, 'folder "/no/such"'),
    ],
)
def test_a_job_that_cannot_start_says_why(machine, fields, words):
    ended = machine.run(**fields)
    assert ended.outcome is Outcome.START_FAILED
    assert words in ended.message


def test_an_input_that_the_portal_lacks_fails_the_attempt(machine):
    ended = machine.run(inputs=[InputFile("job", "0" * 64, 5)])
    assert (ended.outcome, "No such content" in ended.message) == (Outcome.INPUT_FAILED, True)


def test_an_input_cannot_be_placed_outside_the_sandbox(machine):
    ended = machine.run("true", {"../escaped": "x"})
    assert ended.outcome is Outcome.INPUT_FAILED
    assert not list(machine.execute.rglob("escaped"))


def test_a_job_in_place_runs_and_logs_in_its_folder(machine):
    folder = machine.mailbox()
    (folder / "err").write_text("from an earlier run")
    (folder / "err").chmod(0o666)
    place = InPlace(directory=str(folder), stdout=f"{folder}/logs/out", stderr=f"{folder}/err")
    ended = machine.run("pwd; echo e >&2; touch made $TMPDIR/scratch", in_place=place)
    assert (folder / "logs/out").read_text() == f"{folder}\n"
    assert (folder / "err").read_text() == "e\n"
    assert (folder / "made").exists()
    assert (ended.exit_code, ended.outputs) == (0, [])


def test_a_running_job_is_reported_and_its_log_arrives_as_it_is_written(machine):
    go = machine.mailbox() / "go"
    claim = machine.begin(f"echo one; {until(go)}; echo two >&2; echo three; {until(f'{go}.2')}")
    assert Progress(attempt=claim.attempt, state="running") in machine.portal.reports
    go.touch()
    machine.wait(lambda: machine.live_log(claim) == b"one\nthree\n")
    machine.wait(lambda: machine.live_log(claim, "stderr") == b"two\n")
    go.with_suffix(".2").touch()
    assert machine.stdout(machine.end_of(claim)) == "one\nthree\n"


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        status, headers = {
            "/data": (200, {"Content-Length": "5"}),
            "/short": (200, {"Content-Length": "50"}),
            "/moved": (302, {"Location": "/data"}),
        }.get(self.path, (404, {}))
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"bytes")

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site():
    with ThreadingHTTPServer(("127.0.0.1", 0), Site) as server:
        Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_url_is_fetched_as_the_job_and_counts_as_an_input(machine, site):
    urls = [InputUrl(path="d/in", url=f"{site}/moved"), InputUrl(path="top", url=f"{site}/data")]
    ended = machine.run("test -O d/in && cat d/in top", urls=urls)
    assert (machine.stdout(ended), ended.outputs, ended.notices) == ("bytesbytes", [], [])


@pytest.mark.parametrize(("path", "words"), [("absent?key=secret", "404"), ("short", "broke off")])
def test_a_failed_url_is_named_without_its_query(machine, site, path, words):
    ended = machine.run("true", urls=[InputUrl(path="in", url=f"{site}/{path}")])
    assert ended.outcome is Outcome.INPUT_FAILED
    assert words in ended.message
    assert "secret" not in ended.message


def test_a_jobs_variables_do_not_reach_the_downloader(machine, site):
    urls = [InputUrl(path="in", url=f"{site}/absent")]
    ended = machine.run("true", urls=urls, environment={"LD_PRELOAD": "/no/such.so"})
    assert ended.message.endswith(f"staged. Cannot fetch {site}/absent: HTTP Error 404: Not Found")


def test_a_url_cannot_name_a_file(machine):
    file = machine.mailbox() / "readable"
    file.write_text("text")
    ended = machine.run("true", urls=[InputUrl(path="in", url=file.as_uri())])
    assert (ended.outcome, "unknown url type" in ended.message) == (Outcome.INPUT_FAILED, True)


def test_urls_are_not_fetched_unless_the_configuration_allows_it(rig, site):
    rig.start()
    ended = rig.run("true", urls=[InputUrl(path="in", url=f"{site}/data")])
    assert rig.advert.ad["HasUrlTransfer"] == "false"
    assert (ended.outcome, "ALLOW_URL_INPUTS" in ended.message) == (Outcome.INPUT_FAILED, True)

"""What Roost does with files where HTCondor fails, loses something, or has no answer."""

import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.e2e.htcondor.record import changes, snapshot
from tests.e2e.settling import settled_jobs

pytestmark = pytest.mark.stack

SH = "#!/bin/sh\n"
# It is a Linux machine, but matching and staging cannot tell.
POSES_AS_WINDOWS = 'OpSys = "WINDOWS"\nSTARTD_ATTRS = OpSys\nFILESYSTEM_DOMAIN = office'


class Run(NamedTuple):
    batch: int
    jobs: list
    new: dict  # the files that fetch added or changed, with their text
    said: str  # by submit and fetch


@pytest.fixture(scope="module")
def pool(shared_pool):
    scratch = shared_pool.root / "рабочая папка & 'co'"
    shared_pool.add_agent("linux", f"NUM_CPUS = 8\nALLOW_URL_INPUTS = true\nEXECUTE = {scratch}")
    shared_pool.add_agent("windows", f"NUM_CPUS = 8\n{POSES_AS_WINDOWS}")
    return shared_pool


@pytest.fixture
def run(pool):
    def run(description, files):
        folder = pool.folder({"job.sub": description, **files})
        before = snapshot(folder)
        submitted = pool.roost("submit", "job.sub", "--json", cwd=folder)
        batch = json.loads(submitted.stdout)["batch"]
        jobs = settled_jobs(pool, batch)
        fetched = pool.roost("fetch", batch, cwd=folder)
        new = changes(before, snapshot(folder))
        return Run(
            batch,
            jobs,
            {path: text for path, text in new.items() if text is not None},
            submitted.stderr + fetched.stdout + fetched.stderr,
        )

    return run


def notices(pool, done):
    return " ".join(pool.get(f"jobs/{done.batch}.0/")["tries"][-1]["notices"] or ())


def test_scripts_saved_on_windows_run_and_data_keeps_its_bytes(pool, run):
    done = run(
        "\ufeffexecutable = run.sh\r\ntransfer_input_files = lib, t.csv\r\noutput = out\r\nqueue",
        {
            "run.sh": "#!/bin/sh\r\nlib/second\r\ncat t.csv\r\n",
            "lib/second": "\ufeff#!/bin/sh\r\necho second\r\n",
            "t.csv": "a,b\r\n",
        },
    )
    assert done.new == {"out": "second\na,b\r\n"}
    assert "CRLF" in done.said
    assert "lib/second" in notices(pool, done)


def test_programs_that_lost_their_exec_bit_run_and_data_does_not_gain_one(pool):
    files = {
        "job.sub": "executable = run.sh\ntransfer_input_files = bin, data\nqueue",
        "run.sh": SH + "bin/script; bin/echo binary; test -x data || echo plain",
        "bin/script": SH + "echo script",
        "bin/echo": Path("/bin/echo").read_bytes(),
        "data": "1",
    }
    folder = pool.folder(files)
    for name in files:
        (folder / name).chmod(0o644)
    batch = pool.json("submit", "job.sub", cwd=folder)["batch"]
    pool.roost("wait", batch, "--timeout", 120)
    assert pool.roost("tail", f"{batch}.0").stdout == "script\nbinary\nplain\n"


def test_the_job_gets_exactly_the_previewed_arguments(pool, run):
    description = """
        executable = моя программа.py
        arguments = "'a b' ""q"" 'it''s' '' a&b;c $(DOLLAR)HOME *.txt C:\\dir\\ 'вход 1'"
        requirements = Machine == "linux"
        output = argv.json
        queue
    """
    files = {"моя программа.py": "import json, sys; print(json.dumps(sys.argv[1:]))"}
    folder = pool.folder({"job.sub": description, **files})
    (previewed,) = pool.json("submit", "job.sub", "--dry-run", cwd=folder)["jobs"]
    expected = ["a b", '"q"', "it's", "", "a&b;c", "$HOME", "*.txt", "C:\\dir\\", "вход 1"]
    assert (
        json.loads(run(description, files).new["argv.json"]) == previewed["arguments"] == expected
    )


def test_a_hundred_jobs_that_write_one_name_are_all_kept(run):
    done = run(
        "executable = run.sh\narguments = $(Process)\noutput = log\nqueue 100",
        {"run.sh": SH + "echo $1 > out.txt; echo said $1"},
    )
    assert done.new == {
        f"{done.batch}.{proc}/{name}": f"{start}{proc}\n"
        for proc in range(100)
        for name, start in (("out.txt", ""), ("log", "said "))
    }
    assert 'Several jobs write "log"' in done.said


def test_two_results_of_one_job_with_one_name_are_both_kept(run):
    done = run(
        "executable = run.sh\ntransfer_output_files = a/w.h5, b/w.h5\nqueue",
        {"run.sh": SH + "mkdir a b; echo a > a/w.h5; echo b > b/w.h5"},
    )
    assert done.new == {"a/w.h5": "a\n", "b/w.h5": "b\n"}


def test_a_crash_is_reported_before_the_output_that_it_left_missing(run):
    done = run(
        "executable = run.sh\ntransfer_output_files = part, final\nqueue",
        {"run.sh": SH + "echo half > part; echo out of range >&2; exit 7"},
    )
    (job,) = done.jobs
    assert (job["state"], job["exit_code"]) == ("failed", 7)
    assert job["reason"].index("7") < job["reason"].index("final")
    assert "out of range" in job["reason"]
    assert done.new["part"] == "half\n"


def test_a_new_subfolder_is_named_as_left_behind_or_comes_back_on_request(pool, run):
    files = {"run.sh": SH + "mkdir -p plots/png; echo p > plots/png/p; echo printed"}
    description = "executable = run.sh\noutput = no/such/out\n{}\nqueue"
    done = run(description.format(""), files)
    assert done.new == {"no/such/out": "printed\n"}
    assert "plots" in notices(pool, done)
    assert run(description.format("transfer_new_folders = true"), files).new["plots/png/p"] == "p\n"


def test_names_that_windows_cannot_hold_keep_jobs_off_it_and_come_back_intact(run):
    names = ["d/12:30.log", "d/CON", "d/A.txt", "d/a.txt", "d/" + "long-name/" * 30 + "end"]
    done = run(
        """
        executable = copy.py
        transfer_input_files = d
        transfer_output_files = copy
        rank = OpSys == "WINDOWS"
        queue
        """,
        {"copy.py": "import shutil; shutil.copytree('d', 'copy')"} | {name: name for name in names},
    )
    assert [job["machine"] for job in done.jobs] == ["linux"]
    assert "kept off Windows" in done.said
    assert done.new == {f"copy{name[1:]}": name for name in names}


def test_one_batch_gives_each_system_its_own_program(run):
    done = run(
        """
        executable = sim.$$(OpSys)
        transfer_input_files = lib/$$(OpSys)/
        requirements = Machine == "$(machine)"
        output = $$(OpSys).out
        queue machine in (linux, windows)
        """,
        {
            "sim.LINUX": SH + "echo penguin *",
            "sim.WINDOWS": SH + "echo window *",
            "lib/LINUX/a.so": "",
            "lib/WINDOWS/a.dll": "",
        },
    )
    assert done.new == {
        "LINUX.out": "penguin a.so sim.LINUX\n",
        "WINDOWS.out": "window a.dll sim.WINDOWS\n",
    }


def test_a_linux_program_stays_off_windows_even_if_it_prefers_it(run):
    done = run('executable = run.sh\nrank = OpSys == "WINDOWS"\nqueue 20', {"run.sh": SH})
    assert {job["machine"] for job in done.jobs} == {"linux"}


def test_an_attribute_that_the_machine_lacks_holds_the_job(run):
    (job,) = run("executable = run.sh\narguments = $$(Nowhere)\nqueue", {"run.sh": SH}).jobs
    assert job["state"] == "held"
    assert "$$(Nowhere)" in job["reason"]


def test_a_description_written_on_windows_works(run):
    done = run(
        r"""
        Executable = Bin\Run.SH
        InitialDir = .\RUNS\One
        Arguments = Params.IN
        Transfer_Input_Files = Params.IN, ..\..\Common\Table.TXT
        Transfer_Output_Files = res\r.txt
        Output = logs\out.txt
        Queue
        """,
        {
            "bin/run.sh": SH + "cat $1 table.txt; mkdir res; echo r > res/r.txt",
            "runs/one/params.in": "p",
            "common/table.txt": "t",
        },
    )
    assert done.new == {"runs/one/logs/out.txt": "pt", "runs/one/r.txt": "r\n"}
    assert 'taken to mean "bin/run.sh"' in done.said


def test_data_on_a_share_is_read_in_place(pool, run):
    share = pool.folder({"big.dat": "on the share"})
    done = run(
        f"executable = /bin/cat\ntransfer_executable = false\narguments = {share}/big.dat\n"
        "output = out\nqueue",
        {},
    )
    assert done.new == {"out": "on the share"}


def test_a_job_without_file_transfer_stays_in_its_file_system_domain(pool):
    description = "executable = go.py\nshould_transfer_files = NO\nqueue 10"
    folder = pool.folder({"job.sub": description, "go.py": "pass"})
    office = {"ROOST_FILE_SYSTEM_DOMAIN": "office"}
    assert pool.json("check", "job.sub", cwd=folder)["machines"] == {"fit": 1, "total": 2}
    # That domain's only machine runs Windows, which has no such path.
    assert pool.json("check", "job.sub", cwd=folder, env=office)["machines"]["fit"] == 0


@pytest.fixture
def web_server(tmp_path):
    (tmp_path / "table.txt").write_text("from the web")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_url_is_fetched_on_a_machine_that_allows_it(run, web_server):
    done = run(
        f"""
        executable = go.py
        transfer_input_files = {web_server}/$(name).txt?version=1
        rank = OpSys == "WINDOWS"
        output = $(name).out
        queue name in (table, absent)
        """,
        {"go.py": "print(open('table.txt').read())"},
    )
    fetched, absent = done.jobs
    assert (fetched["machine"], done.new["table.out"]) == ("linux", "from the web\n")
    assert "table.txt" not in done.new
    assert absent["state"] == "held"
    assert "404" in absent["reason"]


@pytest.mark.parametrize(
    ("listed", "words"),
    [("dta/x.txt", 'Did you mean "data/x.txt"?'), ("data/x.txt, x.txt", "both arrive")],
)
def test_check_and_submit_name_a_mistake_and_queue_nothing(pool, listed, words):
    description = f"executable = run.sh\ntransfer_input_files = {listed}\nqueue"
    folder = pool.folder({"job.sub": description, "run.sh": SH, "data/x.txt": "1", "x.txt": "2"})
    batches = pool.get("batches/")["results"]
    (finding,) = pool.json("check", "job.sub", cwd=folder, status=None)["findings"]
    assert (finding["level"], finding["line"]) == ("error", 2)
    assert words in finding["message"]
    refusal = pool.roost("submit", "job.sub", cwd=folder, status=2).stderr
    assert f"job.sub:2: {finding['message']}" in refusal
    assert len(pool.get("batches/")["results"]) == len(batches)

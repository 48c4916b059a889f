"""What the commands do beyond the recorded sitting, with a real portal, machine and follower."""

import getpass
import re
import socket

import roost
from tests.shims.conftest import Terminal

WAITS = "executable = /bin/sh\ntransfer_executable = false\nrequirements = false\n"
ECHOES = {"echo.sh": '#!/bin/sh\necho "$@"\n'}


def test_a_job_that_has_left_the_queue_has_its_files_in_the_folder(condor):
    condor.write(ECHOES)
    batch = condor.submit("executable = echo.sh\narguments = a\noutput = out\nhold = true\nqueue")
    condor("condor_qedit", batch, "Arguments", "\"b 'c  d'\"")
    condor("condor_release", batch)
    condor.until("", "condor_q", batch, "-af", "ProcId")
    assert (condor.folder / "out").read_text() == "b c  d\n"


def test_verbose_shows_jobs_that_have_ended_before_it_looks(condor, monkeypatch):
    def slowly(client, *words, submit=roost.Client.submit, **options):
        done = submit(client, *words, **options)
        condor.pool.wait_until(lambda: client.batch(done.batch).completed == 2)
        return done

    monkeypatch.setattr(roost.Client, "submit", slowly)
    condor.write(ECHOES)
    text = "executable = echo.sh\nqueue\nhold = true\nqueue\nhold = false\nqueue"
    shown = condor("condor_submit", "-verbose", stdin=text)
    assert re.findall(r"\*\* Proc \d+\.(\d):", shown) == ["0", "1", "2"]


def test_a_spooled_jobs_files_come_only_when_asked_for(condor):
    condor.write(ECHOES)
    batch = condor.submit("executable = echo.sh\noutput = out\nlog = log\nqueue", "-spool")
    condor.until("4\n", "condor_q", batch, "-af", "JobStatus")
    assert [each.name for each in condor.folder.iterdir()] == ["echo.sh"]
    for _ in range(2):
        condor("condor_transfer_data", batch)
    assert (condor.folder / "out").read_text() == "\n"
    assert (condor.folder / "log").read_text().count("Job terminated.") == 1


def test_appended_lines_win_in_a_description_from_windows(condor):
    text = f"\ufeff{WAITS}+A = 1\nQueue n in (\nx\n)\n".replace("\n", "\r\n")
    (condor.folder / "job.sub").write_bytes(text.encode("utf-16-le"))
    batch = condor.submit("", "-a", "+A = 2", "-a", "arguments = $(n) $(SUBMIT_FILE)", "job.sub")
    assert condor("condor_q", batch, "-af", "A", "Args") == "2 x job.sub\n"
    condor.write({"bare.sub": WAITS})
    for flags in (["-queue", "2", "bare.sub"], ["bare.sub", "-append", "queue 2"]):
        assert condor("condor_q", condor.submit("", *flags), "-af", "ProcId") == "0\n1\n"


def test_a_huge_batch_is_listed_and_changed_without_rows(condor):
    batch = condor.submit(f"{WAITS}queue 200000", "-spool")
    assert f"200000 200000 {batch}.0-199999" in condor("condor_q")
    assert "for 200000 matching" in condor("condor_qedit", "-c", "JobStatus == 1", "A", "1")
    condor("condor_prio", "+2", batch)
    condor("condor_hold", "-constraint", "A == 1")
    last = condor("condor_q", f"{batch}.199999", "-af", "JobPrio", "JobStatus")
    assert (last, condor("condor_q", "-limit", 2, "-af", "ProcId")) == ("2 5\n", "0\n1\n")
    assert condor.pool.database.query(f"SELECT rows FROM jobs_step WHERE batch_id = {batch}") == [
        (0,)
    ]


def test_only_a_name_or_a_number_reaches_anothers_jobs(condor, monkeypatch):
    batch = condor.submit(f"{WAITS}queue", "-spool")
    assert condor("condor_q", getpass.getuser(), "-af", "ClusterId") == f"{batch}\n"
    with monkeypatch.context() as patch:
        admin = Terminal(condor.pool, condor.pool.token, patch)
        for words in (["-all"], ["-constraint", "true"], [getpass.getuser()]):
            assert "Couldn't find" in admin("condor_rm", *words, code=1)
        assert admin("condor_q", "-af", "Owner") == ""
        assert admin("condor_q", "-allusers", "-af", "Owner") == "anna\n"
        admin("condor_hold", "anna")
    assert condor("condor_q", "-af", "HoldReason") == "via condor_hold (by user admin)\n"


def test_an_empty_id_never_means_every_job(condor):
    batch = condor.submit(f"{WAITS}queue", "-spool")
    for words in (["condor_rm", ""], ["condor_rm", ","], ["condor_qedit", "-jobids", "", "A=1"]):
        condor(*words, code=1)
    assert condor("condor_q", batch, "-af", "JobStatus", "A") == "1 undefined\n"


def test_the_analysis_names_the_condition_and_a_cure(condor):
    batch = condor.submit(WAITS.replace("false\n", "false\nrequest_memory = 1TB\n", 1) + "queue")
    condor("condor_qedit", batch, "Requirements", 'OpSys == "LINUX"')
    told = condor("condor_q", "-better-analyze", batch)
    assert '[0]           1  OpSys == "LINUX"' in told
    assert f"roost edit {batch}.0 'request_memory=4096MB'" in told


def test_a_failed_workflow_goes_on_with_what_is_left(condor):
    node = "executable = $(JOB).sh\noutput = $(JOB).out\nqueue\n"
    dag = "JOB a node.sub\nJOB b node.sub\nPARENT a CHILD b\n"
    condor.write({"f.dag": dag, "node.sub": node, "a.sh": "#!/bin/sh\n", "b.sh": "#!/bin/false\n"})
    condor("condor_submit_dag", "-no_submit", "f.dag")
    batch = condor("condor_submit", "f.dag.condor.sub").split("cluster ")[1].partition(".")[0]
    condor("condor_wait", "f.dag.dagman.log")
    condor.write({"b.sh": "#!/bin/sh\necho mended\n"})
    assert f"submitted to cluster {batch}." in condor("condor_submit_dag", "f.dag")
    condor("condor_wait", "f.dag.dagman.log")
    assert (condor.folder / "b.out").read_text() == "mended\n"
    shown = ("DAGNodeName", "NumJobStarts", "ExitCode", "JobBatchName")
    history = condor("condor_history", "-constraint", f"DAGManJobId == {batch}", "-af", *shown)
    assert history == f"b 2 0 f.dag+{batch}\na 1 0 f.dag+{batch}\n"
    assert "already exists" in condor("condor_submit_dag", "f.dag", code=1)
    assert f"cluster {batch}." not in condor("condor_submit_dag", "-f", "f.dag")


def test_a_portal_that_is_away_is_a_failure_and_not_an_empty_queue(condor, monkeypatch):
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("ROOST_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        done = condor.run(["condor_q", "-af", "ProcId"])
    assert (done.code, done.out) == (1, "")
    assert "Cannot reach the portal" in done.err

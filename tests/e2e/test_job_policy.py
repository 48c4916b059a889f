import pytest

from tests.e2e.scripts import Script

pytestmark = pytest.mark.stack

EATS_MEMORY = "head -c 150M /dev/zero | tail -c 140M | { sleep 2; cat; } > /dev/null; echo fed"


@pytest.fixture(scope="module")
def pool(shared_pool):
    shared_pool.add_agent("a", "NUM_CPUS = 4\nMEMORY = 2000")
    return shared_pool


def test_retries_get_fresh_sandboxes_and_the_last_output_is_kept(pool):
    body = '[ -e litter ] && exit 9; touch litter; echo >> "$BOX/n"; wc -l < "$BOX/n"; exit 3'
    script = Script(pool, body, "max_retries = 2\noutput = out\nqueue")
    assert (script.finish(status=1) / "out").read_text() == "3\n"
    (job,) = pool.json("q", script.batch)
    assert (job["state"], job["exit_code"], job["attempts"]) == ("failed", 3, 3)


def test_a_hold_sends_the_jobs_own_signal_and_then_kills(pool):
    body = 'trap \'touch "$BOX/warned"\' USR1; touch "$BOX/on"; await never'
    script = Script(pool, body, "kill_sig = SIGUSR1\njob_max_vacate_time = 1\nqueue")
    script.hear("on")
    pool.roost("hold", script.batch)
    script.hear("warned")
    assert pool.wait_until(lambda: script.job()["tries"][0]["signal"]) == 9


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("allowed_execute_duration = 1", "ran_too_long"),
        ("periodic_hold = JobStatus == 2 && time() - EnteredCurrentStatus > 1", "held_by_policy"),
        ("periodic_remove = RemoteWallClockTime > 1", "removed_by_policy"),
    ],
)
def test_a_job_that_runs_on_is_stopped_by_its_policy(pool, line, code):
    script = Script(pool, "await never", f"{line}\nqueue")
    script.finish(status=1)
    assert script.job()["reason_code"] == code


def test_memory_raised_on_a_held_job_is_there_in_the_very_next_attempt(pool):
    script = Script(pool, f"set -e; {EATS_MEMORY}", "request_memory = 40MB\noutput = out\nqueue")
    assert script.reach("held")["reason_code"] == "over_memory"
    pool.roost("edit", script.batch, "request_memory=600MB")
    pool.roost("release", script.batch)
    assert (script.finish() / "out").read_text() == "fed\n"
    assert [each["memory_mb"] for each in script.job()["tries"]] == [40, 600]


def test_retry_request_memory_needs_nobody(pool):
    lines = "request_memory = 40MB\nretry_request_memory = 600MB\nqueue"
    script = Script(pool, f"set -e; {EATS_MEMORY}", lines)
    script.finish()
    assert [each["outcome"] for each in script.job()["tries"]] == ["over_memory", "exited"]


def test_failures_run_again_with_no_new_upload(pool):
    script = Script(pool, '[ "$1" = 1 ] && [ ! -e "$BOX/mended" ] && exit 1; exit 0', "queue 3")
    script.finish(status=1)
    (script.folder / "run.sh").unlink()
    script.say("mended")
    pool.roost("rerun", script.batch, "--failed")
    script.finish()
    assert [job["attempts"] for job in script.jobs()] == [1, 2, 1]


@pytest.mark.parametrize(
    ("line", "first_part"),
    [
        (
            "checkpoint_exit_code = 85",
            '[ -e state ] || { echo 41 > state; exit 85; }; touch "$BOX/on"; await never',
        ),
        (
            "when_to_transfer_output = ON_EXIT_OR_EVICT",
            'trap "echo 41 > state; exit 0" TERM; touch "$BOX/on"; await never',
        ),
    ],
    ids=["exit code", "eviction"],
)
def test_a_job_carries_on_from_its_checkpoint_on_another_machine(pool, request, line, first_part):
    name = f"leaver-{request.node.callspec.id[:2]}"
    leaver = pool.add_agent(name, "START = TARGET.Traveller =?= true")
    body = (
        f"if grep -q {name} .machine.ad; then {first_part}; fi; echo $(($(cat state) + 1)) > answer"
    )
    wishes = f'+Traveller = true\nrequirements = Machine == "{name}" || NumJobStarts > 0'
    script = Script(pool, body, f"{line}\nshould_transfer_files = YES\n{wishes}\nqueue")
    script.hear("on")
    leaver.stop()
    assert (script.finish() / "answer").read_text() == "42\n"
    assert [each["machine"] for each in script.job()["tries"]] == [name, "a"]

import signal

import pytest

from tests.e2e.scripts import Script

pytestmark = pytest.mark.stack
WAITS = (
    'mktemp "$BOX/started.XXXXXX" >/dev/null; await go; grep "^Machine " .machine.ad > where.txt'
)


def test_jobs_start_together_and_a_new_machine_gets_work_at_once(pool):
    pool.add_agent("first", "NUM_CPUS = 15\nMEMORY = 4000")
    script = Script(pool, WAITS, "queue 100")
    script.hear("started.*", 15)
    pool.add_agent("second", "NUM_CPUS = 5\nMEMORY = 4000")
    script.hear("started.*", 20)
    assert [job["machine"] for job in script.jobs()[:21]] == ["first"] * 15 + ["second"] * 5 + [
        None
    ]
    script.say("go")
    assert len(list(script.finish().glob("*/where.txt"))) == 100


def test_a_frozen_machines_job_runs_elsewhere_and_its_stale_attempt_is_stopped(unstarted_pool):
    pool = unstarted_pool
    pool.start_portal(ROOST_LEASE_SECONDS="5")
    frozen = pool.add_agent("frozen")
    script = Script(pool, f'grep -q frozen .machine.ad && touch "$BOX/on" && await never\n{WAITS}')
    script.hear("on")
    pool.add_agent("other")
    frozen.send(signal.SIGSTOP)
    script.say("go")
    assert "other" in (script.finish() / "where.txt").read_text()
    frozen.send(signal.SIGCONT)
    pool.wait_until(lambda: script.job()["tries"][0]["signal"], "the stale attempt's end")
    assert [each["outcome"] for each in script.job()["tries"]] == ["lost", "exited"]


def test_running_jobs_and_their_logs_outlive_a_killed_portal(pool):
    pool.add_agent("a", "NUM_CPUS = 2")
    body = (
        'echo before; touch "$BOX/on$1"; await down; echo during; touch "$BOX/said$1"; await up$1'
    )
    script = Script(pool, body, "output = $(Process).out\nqueue 2")
    script.hear("on*", 2)
    pool.portal.kill()
    script.say("down")
    script.say("up0")
    script.hear("said*", 2)
    pool.start_portal()
    script.reach("completed")
    pool.wait_until(lambda: pool.roost("tail", f"{script.batch}.1").stdout == "before\nduring\n")
    script.say("up1")
    assert (script.finish() / "0.out").read_text() == "before\nduring\n"
    assert [job["attempts"] for job in script.jobs()] == [1, 1]


def test_every_short_job_ends_once_through_kills_of_portal_and_agent(pool):
    agent = pool.add_agent("a", "NUM_CPUS = 4")
    script = Script(
        pool, 'echo "$1"; [ "$1" -lt 290 ] || await go', "output = o/$(Process)\nqueue 300"
    )

    def completed(count):
        pool.wait_until(lambda: pool.get(f"batches/{script.batch}/")["completed"] >= count)

    completed(30)
    pool.restart_portal(kill=True)
    completed(120)
    agent.kill()
    agent.start()
    script.say("go")
    results = script.finish() / "o"
    assert [(results / str(proc)).read_text() for proc in range(300)] == [
        f"{proc}\n" for proc in range(300)
    ]


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_rerun_never_holds_a_job_whose_machine_went_away(pool, how):
    agent = pool.add_agent("a")
    script = Script(pool, WAITS, "rerun = never\nqueue")
    script.hear("started.*")
    getattr(agent, how)()
    agent.start()
    assert script.reach("held")["reason_code"] == "may_have_run"
    assert len(list(script.box.glob("started.*"))) == 1

import time

from tests.e2e.scripts import Script

LEASE = 4
BODY = 'echo before; touch "$BOX/on$1"; await go$1; echo after'


def test_jobs_and_results_outlive_a_portal_that_is_down_for_longer_than_a_lease(pool):
    """Job 0 runs all the while. Job 1 ends meanwhile, and then its agent is killed."""
    agents = [pool.add_agent(f"m{number}", wait=False) for number in (0, 1)]
    lines = 'requirements = Machine == "m$(Process)"\noutput = $(Process).out\nqueue 2'
    script = Script(pool, BODY, lines)
    script.hear("on*", 2)
    pool.portal.kill()
    back = time.monotonic() + LEASE
    script.say("go1")
    pool.wait_until((pool.root / "m1.state/journal.jsonl").read_bytes, "the kept result")
    agents[1].kill()
    agents[1].start()
    pool.wait_until(lambda: time.monotonic() > back, "the end of the lease")
    pool.start_portal(ROOST_LEASE_SECONDS=str(LEASE))
    script.say("go0")
    results = script.finish()
    assert [(results / f"{proc}.out").read_text() for proc in (0, 1)] == ["before\nafter\n"] * 2
    assert [job["attempts"] for job in script.jobs()] == [1, 1]

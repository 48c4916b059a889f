import os

from tests.agent.rig import until

DESCRIPTION = """
executable = run.sh
transfer_input_files = data
checkpoint_exit_code = 85
output = out
queue
"""


def test_a_checkpointed_job_ends_while_the_portal_is_down_and_its_result_outlives_a_kill(pool):
    agent, box, data = pool.add_agent("m"), pool.mailbox(), os.urandom(5 * 2**20)
    script = [
        "#!/bin/sh",
        "[ -e copy ] || { cp data copy; echo first; exit 85; }",
        f"touch {box}/resumed; {until(box / 'go')}; cat data >>copy; echo second",
    ]
    folder = pool.folder({"job.sub": DESCRIPTION, "run.sh": "\r\n".join(script), "data": data})
    batch = pool.json("submit", "job.sub", cwd=folder)["batch"]
    pool.wait_until((box / "resumed").exists)
    pool.portal.kill()
    (box / "go").touch()
    pool.wait_until(lambda: (pool.root / "m.state/journal.jsonl").read_bytes().endswith(b"\n"))
    agent.kill()
    pool.start_portal()
    agent.start()
    pool.roost("wait", batch)
    pool.roost("fetch", batch, cwd=folder)
    assert pool.json("q", batch)[0]["attempts"] == 1
    assert (folder / "out").read_text() == "first\nsecond\n"
    assert (folder / "copy").read_bytes() == data * 2

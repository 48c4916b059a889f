import pytest

from tests.backups.test_backups import LARGE, blob, results, run_copies, said
from tests.e2e.databases import SERVER
from tests.e2e.scripts import Script
from tests.e2e.stack import Stack

pytestmark = pytest.mark.skipif(bool(SERVER), reason="what moves is a portal on SQLite")


def test_one_command_moves_a_running_portal_and_its_agents_follow(unstarted_pool):
    old = unstarted_pool
    (old.data / "agent.conf").write_text("CONTAINER_RUNTIMES =\nSTART = false\n")
    old.start_portal("--https", local_agent=True)
    old.add_agent("asleep").stop()
    old.add_agent("busy", "NUM_CPUS = 2")
    done = run_copies(old, LARGE)
    running = Script(old, "touch $BOX/began; await go; echo late > late.out")
    running.hear("began")
    old.wait_until(lambda: len(old.connected()) == 2, "the local agent")
    machines = old.connected() | {"asleep"}
    old.database.query("UPDATE sqlite_sequence SET seq = 40 WHERE name = 'jobs_batch'")

    with Stack(https=True) as new:
        new.start_database()
        blob(old.data, LARGE).rename(old.root / "aside")
        assert "--blobs" in said(new, "move_to_production", old.data, status=2)
        (old.root / "aside").rename(blob(old.data, LARGE))

        # PostgreSQL refuses this only after the old portal has stopped, which then starts again.
        old.database.query(f"UPDATE accounts_user SET email = '{'x' * 300}'")
        assert "accounts_user" in said(new, "move_to_production", old.data, status=2)
        old.wait_until(lambda: old.portal.output().count("Ctrl+C") == 2, "the old portal's return")
        assert results(old, done) == [LARGE, LARGE]
        old.database.query("UPDATE accounts_user SET email = ''")

        new.manage("move_to_production", old.data)
        running.say("go")
        new.token = old.token
        new.start_portal()
        old.wait_until(lambda: "sends everyone there" in old.portal.output(), "the signpost")
        old.agents["asleep"].start()
        assert f"has moved to {new.url}." in old.roost("q", status=2).stderr
        assert f"has moved to {new.url}." in said(old, "join_token", status=2)

        new.roost("wait", running.batch)
        assert results(new, running.batch) == [b"late\n"]
        assert new.get(f"jobs/{running.batch}.0/")["attempts"] == 1
        assert results(new, done) == [LARGE, LARGE]
        assert run_copies(new, b"new") == 41
        new.wait_until(lambda: new.connected() == machines, "every machine")
        for agent in old.agents.values():
            agent.stop()
        old.portal.stop()

import hashlib
import io
import json
import random
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.e2e.harness import Pool
from tests.e2e.scripts import Script

pytestmark = pytest.mark.postgres

LARGE, LATER = (random.Random(seed).randbytes(300_000) for seed in (1, 2))
COPYING = (
    "executable = /bin/cp\ntransfer_executable = false\narguments = data $(Process).out\n"
    "transfer_input_files = data\nqueue 2"
)


def blob(root, content):
    sha256 = hashlib.sha256(content).hexdigest()
    return root / "blobs" / sha256[:2] / sha256


def spoil(file):
    with file.open("r+b") as opened:
        opened.write(b"spoilt")


def run_copies(pool, content):
    folder = pool.folder({"job.sub": COPYING, "data": content})
    batch = pool.json("submit", "job.sub", cwd=folder)["batch"]
    pool.roost("wait", batch)
    return batch


def results(pool, batch):
    answer = pool.request("GET", f"/api/v1/batches/{batch}/zip/")
    with zipfile.ZipFile(io.BytesIO(answer.content)) as archive:
        return sorted(archive.read(name) for name in archive.namelist() if name.endswith(".out"))


def said(pool, *arguments, status):
    done = pool.roost("manage", *arguments, status=status)
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def busy(shared_pool):
    shared_pool.add_agent("a", "NUM_CPUS = 2")
    shared_pool.large, shared_pool.small = (run_copies(shared_pool, each) for each in (LARGE, b"s"))
    return shared_pool


@pytest.fixture(scope="module")
def taken(busy):
    return Path(busy.manage("backup", busy.root / "taken"))


@pytest.fixture
def backups(taken, tmp_path):
    """A copy, which a test may spoil."""
    return shutil.copytree(taken.parent, tmp_path / "backups")


def test_a_live_backup_restores_onto_an_empty_machine_with_the_same_bytes(pool, tmp_path):
    agent = pool.add_agent("a", "NUM_CPUS = 2")
    large, small = run_copies(pool, LARGE), run_copies(pool, b"small")
    running = Script(pool, "touch $BOX/began; await go; echo late > late.out")
    running.hear("began")
    pool.manage("backup", tmp_path / "backups")
    pool.portal.kill()
    running.say("go")

    with Pool() as new:
        new.token, new.url = pool.token, pool.url
        new.manage("restore", tmp_path / "backups")
        new.start_portal()
        assert results(new, large) == [LARGE, LARGE]
        assert results(new, small) == [b"small", b"small"]
        new.roost("wait", running.batch)
        assert results(new, running.batch) == [b"late\n"]
        assert new.get(f"jobs/{running.batch}.0/")["attempts"] == 1
        assert run_copies(new, LARGE) == running.batch + 1
        for name in ("secret_key", "authority.json"):
            assert (new.data / name).read_bytes() == (pool.data / name).read_bytes()
        assert "All is sound" in new.manage("verify")
        agent.stop()


def test_a_later_backup_copies_only_new_files_and_keep_drops_what_nothing_names(busy, backups):
    run_copies(busy, LATER)
    before = set(backups.glob("blobs/*/*"))
    stray = blob(backups, b"of a batch that is long gone")
    stray.parent.mkdir(exist_ok=True)
    stray.touch()
    assert " 1 large file " in said(busy, "backup", backups, "--keep", 1, status=0)
    assert [each.name[:5] for each in backups.glob("0*")] == ["0002-"]
    assert set(backups.glob("blobs/*/*")) == before | {blob(backups, LATER)}
    assert "All is sound" in busy.manage("verify", backups)


def test_only_its_owner_can_read_a_backup(taken):
    assert {each.stat().st_mode & 0o077 for each in (taken.parent, taken, *taken.iterdir())} == {0}


def test_verify_finds_damage_and_repairs_it_from_a_backup(busy, backups):
    small = hashlib.sha256(b"s").hexdigest()
    spoil(blob(busy.data, LARGE))
    busy.database.query(f"UPDATE storage_blob SET data = substr(data, 2) WHERE sha256 = '{small}'")
    told = said(busy, "verify", status=1)
    assert f"{blob(busy.data, LARGE).name} is corrupt" in told
    assert f"The blob {small} is " in told
    assert blob(busy.data, LARGE).name in said(busy, "backup", backups.parent / "new", status=1)
    assert not blob(backups.parent / "new", LARGE).exists()

    assert "Repaired: 2." in said(busy, "verify", "--repair-from", backups, status=0)
    assert results(busy, busy.large) == [LARGE, LARGE]
    assert results(busy, busy.small) == [b"s", b"s"]


def test_a_damaged_blob_in_a_backup_is_named_and_never_restored(bare_pool, backups):
    spoil(blob(backups, LARGE))
    for command in ("verify", "restore"):
        assert blob(backups, LARGE).name in said(bare_pool, command, backups, status=1)
    assert not blob(bare_pool.data, LARGE).exists()
    assert bare_pool.database.query("SELECT count(*) FROM jobs_batch") == [(2,)]


def test_a_damaged_or_newer_database_in_a_backup_is_refused(bare_pool, backups):
    (database,) = backups.glob("*/roost.sqlite3")
    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.execute(
            "INSERT INTO django_migrations VALUES (999, 'new', '0001', '2030-01-01')"
        )
    assert f"{database} is damaged" in said(bare_pool, "restore", backups, status=2)
    label = json.loads(database.with_name("backup.json").read_text())
    label["files"][database.name] = hashlib.sha256(database.read_bytes()).hexdigest()
    database.with_name("backup.json").write_text(json.dumps(label))
    assert "newer Roost" in said(bare_pool, "restore", backups, status=2)
    assert not bare_pool.data.exists()


def test_nothing_is_overwritten(busy, unstarted_pool, backups):
    assert "holds other files" in said(busy, "backup", busy.data, "--keep", 1, status=2)
    assert "Stop it first" in said(busy, "restore", backups, status=2)
    assert "has users already" in said(unstarted_pool, "restore", backups, status=2)


def test_up_backs_up_before_it_migrates_and_an_older_backup_restores(unstarted_pool, bare_pool):
    pool = unstarted_pool
    pool.manage("migrate", "sessions", "zero")
    assert not (pool.data / "backups").exists()
    (pool.data / "backups").touch()
    assert "was not upgraded" in pool.roost("up", "--port", 0, status=2).stderr
    (pool.data / "backups").unlink()

    pool.start_portal()
    (database,) = pool.data.glob("backups/*/roost.sqlite3")
    with closing(sqlite3.connect(database)) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    assert "accounts_user" in tables
    assert "django_session" not in tables

    bare_pool.manage("migrate")
    bare_pool.manage("restore", pool.data / "backups")
    assert bare_pool.database.query("SELECT username FROM accounts_user") == [("admin",)]
    assert bare_pool.database.query("SELECT count(*) FROM django_session") == [(0,)]

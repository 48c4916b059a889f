"""Where and when jobs run, on real agents."""

from collections import Counter
from datetime import datetime

import pytest
from playwright.sync_api import expect

from roost import Client, RoostError
from tests.e2e.waiters import Waiters, empty, signed_in

pytestmark = pytest.mark.stack

MACHINES = {
    "big": "NUM_CPUS = 8\nMEMORY = 12GB",
    "split": """
        NUM_CPUS = 4
        MEMORY = 4GB
        SLOT_TYPE_1 = cpus=2, memory=50%
        SLOT_TYPE_1_PARTITIONABLE = true
        NUM_SLOTS_TYPE_1 = 1
        SLOT_TYPE_2 = cpus=1, memory=25%
        SLOT_TYPE_2_PARTITIONABLE = false
        NUM_SLOTS_TYPE_2 = 2
        SLOT_TYPE_2_START = stringListMember("physics", TARGET.OwnerGroups)
    """,
}
ON_BIG, ON_SPLIT = (f'requirements = Machine == "{name}"\n' for name in MACHINES)


@pytest.fixture(scope="module")
def tokens(shared_pool):
    for name, config in MACHINES.items():
        shared_pool.add_agent(name, f"{config}\nTRUST_ALL_USERS = true", wait=False)
    tokens = {name: shared_pool.add_user(name) for name in ("alice", "bob")}
    shared_pool.wait_until(lambda: shared_pool.connected() == set(MACHINES))
    return tokens


@pytest.fixture
def pool(shared_pool, tokens, tmp_path, monkeypatch):
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    yield shared_pool
    empty(shared_pool)


@pytest.fixture
def admin(pool):
    with Client(pool.url, pool.token) as client:
        yield client.pool


def seconds_between_claims(tries):
    times = sorted(datetime.fromisoformat(each["claimed"]) for each in tries)
    return (times[-1] - times[0]).total_seconds()


def test_a_large_request_needs_no_set_up_and_reserved_memory_stops_further_starts(pool):
    large = Waiters(pool, "request_cpus = 4\nrequest_memory = 8GB\nqueue")
    large.started()
    (attempt,) = large.tries()
    assert (attempt["machine"], attempt["cpus"], attempt["memory_mb"]) == ("big", 4, 8192)
    Waiters(pool, f"{ON_BIG}request_memory = 4GB\nqueue").started()
    small = Waiters(pool, f"{ON_BIG}queue")
    small.waits_for("machines_busy")
    large.go()
    small.finish()


def test_a_batch_has_at_most_so_many_jobs_on_each_machine(pool):
    batch = Waiters(pool, "max_jobs_per_machine = 2\nqueue 6")
    batch.started(4)
    batch.waits_for("throttled", "max_jobs_per_machine allows 2")
    assert Counter(job["machine"] for job in batch.jobs("running")) == {"big": 2, "split": 2}
    batch.finish()


def test_the_form_limits_a_batchs_jobs_on_each_machine(pool, new_page):
    page = signed_in(pool, new_page)
    page.goto("/submit/")
    folder = pool.folder({"run.sh": "#!/bin/sh\nexec sleep 600\n"})
    page.locator("input[webkitdirectory]").set_input_files(folder)
    page.locator("#id_count").fill("10")
    page.get_by_text("More", exact=True).click()
    page.get_by_label("At most this many jobs per machine").fill("4")
    page.get_by_role("button", name="Submit").click()
    expect(page.locator("main")).to_contain_text("max_jobs_per_machine allows 4")
    page.goto("/machines/")
    expect(page.locator('[data-machine="big"]')).to_contain_text("4 of 8")


@pytest.mark.parametrize(
    ("wish", "machine", "slot"),
    [
        ('Machine == "big"', "big", "slot1"),
        ('Machine == "split"', "split", "slot"),
        ('Name == "slot3@split"', "split", "slot3"),
        ("SlotID == 2", "split", "slot2"),
    ],
)
def test_a_job_runs_on_the_machine_or_in_the_slot_that_it_names(pool, admin, wish, machine, slot):
    admin.change_group("physics", add=["admin"])
    (job,) = Waiters(pool, f"requirements = {wish}\nqueue").finish()
    admin.delete_group("physics")
    assert (job["machine"], job["slot"][: len(slot)]) == (machine, slot)


def test_part_of_a_machine_is_kept_for_a_group(pool, tokens):
    outsider = Waiters(pool, f"{ON_SPLIT}queue 9", tokens["alice"])
    member = Waiters(pool, f"{ON_SPLIT}queue 9", tokens["bob"])
    outsider.started(2)
    pool.roost("group", "physics", "--add", "bob")
    assert {job["slot"] for job in member.started(2)} == {"slot2", "slot3"}
    assert outsider.row()["running"] == 2
    pool.roost("group", "physics", "--delete")


def test_local_and_scheduler_jobs_run_on_the_named_machine_under_its_rules(pool, admin, tokens):
    with pytest.raises(RoostError, match="not allowed"):
        Waiters(pool, "universe = local\nqueue", tokens["alice"])
    pool.roost("share", "alice", "--local-jobs")
    pool.roost("machine", "big", "--local-jobs")
    load = {"STARTD_ATTRS": "LoadAvg", "LoadAvg": 9}  # in place of this host's own
    admin.configure({"MAX_STARTS_PER_SECOND": 5, "MAX_LOAD": 8, **load}, machine="big")
    kinds = ("universe = local", "universe = scheduler", ON_BIG)
    batches = [Waiters(pool, f"{kind}\nqueue 4", tokens["alice"]) for kind in kinds]
    for batch in batches:
        batch.waits_for("throttled", "load is too high")
    admin.configure({"LoadAvg": 7}, machine="big")
    for batch in batches:
        batch.go()
    assert {job["machine"] for batch in batches for job in batch.finish()} == {"big"}
    tries = [each for batch in batches for proc in range(4) for each in batch.tries(proc)]
    assert seconds_between_claims(tries) > 1.5
    admin.save_layer(admin.layer(machine="big"), "")


def test_a_batch_has_a_count_and_a_start_rate_of_its_own(pool):
    batch = Waiters(pool, "max_running = 3\nmax_starts_per_second = 4\nqueue 5")
    batch.started(3)
    batch.waits_for("throttled", "max_running lets 3")
    assert batch.row()["running"] == 3
    assert seconds_between_claims(batch.tries(proc)[0] for proc in range(3)) > 0.25
    batch.finish()


def test_a_named_limit_holds_across_users_and_machines(pool, admin, tokens):
    pool.roost("limit", "db", "--max-running", 0, "--max-starts-per-second", 4)
    batches = [
        Waiters(pool, f"{place}concurrency_limits = db\nqueue 5", token)
        for place, token in zip((ON_BIG, ON_SPLIT), tokens.values(), strict=True)
    ]
    admin.change_limit("db", max_running=3)
    batches[0].waits_for("throttled", 'limit "db" is 3: 3 are in use')
    (limit,) = pool.json("limit")
    assert (limit["running"], limit["waiting"]) == (3, 7)
    tries = [each for batch in batches for proc in range(3) for each in batch.tries(proc)]
    assert len(tries) == 3
    assert seconds_between_claims(tries) > 0.25


def test_one_job_batches_of_one_name_share_a_row_and_a_limit(pool, tokens):
    lines = "batch_name = mail\nmax_running = 2\nqueue"
    batches = [Waiters(pool, lines, tokens["alice"]) for _ in range(6)]
    batches[-1].waits_for("throttled", "max_running lets 2")
    (row,) = pool.get("queue/?active=true")["results"]
    assert (row["name"], row["batches"], row["running"], row["idle"]) == ("mail", 6, 2, 4)
    assert row["reason_code"] == "throttled"
    Waiters(pool, lines, tokens["bob"]).finish()


def test_a_single_job_gets_the_next_free_slot_ahead_of_100000(pool, admin, tokens):
    flood = Waiters(pool, f"{ON_SPLIT}queue 100000", tokens["alice"])
    flood.started(2)
    single = Waiters(pool, f"{ON_SPLIT}queue", tokens["bob"])
    single.waits_for("machines_busy")
    flood.waits_for("others_ahead", "bob")
    flood.go(0)
    single.started()
    use = {row.name: (row.cores, row.waiting) for row in admin.sharing().users}
    assert (use["alice"], use["bob"]) == ((1, 99_998), (1, 0))


def test_cores_follow_the_weights(pool, admin, tokens):
    admin.change_machine("big", standing="draining")
    admin.change_user("bob", weight=3)
    alice, bob = (Waiters(pool, f"{ON_BIG}queue 20", token) for token in tokens.values())
    admin.change_machine("big", standing="active")
    assert (len(bob.started(6)), len(alice.started(2))) == (6, 2)
    admin.change_user("bob", weight=1)


def test_a_stream_of_one_core_jobs_does_not_starve_an_eight_core_job(pool, tokens):
    stream = Waiters(pool, f"{ON_BIG}queue 100000", tokens["alice"])
    stream.started(8)
    large = Waiters(pool, "request_cpus = 8\nqueue", tokens["bob"])
    for proc in range(24):  # one at a time, so that the machine never empties by itself
        if large.row()["running"]:
            break
        stream.go(proc)
        pool.wait_until(lambda: stream.row()["completed"] > proc)  # noqa: B023
    large.started()
    assert stream.row()["running"] == 0


@pytest.mark.parametrize(
    ("line", "said", "fix"),
    [
        ("request_cpus = 64", "No machine has 64 cores", "Ask for 8 cores"),
        ('requirements = OpSys == "LINXU"', 'They have "LINUX"', 'Require OpSys == "LINUX"'),
    ],
)
def test_a_job_that_can_never_fit_says_so_and_one_click_mends_it(pool, new_page, line, said, fix):
    folder = pool.folder(
        {"run.sh": "#!/bin/sh\n", "job.sub": f"executable = run.sh\n{line}\nqueue"}
    )
    with Client(pool.url, pool.token) as client:
        (finding,) = client.check("job.sub", directory=folder).findings
    assert (finding.line, said in finding.message) == (2, True)
    batch = Waiters(pool, f"{line}\nqueue")
    batch.waits_for("never_fits", said)
    page = signed_in(pool, new_page)
    row = page.locator(f'[data-batch="{batch.batch}"]')
    expect(row).to_contain_text(said)
    row.get_by_role("link").click()
    page.get_by_role("button", name=fix).click()
    batch.finish()

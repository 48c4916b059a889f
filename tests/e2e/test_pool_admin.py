"""An admin's pages and commands, on real agents."""

import re

import pytest
from playwright.sync_api import expect

from roost import Client
from tests.e2e.waiters import Waiters, empty, signed_in

LOCAL = "NUM_CPUS = 4\nMEMORY = 2GB\nRANK = 7"
ON_A = 'requirements = Machine == "a"\n'


@pytest.fixture(scope="module")
def machines(shared_pool):
    for name in "ab":
        shared_pool.add_agent(name, LOCAL, wait=False)
    shared_pool.wait_until(lambda: shared_pool.connected() == set("ab"))
    rows = shared_pool.get("machines/")["results"]
    return {row["name"]: f"/machines/{row['id']}/" for row in rows}


@pytest.fixture
def pool(shared_pool, machines, tmp_path, monkeypatch):
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    yield shared_pool
    with Client(shared_pool.url, shared_pool.token) as client:
        for layer in client.pool.layers():
            client.pool.save_layer(layer, "")
        client.pool.change_machine("a", standing="active", group="")
    empty(shared_pool)


def setting(page, name):
    return page.locator(f'[data-setting="{name}"] td')


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


@pytest.mark.postgres
def test_an_edit_in_the_browser_applies_live_and_a_bad_one_is_refused(pool, machines, new_page):
    watcher = signed_in(pool, new_page)
    watcher.goto(machines["a"])
    page = watcher.context.new_page()
    page.goto("/machines/")
    page.get_by_role("link", name="Configuration").click()
    text, most = page.get_by_role("textbox", name="Configuration"), page.get_by_label("Most jobs")
    text.fill("# Ours\nRANK = 1\n")
    most.fill("1")
    expect(text).to_have_value("# Ours\nRANK = 1\nMAX_JOBS = 1\n")
    press(page, "Save")
    expect(setting(watcher, "MAX_JOBS")).to_have_text(["MAX_JOBS", "1", "pool:3"])
    expect(setting(watcher, "RANK")).to_have_text(["RANK", "7", re.compile(r"a\.conf:\d")])
    expect(page.locator("#uptake")).to_contain_text("Applied on 2 of 2")
    batch = Waiters(pool, f"{ON_A}queue 5")
    batch.waits_for("throttled", "MAX_JOBS allows 1")

    bad = "MAX_JOBS = 3\n\nSTART = KeyboardIdle >\n"
    text.fill(bad)
    expect(page.locator("#findings")).to_contain_text("Line 3")
    expect(most).to_have_value("3")
    press(page, "Save")
    expect(page.locator("#refusal")).to_contain_text("Not saved")
    expect(text).to_have_value(bad)
    expect(page.locator("#line-numbers .error")).to_have_count(1)
    assert batch.row()["running"] == 1

    page.get_by_role("button", name="Line 3").click()
    page.keyboard.press("Delete")
    press(page, "Save")
    batch.waits_for("throttled", "MAX_JOBS allows 3")
    assert [job["attempts"] for job in batch.started(3)] == [1, 1, 1]


def test_a_machine_takes_its_groups_layer_and_then_its_own(pool, machines, new_page):
    pool.roost("config", "MAX_JOBS=1")
    pool.roost("config", "--group", "lab", "--file", "-", input="# The lab\r\nMAX_JOBS = 2\r\n")
    page = signed_in(pool, new_page)
    page.goto(machines["a"])
    page.get_by_label("Group of machines").fill("Lab")
    press(page, "Save")
    expect(setting(page, "MAX_JOBS")).to_have_text(["MAX_JOBS", "2", "group lab:2"])
    page.get_by_role("link", name="Edit its layer").click()
    page.get_by_label("Most jobs").fill("3")
    press(page, "Save")
    expect(page.locator("#uptake")).to_contain_text("Applied on 1 of 1")
    for name, value, origin in (("a", "3", "machine a:1"), ("b", "1", "pool:1")):
        found = pool.json("machine", name)["settings"]
        assert {"name": "MAX_JOBS", "value": value, "origin": origin} in found


def test_a_machine_that_an_edit_does_not_suit_keeps_its_last_good_values(pool):
    with Client(pool.url, pool.token) as client:
        admin = client.pool
        admin.configure({"MAX_JOBS": 1})
        pool.wait_until(lambda: admin.settings("a").state == "applied")
        admin.configure({"MAX_JOBS": 2, "SLOT_TYPE_1": "cpus=64", "NUM_SLOTS_TYPE_1": 1})
        pool.wait_until(lambda: admin.settings("a").state == "refused")
        assert admin.settings("a").problems[0].startswith("pool:2: ")
    Waiters(pool, f"{ON_A}queue 3").waits_for("throttled", "MAX_JOBS allows 1")


def test_the_command_line_refuses_a_bad_edit_and_keeps_what_was_typed(pool):
    editor = pool.folder({"edit": '#!/bin/sh\necho "MAX_JOBS = many" >> "$1"\n'}) / "edit"
    pool.roost("config", "RANK=1")
    said = pool.roost("config", "--edit", env={"VISUAL": str(editor)}, status=2).stderr
    assert said.count("pool:2: ") == 1
    (kept,) = (pool.root / "tmp").glob("*.conf")
    assert (str(kept) in said, kept.read_text()) == (True, "RANK = 1\nMAX_JOBS = many\n")
    assert pool.roost("config").stdout == "RANK = 1\n"


def test_a_machine_is_paused_drained_retired_and_resumed_from_its_page(pool, machines, new_page):
    page = signed_in(pool, new_page)
    page.goto(machines["a"])
    batch = Waiters(pool, 'rank = Machine == "a"\nqueue 2')
    assert {job["machine"] for job in batch.started(2)} == {"a"}

    press(page, "Pause")
    expect(page.locator("#running .badge")).to_have_text(["suspended"] * 2)
    batch.go(0)
    later = Waiters(pool, f"{ON_A}queue")
    later.waits_for("machines_offline", "paused")
    assert batch.row()["completed"] == 0

    press(page, "Drain")
    expect(page.locator("#top")).to_contain_text("has 1 job to finish")
    later.waits_for("machines_offline", "draining")

    press(page, "Retire")
    page.get_by_role("dialog").get_by_role("button", name="Retire").click()
    pool.wait_until(lambda: len(batch.tries(1)) == 2)
    assert [(job["machine"], job["attempts"]) for job in batch.finish()] == [("a", 1), ("b", 2)]
    later.waits_for("machines_offline", "retired")

    press(page, "Resume")
    later.finish()


def test_a_mistyped_name_changes_no_machine(pool):
    assert 'no machine "c"' in pool.roost("drain", "a", "c", status=2).stderr
    assert pool.get("machines/")["results"][0]["standing"] == "active"
    assert pool.roost("drain", "A").stdout == "a is draining.\n"


def test_the_sharing_page_follows_a_cap_and_a_limit_as_they_are_set(pool, new_page):
    page = signed_in(pool, new_page)
    page.get_by_role("link", name="Sharing").click()
    page.get_by_role("link", name="Edit the share of admin").click()
    page.get_by_label("Most cores at once").fill("3")
    press(page, "Save")
    expect(page.locator('[data-user="admin"]')).to_contain_text("0 of 3")
    press(page, "Dismiss")
    batch = Waiters(pool, "concurrency_limits = db\nqueue 10")
    expect(page.locator('[data-user="admin"] .number')).to_have_text(["3 of 3", "7", "1"])
    page.locator('[data-limit="db"]').get_by_role("link", name="Set").click()
    page.get_by_label("Most in use at once").fill("5")
    press(page, "Save")
    expect(page.locator('[data-limit="db"]')).to_contain_text("3 of 5")
    pool.roost("share", "admin", "--max-cores", "none")
    expect(page.locator('[data-limit="db"]')).to_contain_text("5 of 5")
    batch.finish()


def test_no_page_of_the_pool_is_wider_than_a_phone(pool, machines, new_page):
    word = "long" * 16
    with Client(pool.url, pool.token) as client:
        client.pool.change_machine("a", group=word)
        client.pool.configure({"START": f'Owner != "{word}"'}, group=word)
        client.pool.change_group(word, add=["admin"])
        client.pool.change_limit(word, max_running=1)
    page = signed_in(pool, new_page, viewport={"width": 360, "height": 740})
    forms = ["/sharing/new-group/", f"/sharing/limits/{word}/"]
    editor = f"/machines/configuration/groups/{word}/"
    for address in ["/machines/", machines["a"], editor, "/sharing/", *forms]:
        assert page.goto(address).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address

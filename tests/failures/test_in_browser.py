"""The pages of failures and templates in a real Chromium, with a real agent."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.pages.test_in_browser import pick, press_submit, signed_in

BROKEN = '#!/bin/sh\necho "no seat for $2" >&2\nexit 3\n'
MENDED = '#!/bin/sh\necho "$2"; cat data.txt\n'


@pytest.fixture
def pool(pool):
    pool.add_agent("one", "NUM_CPUS = 2")
    return pool


def is_accessible(page):
    found = Axe().run(page).response["violations"]
    assert [each["id"] for each in found if each["impact"] in ("serious", "critical")] == []


def finish(page, jobs):
    page.wait_for_url(re.compile(r"/batches/\d+/$"))
    expect(page.locator("#rows .badge.is-completed")).to_have_count(jobs)
    return int(page.url.split("/")[-2])


def test_a_failed_trial_is_fixed_resubmitted_and_shared_as_a_template(pool, new_page):
    token = pool.add_user("carol")
    pool.roost("group", "lab", "--add", "carol")
    page = signed_in(pool, new_page)
    page.goto("/submit/")
    pick(page, pool.folder({"run.sh": BROKEN, "data.txt": "mine"}))
    page.get_by_label("Arguments").fill("--word hello")
    page.get_by_label("How many").fill("4")
    page.get_by_label("jobs first").fill("1")
    page.get_by_label("Stop after").check()
    expect(page.locator("#check")).to_contain_text("4 jobs ready")
    page.reload()
    expect(page.get_by_label("Trial run of")).to_be_checked()
    press_submit(page)
    expect(page.locator("#trial_failed")).to_contain_text("3 jobs that had yet to run are held")

    page.get_by_role("link", name="Failures", exact=True).click()
    expect(page.locator(".cause pre")).to_have_text("no seat for hello")
    is_accessible(page)
    page.get_by_role("link", name="Fix and rerun these").press("Enter")
    page.get_by_label("Choose files").set_input_files(pool.folder({"run.sh": MENDED}) / "run.sh")
    page.get_by_label("jobs", exact=True).fill("5")
    page.get_by_role("button", name="Rerun 1 job").click()
    expect(page.get_by_role("alert").first).to_contain_text("it would have 5 jobs")
    is_accessible(page)
    page.get_by_label("jobs", exact=True).fill("4")
    page.get_by_role("button", name="Rerun 1 job").click()  # the upload has been kept
    finish(page, 4)

    page.get_by_role("link", name="Resubmit").click()
    page.get_by_label("jobs", exact=True).fill("1")
    page.get_by_role("button", name="Submit").click()
    finish(page, 1)

    page.get_by_role("link", name="Save as template").click()
    page.get_by_role("combobox", name="word").select_option("Text")
    page.get_by_role("combobox", name="data.txt").select_option("Asked for")
    page.get_by_label("lab", exact=True).check()
    is_accessible(page)
    page.get_by_label("Name", exact=True).fill("Say a word")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Shared with lab.")).to_be_visible()

    theirs = signed_in(pool, new_page, "carol")
    theirs.get_by_role("link", name="Templates").click()
    theirs.get_by_role("link", name="Say a word").click()
    theirs.get_by_label("Word", exact=True).fill("it's $(Process)")
    is_accessible(theirs)
    theirs.get_by_label("Choose a file").set_input_files(pool.folder({"a.txt": "theirs"}) / "a.txt")
    theirs.get_by_role("button", name="Submit").click()
    batch = finish(theirs, 1)
    assert pool.roost("tail", batch, token=token).stdout == "it's $(Process)\ntheirs"
    theirs.goto(f"/jobs/{batch}.0/")
    expect(theirs.get_by_text(f"roost reproduce {batch}.0 --run")).to_be_visible()

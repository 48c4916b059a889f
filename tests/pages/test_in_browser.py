"""The pages in a real Chromium, on a real portal with real agents."""

import itertools
import re
import shutil
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

SCRIPT = "#!/bin/sh\necho hello\n"
_names = (f"user{number}" for number in itertools.count())


def signed_in(pool, new_page, name="admin", **options):
    page = new_page(base_url=pool.url, **options)
    page.goto(pool.sign_in_link(name))
    return page


@pytest.fixture
def visitor(shared_pool, new_page):
    """A new user's page, at /submit/ of a pool with no machines."""
    name = next(_names)
    shared_pool.request("POST", "/api/v1/users/", json={"username": name}).raise_for_status()
    page = signed_in(shared_pool, new_page, name)
    page.goto("/submit/")
    return page


def pick(page, folder):
    page.locator("input[webkitdirectory]").set_input_files(folder)


def press_submit(page):
    page.get_by_role("button", name="Submit").click()
    return arrived(page)


def arrived(page):
    page.wait_for_url(re.compile(r"/batches/\d+/$"))
    return int(page.url.split("/")[-2])


def queued(pool, text, token=None):
    folder = pool.folder({"run.sh": SCRIPT, "job.sub": f"executable = run.sh\n{text}"})
    return pool.json("submit", "job.sub", cwd=folder, token=token)["batch"]


def row_of(page, batch):
    return page.locator(f'[data-batch="{batch}"]')


@pytest.mark.postgres
def test_a_folder_goes_in_through_the_browser_and_its_results_come_back(pool, new_page):
    mailbox = pool.mailbox()
    script = f"""#!/bin/sh
        await() {{ until [ -e {mailbox}/$1 ]; do sleep 0.05; done; }}
        echo "job $1 began"; await more; echo "job $1 went on"; await finish
        ./helper $1 > result.$1.txt && ./native
    """
    folder = pool.folder(
        {
            "run.sh": script,
            # A browser drops the exec bit of all three programs.
            "helper": '#!/bin/sh\necho "$(cat data/word.txt) $1"\n',
            "native": Path("/bin/true").read_bytes(),
            "data/word.txt": "roost",
            "job.sub": "executable = run.sh\narguments = $(Process)\n"
            "transfer_input_files = helper, native, data\nqueue 100\n",
        }
    )
    pool.add_agent("first", "NUM_CPUS = 2")
    page = signed_in(pool, new_page)
    page.goto("/submit/")
    pick(page, folder)
    batch = press_submit(page)
    page.context.close()

    pool.add_agent("second", "NUM_CPUS = 2")
    queue = signed_in(pool, new_page)
    expect(row_of(queue, batch)).to_have_attribute("data-running", "4")
    job = queue.context.new_page()
    job.goto("/machines/")
    expect(job.locator('[data-machine="second"]')).to_contain_text("2 of 2")
    job.get_by_role("link", name="first").click()
    job.get_by_role("link", name=f"{batch}.0").click()
    expect(job.get_by_role("log")).to_have_text("job 0 began")
    (mailbox / "more").touch()
    expect(job.get_by_role("log")).to_have_text("job 0 began\njob 0 went on")
    (mailbox / "finish").touch()
    expect(job.get_by_role("link", name="result.0.txt", exact=True)).to_be_visible()
    expect(job.get_by_role("log")).to_have_text("job 0 began\njob 0 went on")

    expect(row_of(queue, batch)).to_have_attribute("data-completed", "100", timeout=120_000)
    assert {job["machine"] for job in pool.json("q", batch)} == {"first", "second"}
    queue.reload()
    row_of(queue, batch).get_by_role("link").click()
    queue.get_by_role("link", name="Files", exact=True).click()
    with queue.expect_download() as download:
        queue.get_by_role("link", name="Save result.7.txt").click()
    assert download.value.path().read_text() == "roost 7\n"
    with queue.expect_download() as download:
        queue.get_by_role("link", name="Download results").click()
    with zipfile.ZipFile(download.value.path()) as results:
        for proc in range(100):
            assert results.read(f"result.{proc}.txt") == f"roost {proc}\n".encode()


def test_the_queue_is_right_again_after_a_reconnect_and_keeps_selection_and_focus(pool, new_page):
    new_page.allow_errors("WebSocket")
    first = queued(pool, "queue 3")
    page = signed_in(pool, new_page)
    box = row_of(page, first).get_by_role("checkbox")
    box.check()
    pool.portal.stop()
    expect(page.locator("#live-status")).to_have_text("Reconnecting…")
    pool.start_portal()
    second = queued(pool, "queue 2")
    pool.roost("hold", f"{first}.0")
    expect(row_of(page, second)).to_contain_text("2 idle")
    expect(row_of(page, first)).to_contain_text("1 held")
    expect(box).to_be_checked()
    expect(box).to_be_focused()

    page.keyboard.press("Enter")
    page.get_by_role("button", name="Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.locator("#toasts")).to_have_text("Removed 3 jobs.")
    expect(row_of(page, first)).to_have_attribute("data-removed", "3")
    expect(row_of(page, second)).to_have_attribute("data-idle", "2")


def test_a_waiting_batch_is_mended_in_one_click_and_a_failure_shows_its_cause(pool, new_page):
    new_page.allow_errors("status of 400")
    pool.add_agent("small", "NUM_CPUS = 2")
    folder = pool.folder(
        {
            "run.sh": "#!/bin/sh\necho 'no <b>luck</b>' >&2\nexit 3\n",
            "job.sub": "executable = run.sh\nrequest_cpus = 64\nqueue",
        }
    )
    batch = pool.json("submit", "job.sub", cwd=folder)["batch"]
    page = signed_in(pool, new_page)
    expect(row_of(page, batch)).to_contain_text("64 cores")
    page.goto(f"/jobs/{batch}.0/")
    page.get_by_role("button", name="Edit requests").click()
    page.get_by_label("Memory").fill("4 GB )")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("4 GB )")
    page.get_by_label("Memory").fill("200MB")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("dialog")).to_be_hidden()
    expect(page.locator("#about")).to_contain_text("64 cores · 200 MB memory")

    page.locator("button[name=fix]").first.click()
    expect(page.locator("#why-failed")).to_contain_text("Failed with exit code 3")
    expect(page.locator("#why-failed pre")).to_have_text("no <b>luck</b>")
    page.get_by_role("button", name="stderr").click()
    expect(page.get_by_role("log")).to_have_text("no <b>luck</b>")
    page.get_by_role("button", name="Rerun").click()
    expect(page.get_by_role("link", name="Attempt 2")).to_be_visible()


def test_an_open_page_follows_a_sign_out_elsewhere(visitor):
    watching = visitor.context.new_page()
    watching.goto("/queue/")
    expect(watching.locator("#live-status")).to_have_text("Live")
    visitor.get_by_role("button", name="Sign out").click()
    watching.wait_for_url(re.compile("/sign-in/"))


def test_findings_follow_the_typing_and_a_refusal_or_a_reload_loses_nothing(shared_pool, visitor):
    good = "executable = run.sh\narguments = n$(Process)\nqueue 7\n"
    pick(visitor, shared_pool.folder({"run.sh": SCRIPT, "job.sub": good}))
    editor, check = visitor.get_by_role("textbox", name="Description"), visitor.locator("#check")
    expect(editor).to_have_value(good)
    expect(check).to_contain_text("run.sh n4")
    editor.fill(f"request_CPUS>3\n{good}")
    expect(check).to_contain_text(re.compile("Line 1.*request_cpus = 4"))
    visitor.get_by_role("button", name="Submit").click()
    expect(visitor.locator("#send-problem")).to_contain_text("Nothing was queued")

    visitor.reload()
    expect(editor).to_have_value(f"request_CPUS>3\n{good}")
    check.get_by_role("button", name="Line 1").click()
    visitor.keyboard.type("request_cpus = 4")
    press_submit(visitor)
    expect(visitor.locator("#batch-head")).to_contain_text("4 cores")
    visitor.goto("/submit/")
    expect(visitor.locator("#drop-title")).to_have_text("Drop a folder or a zip here")


def test_a_lost_answer_and_a_double_click_make_one_batch(shared_pool, visitor, new_page):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    new_page.allow_errors("ERR_FAILED")
    pick(visitor, shared_pool.folder({"run.sh": SCRIPT}))
    visitor.route("**/submit/", lose_the_answer, times=1)
    visitor.get_by_role("button", name="Submit").click()
    expect(visitor.locator("#send-problem")).to_contain_text("does not answer")
    visitor.get_by_role("button", name="Submit").dblclick()
    arrived(visitor)
    visitor.goto("/queue/")
    expect(visitor.locator("[data-batch]")).to_have_count(1)


def test_submit_pressed_during_the_upload_waits_for_it(shared_pool, visitor):
    stalled = []
    visitor.route("**/api/v1/folders/", lambda route: stalled.append(route))
    text = "executable = run.sh\nqueue 4"
    with visitor.expect_request("**/api/v1/folders/"):
        pick(visitor, shared_pool.folder({"run.sh": SCRIPT, "job.sub": text}))
    visitor.get_by_role("button", name="Submit").click()
    expect(visitor.locator("#send-status")).to_contain_text("as soon as the upload is done")
    stalled[0].continue_()
    arrived(visitor)
    expect(visitor.locator("[data-job]")).to_have_count(4)


def test_a_broken_zip_is_explained_and_the_next_drop_works(shared_pool, visitor, new_page):
    new_page.allow_errors("status of 400")
    folder = shared_pool.folder({"run.sh": SCRIPT, "broken.zip": "not a zip"})
    visitor.get_by_label("Zip or files").set_input_files(folder / "broken.zip")
    visitor.get_by_role("button", name="Submit").click()
    expect(visitor.locator("#upload-problem")).to_contain_text("broken.zip")
    expect(visitor.locator("#send-problem")).to_contain_text("not all here")
    pick(visitor, folder)
    press_submit(visitor)


def test_a_zip_and_the_form_make_one_job_per_row(shared_pool, visitor):
    folder = shared_pool.folder(
        {"run.sh": SCRIPT, "runs.csv": "\ufeffcity\r\nNew York\r\nOslo\r\n"}
    )
    archive = shutil.make_archive(f"{folder}-zipped", "zip", folder.parent, folder.name)
    visitor.get_by_label("Zip or files").set_input_files(archive)
    expect(visitor.get_by_label("Program")).to_have_value("run.sh")
    visitor.get_by_label("One per row").check()
    visitor.get_by_label("Table", exact=True).fill("runs.csv")
    expect(visitor.locator("#columns")).to_have_text("$(city)")
    visitor.get_by_label("Arguments").fill("$(city)")
    expect(visitor.locator(".argv code")).to_have_text(["run.sh", "New York", "run.sh", "Oslo"])
    visitor.get_by_text("The description that this form writes").click()
    visitor.get_by_role("button", name="Take it over").click()
    expect(visitor.get_by_role("textbox", name="Description")).to_have_value(re.compile("runs.csv"))
    press_submit(visitor)
    expect(visitor.locator("[data-job]")).to_have_count(2)


def test_one_of_several_descriptions_is_chosen(shared_pool, visitor):
    texts = {f"{name}.sub": f"executable = run.sh\nqueue {len(name)}" for name in ("a", "bbb")}
    pick(visitor, shared_pool.folder({"run.sh": SCRIPT, **texts}))
    visitor.get_by_label("several descriptions").select_option("bbb.sub")
    press_submit(visitor)
    expect(visitor.locator("[data-job]")).to_have_count(3)


def test_inputs_outside_the_folder_are_named_and_taken_as_further_drops(shared_pool, visitor):
    text = "executable = run.sh\ntransfer_input_files = ../common/a.dat, /srv/b.dat\nqueue"
    root = shared_pool.folder(
        {"job/run.sh": SCRIPT, "job/job.sub": text, "common/a.dat": "a", "b.dat": "b"}
    )
    pick(visitor, root / "job")
    with visitor.expect_file_chooser() as chooser:
        visitor.get_by_role("button", name="Choose the folder ../common/a.dat").click()
    chooser.value.set_files(root / "common")
    expect(visitor.locator("[data-missing] code")).to_have_text(["/srv/b.dat"])
    dropped = visitor.evaluate_handle(
        "() => { const drop = new DataTransfer();"
        " drop.items.add(new File(['b'], 'b.dat')); return drop }"
    )
    visitor.locator("#drop").dispatch_event("drop", {"dataTransfer": dropped})
    expect(visitor.locator("#check")).to_contain_text("1 job ready")
    press_submit(visitor)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_no_page_is_wider_than_a_phone(shared_pool, new_page, scheme):
    word = "long" * 30
    batch = queued(shared_pool, f"batch_name = {word}{scheme}\narguments = {word}\nqueue 1000000")
    viewport = {"width": 360, "height": 740}
    page = signed_in(shared_pool, new_page, viewport=viewport, color_scheme=scheme)
    tabs = [f"/batches/{batch}/?tab={tab}" for tab in ("jobs", "results", "description", "history")]
    others = ["/queue/", "/submit/", "/machines/", "/machines/add/", "/users/", "/account/"]
    for address in [*tabs, f"/jobs/{batch}.999999/", *others]:
        assert page.goto(address).ok
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address

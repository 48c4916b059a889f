"""A real sweep on a real portal: the CLI, the client, the browser, and axe on every page."""

import json
import re
import zipfile

import openpyxl
import pytest
from axe_playwright_python.sync_playwright import Axe
from django.urls import URLResolver, get_resolver
from playwright.sync_api import expect

import roost
from tests.answers.sweeps import png

FILES = {
    "job.sub": "executable = run.sh\narguments = $(name) $(size)\nrequest_memory = 1GB\n"
    "transfer_input_files = dot.png\nqueue from table sizes.csv",
    "sizes.csv": "name,size\n007,2\nbad,0\n=big,10\n",
    "run.sh": '#!/bin/sh\nshare=$((100 / $2))\necho "{\\"share\\": $share}" > "result-$1.json"\n'
    "cp dot.png copy.png\necho finished\n",
    "dot.png": png(),
}


@pytest.fixture(scope="module")
def batch(shared_pool):
    shared_pool.add_agent("node", "NUM_CPUS = 3\nMEMORY = 4096")
    with (
        roost.Client(shared_pool.url, shared_pool.token) as client,
        pytest.MonkeyPatch.context() as patch,
    ):
        for name in "XDG_CACHE_HOME", "XDG_DATA_HOME":
            patch.setenv(name, shared_pool.environment[name])
        found = client.submit("job.sub", directory=shared_pool.folder(FILES)).batch
        client.wait(found, timeout=120)
    return found


@pytest.fixture
def page(shared_pool, new_page):
    page = new_page(base_url=shared_pool.url, reduced_motion="reduce")
    page.goto(shared_pool.sign_in_link())
    return page


def test_the_client_reads_the_table_in_pages_and_keeps_a_file_on_a_refusal(
    shared_pool, batch, tmp_path, monkeypatch
):
    monkeypatch.setattr("roost.client.answers._PAGE_ROWS", 2)
    (earlier := tmp_path / "t.csv").write_text("earlier")
    with roost.Client(shared_pool.url, shared_pool.token) as client:
        answers = client.answers(batch)
        assert answers.table(sort="share", columns=["name", "share"]).records() == [
            {"name": "=big", "share": 10},
            {"name": "007", "share": 50},
            {"name": "bad", "share": None},
        ]
        with pytest.raises(roost.RoostError, match='Did you mean "share"'):
            answers.export(earlier, sort="shar")
        assert answers.preview("result-007.json", proc=0).text == '{"share": 50}\n'
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_commands_give_the_table_a_plot_files_and_lines(shared_pool, batch):
    pool, here = shared_pool, shared_pool.root
    assert "The job wrote no result-bad.json." in pool.roost("table", batch).stdout
    pool.roost("table", batch, "--where", "share > 20", "-c", "name", "-o", "t.xlsx")
    assert list(openpyxl.load_workbook(here / "t.xlsx").active.values) == [("name",), ("007",)]
    pool.roost("plot", batch, "size", "share")
    assert (here / "plot.svg").read_text().count("<circle") == 2
    assert "Run time: median" in pool.roost("stats", batch).stdout
    assert pool.roost("files", batch, "--inputs", "sizes.csv").stdout == FILES["sizes.csv"]
    with zipfile.ZipFile(here / pool.json("gather", batch, "*.json")["file"]) as saved:
        assert [json.loads(saved.read(name))["share"] for name in saved.namelist()] == [50, 10]
    assert [hit["job"] for hit in pool.json("grep", batch, "FINISHED")] == [
        f"{batch}.0",
        f"{batch}.2",
    ]


def test_the_table_works_by_keyboard_and_follows_its_batch(shared_pool, batch, page):
    def press(element):
        element.focus()
        with page.expect_navigation():
            page.keyboard.press("Enter")

    jobs = page.get_by_role("rowheader")
    page.goto(f"/batches/{batch}/")
    press(page.get_by_role("link", name="Results", exact=True))
    press(page.get_by_role("link", name="share", exact=True))
    expect(jobs).to_have_text([f"{batch}.{proc}" for proc in (2, 0, 1)])
    page.get_by_label("Filter").fill("size > 0")
    press(page.get_by_label("Filter"))
    press(page.get_by_role("button", name="Plot"))
    expect(page.get_by_role("group", name="share against size, for 2 jobs")).to_be_visible()
    expect(jobs).to_have_text([f"{batch}.2", f"{batch}.0"])

    page.goto(f"/batches/{batch}/table/")
    press(page.get_by_role("button", name="Stop reading result-$(name).json"))
    expect(page.get_by_role("columnheader", name="share")).to_have_count(0)
    sources = f"/api/v1/batches/{batch}/table/sources/"
    shared_pool.request("PUT", sources, json={"sources": None}).raise_for_status()
    expect(page.get_by_role("columnheader", name="share")).to_be_visible()


OPEN_PAGES = re.compile("sign-in/|reset/|invitation/")
# These are asked for what does not exist or makes no sense, and rightly say so.
REFUSALS = {
    "installers/<str:name>",
    "sign-in/<str:secret>/",
    "submit/folders/<str:folder>/description/",
    "batches/<int:batch>/table.svg",
    "batches/<int:batch>/files.zip",
}


def routes(entries, prefix=""):
    for entry in entries:
        if isinstance(entry, URLResolver):
            yield from routes(entry.url_patterns, prefix + str(entry.pattern))
        else:
            yield prefix + str(entry.pattern)


def addresses(pool, batch):
    """One for each route outside the REST API, and the other faces that some of them have."""
    pool.request("PATCH", "/api/v1/sharing/groups/lab/", json={}).raise_for_status()
    pool.request("PATCH", "/api/v1/sharing/limits/lab/", json={"max_running": 2}).raise_for_status()
    saved = pool.request("POST", "/api/v1/templates/", json={"batch": batch, "name": "Sizes"})
    samples = {"template": saved.json()["id"], "proc": 0, "group": "lab"}
    samples["folder"] = pool.database.query("SELECT folder_id FROM jobs_step")[0][0]
    pool.request("POST", "/api/v1/users/", json={"username": "bob"}).raise_for_status()
    flow = pool.folder(FILES | {"w.dag": "JOB A job.sub\nJOB B job.sub\nPARENT A CHILD B\n"})
    workflow = pool.json("submit", "w.dag", cwd=flow)["batch"]
    links = {
        "reset": pool.request("POST", "/api/v1/users/bob/reset-link/").json()["url"],
        "invitation": pool.request("POST", "/api/v1/invitations/", json={}).json()["url"],
    }
    for route in routes(get_resolver().url_patterns):
        if route.startswith("api/") and route != "api/v1/docs/":
            continue
        own = {
            "path": "copy.png" if route.startswith("jobs/") else "sizes.csv",
            "secret": links.get(route.partition("/")[0], "/none/").split("/")[-2],
            "batch": workflow if "nodes" in route else batch,
            "name": "bob" if "users/" in route else "lab",
            "proc": 1 if "stderr" in route or "fix" in route else 0,
        }
        values = samples | own
        yield (
            route,
            "/" + re.sub(r"<(?:\w+:)?(\w+)>", lambda m, v=values: str(v.get(m[1], 1)), route),
        )
    for face in [
        *("?tab=description", "?tab=history", "files/?file=copy.png", "search/?text=finished"),
        *("table/?x=size&y=share&colour=state&sort=-share", "table/?where=oops", "preview/run.sh"),
    ]:
        yield face, f"/batches/{batch}/{face}"
    yield "a failed job", f"/jobs/{batch}.1/"


def findings(page, address):
    """Only contrast depends on the colour scheme, so the dark one needs no other rule."""
    found, axe = [], Axe()
    page.goto(address)
    if address == "/api/v1/docs/":  # a script draws it
        page.locator(".opblock").first.wait_for(timeout=120_000)
    page.evaluate(axe.axe_script)
    for scheme, options in (
        ("light", {}),
        ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}),
    ):
        page.emulate_media(color_scheme=scheme)
        run = "options => axe.run(options).then(results => results.violations)"
        found += [
            f"{address} ({scheme}): {each['id']} at {each['nodes'][0]['html'][:200]}"
            for each in page.evaluate(run, {"resultTypes": ["violations"], **options})
            if each["impact"] in ("serious", "critical")
        ]
    return found


def test_no_page_has_a_serious_finding_of_axe_in_light_or_dark(shared_pool, batch, page, new_page):
    """A new route is visited without a word here. If it then answers 404, give it a sample."""
    new_page.allow_errors("status of 40[034]")
    stranger = new_page(base_url=shared_pool.url, reduced_motion="reduce")
    found, seen = findings(page, "/nothing-here/"), set()
    for route, address in addresses(shared_pool, batch):
        visitor = stranger if OPEN_PAGES.match(route) else page
        answer = visitor.request.get(address, max_redirects=0)
        is_page = answer.headers.get("content-type", "").startswith("text/html")
        if answer.status in (302, 405) or (answer.ok and not is_page):
            continue
        if answer.ok or route in REFUSALS:
            found += findings(visitor, address) if is_page else []
            seen.add(route)
        else:
            found.append(f"{address} answers {answer.status}")
    assert {"sign-in/", "queue/", "batches/<int:batch>/table/", "api/v1/docs/"} <= seen
    assert not found, "\n".join(found)

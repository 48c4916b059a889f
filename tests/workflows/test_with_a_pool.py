"""Workflows on a real portal and agent, from the command line and in a browser."""

import json
import re
import zipfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

from roost import Client
from tests.workflows.dagman.record import lay_out, left_in, read_cases

HERE = Path(__file__).parent / "dagman"
CASES = read_cases(HERE / "cases.toml")
RECORDED = json.loads((HERE / "recorded.json").read_text())


@pytest.fixture(scope="module")
def pool(shared_pool):
    shared_pool.add_agent("a", "NUM_CPUS = 8")
    return shared_pool


@pytest.fixture(scope="module")
def client(pool):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("XDG_CONFIG_HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"):
            patch.setenv(name, pool.environment[name])
        with Client(pool.url, pool.token) as made:
            yield made


@pytest.fixture(scope="module")
def submitted(pool, client):
    """All cases run at once."""
    folders = {name: pool.folder() for name in CASES}
    for name, files in CASES.items():
        lay_out(folders[name], files)
    return {name: (at, client.submit("w.dag", directory=at).batch) for name, at in folders.items()}


@pytest.mark.parametrize("name", CASES)
def test_a_workflow_leaves_what_dagman_leaves(client, submitted, name):
    folder, batch = submitted[name]
    client.wait(batch, timeout=120)
    client.fetch(batch, folder)
    found = {"exit_code": client.workflow(batch).exit_code, "files": left_in(folder)}
    assert found == RECORDED[name]


def failing_at_b(pool):
    dag = 'JOB A cat.sub\nJOB B b.sub\nVARS A in="" list=""\nPARENT A CHILD B\n'
    b = "executable = cat.sh\narguments = B A.txt\ntransfer_input_files = A.txt\noutput = B.txt\n"
    files = CASES["diamond"] | {"w.dag": "\ufeff" + dag.replace("\n", "\r\n")}
    return pool.folder(
        files | {"b.sub": f"{b}success_exit_code = 1\nmax_retries = 0\nqueue\n"}
    ), f"{b}queue\n"


@pytest.mark.postgres
def test_the_command_line_resumes_with_a_corrected_file(pool):
    folder, corrected = failing_at_b(pool)
    batch = pool.json("submit", "w.dag", "--wait", cwd=folder, status=1)["batch"]
    assert re.search(r"B +failed", pool.roost("nodes", batch).stdout)
    (folder / "b.sub").write_text(corrected)
    resumed = pool.json("submit", "w.dag", "--resume", batch, "--wait", cwd=folder)
    assert resumed == {"batch": batch, "jobs": 1}
    assert [job["attempts"] for job in pool.get(f"batches/{batch}/jobs/")["results"]] == [1, 2]


def test_a_folder_with_a_dag_runs_from_the_browser(pool, client, new_page):
    folder, corrected = failing_at_b(pool)
    page = new_page(base_url=pool.url)
    page.goto(pool.sign_in_link())
    page.goto("/submit/")
    page.locator("input[webkitdirectory]").set_input_files(folder)
    expect(page.get_by_text("Trial run of")).to_be_hidden(timeout=60_000)
    page.get_by_role("button", name="Submit").click()
    page.wait_for_url(re.compile(r"/batches/\d+/$"))
    expect(page.locator(".graph .node.is-failed text").first).to_have_text("B", timeout=60_000)
    (folder / "b.sub").write_text(corrected)
    client.fix(int(page.url.split("/")[-2]), files=["b.sub"], directory=folder)
    expect(page.locator(".graph .node.is-completed")).to_have_count(2, timeout=60_000)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download results").click()
    with zipfile.ZipFile(download.value.path()) as results:
        assert results.read("B.txt") == b"A\nB\n"

"""The pages that add and upgrade machines, in a real browser."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest
from playwright.sync_api import expect

import roost
from tests.installers.using import OLD_VERSION


def visit(pool, page, path):
    page.goto(pool.sign_in_link())
    page.goto(pool.url + path)
    expect(page.locator("#live-status")).to_have_text("Live")


def shoot(page, name):
    if folder := os.environ.get("ROOST_TEST_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)


@pytest.fixture
def no_wixl(tmp_path):
    """A PATH that lacks it."""
    (tmp_path / "msibuild").touch(0o755)
    return str(tmp_path)


def test_an_admin_builds_downloads_and_sees_the_machine_arrive(
    built, unstarted_pool, no_wixl, new_page
):
    pool = unstarted_pool
    pool.start_portal(PATH=no_wixl, XDG_CACHE_HOME=os.environ.get("XDG_CACHE_HOME", ""))
    page = new_page()
    visit(pool, page, "/machines/add/")
    notice, bundle = page.locator("#build"), page.get_by_role("button", name="the .tar.gz")
    expect(notice).to_contain_text("sudo apt install wixl")
    expect(bundle).to_be_disabled()
    shoot(page, "unbuilt")
    page.get_by_role("button", name="Build the installers").click()
    expect(notice).to_contain_text("Building the installers")
    expect(notice).to_contain_text("The MSI is not built", timeout=200_000)

    shutil.copytree(built.path, pool.data / "installers", dirs_exist_ok=True)
    page.get_by_label("Note").fill("Lab <b>2</b>")
    with page.expect_download() as download:
        bundle.click()
    with tarfile.open(download.value.path()) as archive:
        archive.extractall(pool.root, filter="data")
    source = next((pool.root / "roost-agent").rglob("roost/__init__.py"))
    source.write_text(source.read_text().replace(roost.__version__, OLD_VERSION))
    (pool.root / "roost-agent" / "agent.conf").write_text("NUM_CPUS = 3\nCONTAINER_RUNTIMES =")
    command = [pool.root / "roost-agent" / "run-agent", "--name", "newcomer"]
    pool.spawn("newcomer", command, ROOST_STATE=str(pool.root / "state"))
    expect(page.locator("#arrivals [data-machine=newcomer]")).to_contain_text("Linux · 3 cores")
    expect(page.locator("#tokens tr", has_text="Lab <b>2</b>")).to_contain_text("1 of 100")

    page.get_by_role("button", name="Show the commands").click()
    expect(page.locator(".copyable", has_text="sha256sum")).to_contain_text(f"--portal {pool.url}")
    shoot(page, "commands")
    page.locator("#tokens tbody tr").first.get_by_role("button", name="Revoke").click()
    page.locator("#confirm").get_by_role("button", name="Revoke").click()
    expect(page.locator("#tokens tbody tr")).to_have_count(2)  # the download's and the pool's

    page.goto(f"{pool.url}/machines/")
    expect(page.locator("[data-machine=newcomer]")).to_contain_text("outdated")
    shoot(page, "machines")
    page.get_by_role("link", name="Details").click()
    expect(page.locator("[data-machine=newcomer]")).to_contain_text("not the installed service")
    shoot(page, "upgrades")
    page.set_viewport_size({"width": 390, "height": 800})
    for path in ("upgrades", "add"):
        page.goto(f"{pool.url}/machines/{path}/")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
    shoot(page, "phone")


def test_a_failed_build_says_why_and_can_be_tried_again(unstarted_pool, new_page):
    pool = unstarted_pool
    (pool.root / "not a folder").touch()
    pool.start_portal(XDG_CACHE_HOME=str(pool.root / "not a folder"))
    page = new_page()
    visit(pool, page, "/machines/add/")
    page.get_by_role("button", name="Build the installers").click()
    expect(page.locator("#build")).to_contain_text("Cannot build the installers")
    expect(page.get_by_role("button", name="Build the installers")).to_be_enabled()

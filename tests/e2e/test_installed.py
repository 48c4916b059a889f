"""The project as users get it: installed outside the checkout, and run from a fresh clone."""

import io
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import requests

from tests import programs

CHECKOUT = Path(__file__).parents[2]
JOBS = 100
JOB_FOLDER = {
    "job.sub": (
        "executable = count.sh\narguments = $(Process)\ntransfer_input_files = data.txt\n"
        f"output = out.$(Process)\nqueue {JOBS}\n"
    ),
    "count.sh": '#!/bin/sh\necho "$1: $(wc -l < data.txt)"\n',
    "data.txt": "a\nb\nc\n",
}
RESULTS = {f"out.{number}": f"{number}: 3\n" for number in range(JOBS)}

pytestmark = pytest.mark.timeout(900)


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The checkout as it stands, uncommitted changes included, as a new git repository."""
    git = [programs.require("git"), "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    path = tmp_path_factory.mktemp("repository")
    run(*git, "init", path)
    run(*git, "--git-dir", path / ".git", "--work-tree", CHECKOUT, "add", "--all", cwd=CHECKOUT)
    run(*git, "commit", "--no-gpg-sign", "--message", "The project", cwd=path)
    return path


@pytest.fixture
def clone(repository, bare_pool):
    run("git", "clone", repository, bare_pool.root / "clone")
    return bare_pool.root / "clone"


def run_the_main_job(pool):
    """With the CLI as the first start logged it in, on the local agent and a second one."""
    pool.join_token = pool.manage("join_token")
    pool.add_agent("second")
    folder = pool.folder(JOB_FOLDER)
    batch = pool.json("submit", "job.sub", cwd=folder)["batch"]
    pool.roost("wait", batch, "--timeout", 120)
    pool.roost("fetch", batch, cwd=folder)
    assert {path.name: path.read_text() for path in folder.glob("out.*")} == RESULTS

    with requests.Session() as browser:
        browser.get(pool.manage("sign_in_link", "admin")).raise_for_status()
        for path in ["/queue/", "/submit/", "/api/v1/docs/", f"/batches/{batch}/"]:
            page = browser.get(pool.url + path, allow_redirects=False)
            assert page.status_code == 200, path
            assets = re.findall(r'(?:src|href)="(/static/[^"#]+)', page.text)
            assert assets, path
            for asset in assets:
                assert browser.get(pool.url + asset, allow_redirects=False).status_code == 200
        link = re.search(r'<a [^>]*href="([^"]+)"(?s:(?!</a>).)*Download results', page.text)[1]
        with zipfile.ZipFile(io.BytesIO(browser.get(pool.url + link).content)) as results:
            zipped = {Path(name).name: results.read(name).decode() for name in results.namelist()}
    assert RESULTS.items() <= zipped.items()


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_an_installed_roost_runs_the_main_job(bare_pool, repository, clone, source):
    if source == "wheel":  # by way of the source distribution, as a release is built
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", bare_pool.root, clone)
        (package,) = bare_pool.root.glob("*.whl")
    else:
        package = f"git+{repository.as_uri()}"
    shutil.rmtree(clone)
    environment = bare_pool.root / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    run(*pip, "install", "--no-compile", "--constraint", CHECKOUT / "requirements.txt", package)

    bare_pool.bin = environment / "bin"
    bare_pool.start_portal(local_agent=True)
    run_the_main_job(bare_pool)


def test_scripts_run_starts_a_pool_from_a_fresh_clone(bare_pool, clone):
    pool = bare_pool
    pool.bin = clone / ".venv/bin"
    pool.portal = pool.spawn("portal", [clone / "scripts/run", "--port", 0], PIP_COMPILE="0")
    pool.wait_until(lambda: "Ctrl+C" in pool.portal.output(), "the portal's start", timeout=600)
    pool.url = (pool.data / "address").read_text().strip()
    run_the_main_job(pool)
    changes = subprocess.check_output(["git", "status", "--porcelain"], cwd=clone, text=True)
    assert changes == ""

"""Uploads many small files and one large file to a real portal, beside tar and sha256sum.

    python bench/upload.py [--files 20000] [--gigabytes 5] [--chromium /usr/bin/chromium]

Needs Linux, and free disk for three times the large file. Every source is in the page cache if
memory allows. Each client gets an empty portal. CPU time and peak memory are the portal's.
"""

import argparse
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from local_pool import LocalPool, cpu_seconds, local_pool, peak_megabytes
from playwright.sync_api import Page, sync_playwright
from rows.files import baseline, make_sources
from rows.plan import seconds

from roost.upload import upload_folder

PLAIN_HOST = "portal.test"  # unlike 127.0.0.1, a page there has no crypto.subtle
UPLOAD = """async () => {
  const { filesFromInput, uploadFolder } = await import("/static/js/upload.js");
  return uploadFolder(filesFromInput(document.querySelector("input")));
}"""


@contextmanager
def empty_portal(scratch: Path) -> Iterator[LocalPool]:
    with tempfile.TemporaryDirectory(dir=scratch) as own, local_pool(Path(own)) as pool:
        yield pool


def measure(name: str, pool: LocalPool, floor: float, work: Callable[[], object]) -> None:
    before = cpu_seconds(pool.portal)
    taken = seconds(work)
    print(
        f"  {name:<28}{taken:8.1f} s{taken / floor:7.2f}x"
        f"{cpu_seconds(pool.portal) - before:8.1f} s CPU{peak_megabytes(pool.portal):6.0f} MB peak",
        flush=True,
    )


def through_python(pool: LocalPool, source: Path, floor: float) -> None:
    session = pool.api_session()

    def upload() -> str:
        files = {str(p.relative_to(source)): p for p in source.rglob("*") if p.is_file()}
        return upload_folder(session, pool.url, files)[0]

    def download() -> None:
        with session.get(address, stream=True) as response:
            response.raise_for_status()
            for _ in response.iter_content(2**20):
                pass

    measure("Python", pool, floor, upload)
    measure("Python, again", pool, floor, upload)
    address = f"{pool.url}/api/v1/folders/{upload()}/zip/"
    measure("download as a zip", pool, floor, download)


def through_browser(pool: LocalPool, source: Path, floor: float, page: Page, name: str) -> None:
    url = pool.url.replace("127.0.0.1", PLAIN_HOST) if "plain" in name else pool.url
    pool.manage("add_user", "bench")
    page.goto(url + pool.manage("sign_in_link", "bench").removeprefix(pool.url))
    page.goto(f"{url}/static/js/upload.js")
    page.evaluate("document.body.innerHTML = '<input type=file webkitdirectory>'")
    page.set_input_files("input", source, timeout=0)
    measure(name, pool, floor, lambda: page.evaluate(UPLOAD))
    again: dict[str, int] = {}
    measure(f"{name}, again", pool, floor, lambda: again.update(page.evaluate(UPLOAD)))
    if again["sent"]:
        sys.exit(f"The second upload sent {again['sent']:,} bytes.")


def compare(title: str, source: Path, scratch: Path, chromium: str | None) -> None:
    floor = baseline(source, scratch)
    print(f"{title}\n  {'sha256sum, tar and sync':<28}{floor:8.1f} s", flush=True)
    with empty_portal(scratch) as pool:
        through_python(pool, source, floor)
    flags = [f"--host-resolver-rules=MAP {PLAIN_HOST} 127.0.0.1", "--no-proxy-server"]
    for name in ("Chromium", "Chromium, plain HTTP") if chromium else ():
        with (
            empty_portal(scratch) as pool,
            sync_playwright() as playwright,
            playwright.chromium.launch(executable_path=chromium, args=flags) as browser,
        ):
            through_browser(pool, source, floor, browser.new_page(), name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--gigabytes", type=float, default=5)
    parser.add_argument("--chromium", default=shutil.which("chromium"))
    options = parser.parse_args()
    size = int(options.gigabytes * 1e9)
    with tempfile.TemporaryDirectory(prefix="roost-bench-") as name:
        scratch = Path(name)
        for title, source in make_sources(scratch, options.files, size).items():
            compare(title, source, scratch, options.chromium)


if __name__ == "__main__":
    main()

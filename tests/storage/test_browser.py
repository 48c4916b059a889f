"""upload.js in a real Chromium, against a portal process."""

import os
import zipfile

import pytest

from tests.storage.clients import MIB, noise, sha

CHUNK = 32 * MIB
SET_UP = """async () => {
  window.upload = await import("/static/js/upload.js");
  document.body.innerHTML = "<input id=folder type=file webkitdirectory><input id=files type=file>";
  for (const input of document.querySelectorAll("input")) {
    input.onchange = () => (window.picked = upload.filesFromInput(input));
  }
  document.ondragover = (event) => event.preventDefault();
  document.ondrop = (event) => {
    event.preventDefault();
    window.picked = upload.filesFromDrop(event.dataTransfer);
  };
  window.run = async (options) => {
    window.steps = [];
    const onProgress = (step) => steps.push(step);
    return upload.uploadFolder(await picked, { onProgress, ...options })
      .catch(({ name, code, message }) => ({ name, code, message }));
  };
}"""


class Uploader:
    def __init__(self, page, pool):
        self.page, self.pool = page, pool
        page.goto(pool.sign_in_link())
        self.reload()

    def reload(self):
        self.page.goto(f"{self.pool.url}/static/js/upload.js")
        self.page.evaluate(SET_UP)

    def without_crypto(self):
        """As on a page served over plain HTTP."""
        self.page.evaluate("delete Crypto.prototype.subtle")

    def pick(self, path):
        self.page.evaluate("window.picked = null")
        self.page.set_input_files("#folder" if path.is_dir() else "#files", path)
        self._wait_for("window.picked !== null")
        self.page.evaluate("document.querySelectorAll('input').forEach((i) => (i.value = ''))")
        return self

    def drop(self, *paths):
        self.page.evaluate("window.picked = null")
        data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
        devtools = self.page.context.new_cdp_session(self.page)
        for kind in ("dragEnter", "dragOver", "drop"):
            devtools.send("Input.dispatchDragEvent", {"type": kind, "x": 9, "y": 99, "data": data})
        self._wait_for("window.picked !== null")
        return self

    def _wait_for(self, expression):
        self.pool.wait_until(lambda: self.page.evaluate(expression), expression)

    def run(self, **options):
        return self.page.evaluate("run", options)

    def run_until_second_chunk(self):
        """Holds the second chunk back, and returns its route."""
        held = []

        def hold(route):
            second = route.request.headers.get("upload-offset") == str(CHUNK)
            held.append(route) if second and not held else route.continue_()

        self.page.route("**/uploads/*", hold)
        self.page.evaluate("void (window.result = run({}))")
        self.pool.wait_until(lambda: self.page.evaluate("true") and held, "the second chunk")
        return held[0]

    def hashes(self, result):
        assert "id" in result, result
        entries = self.pool.get(f"folders/{result['id']}/entries/?limit=10000")["results"]
        return {entry["path"]: entry["sha256"] for entry in entries}


@pytest.fixture
def uploader(shared_pool, new_page):
    new_page.allow_errors("Failed to load resource")
    return Uploader(new_page(), shared_pool)


def hashes_of(files):
    return {path: sha(content) for path, content in files.items()}


@pytest.mark.parametrize("secure", [True, False], ids=["hashed", "fingerprinted"])
def test_a_picked_folder_is_sent_once(uploader, secure):
    files = {f"in/{number}.txt": b"%d %d" % (number, secure) for number in range(520)}
    files |= {"Данные & co/big.bin": noise(2 * MIB, seed=secure), "notes": noise(50_000, secure)}
    folder = uploader.pool.folder(files)
    if not secure:
        uploader.without_crypto()
    first = uploader.pick(folder).run()
    size = sum(map(len, files.values()))
    assert (first["files"], first["bytes"], first["sent"]) == (522, size, size)
    assert uploader.hashes(first) == hashes_of(files)
    fractions = [step["fraction"] for step in uploader.page.evaluate("steps")]
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert fractions == sorted(fractions)
    assert uploader.pick(folder).run() == {**first, "sent": 0}

    before = (folder / "notes").stat()
    files["notes"] = files["notes"][::-1]
    (folder / "notes").write_bytes(files["notes"])
    os.utime(folder / "notes", ns=(before.st_atime_ns, before.st_mtime_ns))
    changed = uploader.pick(folder).run()
    assert (changed["sent"], uploader.hashes(changed)) == (50_000, hashes_of(files))


def test_a_drop_keeps_every_file_and_empty_directory(uploader):
    files = {f"many/{number}": b"x" for number in range(130)} | {"a/b/empty.txt": b""}
    folder = uploader.pool.folder(files)
    (folder / "out").mkdir()
    assert uploader.hashes(uploader.drop(folder).run()) == {**hashes_of(files), "out": None}
    assert uploader.page.evaluate("async () => (await picked).name") == folder.name
    several = uploader.drop(folder / "a", folder / "many/7", folder / "out").run()
    assert set(uploader.hashes(several)) == {"a/b/empty.txt", "7", "out"}


def test_a_lone_zip_is_unpacked_and_a_further_drop_extends_the_folder(uploader):
    place = uploader.pool.folder({"more/a.txt": b"a"})
    with zipfile.ZipFile(place / "Job.ZIP", "w") as archive:
        archive.writestr("job/run.sh", b"run")
    base = uploader.pick(place / "Job.ZIP").run()
    assert uploader.hashes(base) == hashes_of({"run.sh": b"run"})
    more = uploader.drop(place / "more").run(base=base["id"], at="in")
    assert uploader.hashes(more) == hashes_of({"run.sh": b"run", "in/a.txt": b"a"})
    assert set(uploader.hashes(uploader.pick(place / "Job.ZIP").run(unpack=False))) == {"Job.ZIP"}


def test_a_failure_names_its_cause(uploader):
    place = uploader.pool.folder({"bad.zip": b"text", "gone": b"x", "big": noise(2 * MIB, 7)})
    assert '"bad.zip" is not a zip' in uploader.pick(place / "bad.zip").run()["message"]
    for name in ("gone", "big"):
        uploader.drop(place / name).page.evaluate("async () => (await picked).files[0].file.size")
        (place / name).unlink()
        assert f'Cannot read "{name}"' in uploader.run()["message"]
    assert uploader.drop(uploader.pool.folder()).run()["code"] == "empty"
    uploader.pick(place / "bad.zip")
    assert uploader.page.evaluate("run({signal: AbortSignal.abort()})")["name"] == "AbortError"
    uploader.page.context.clear_cookies()
    assert "no longer signed in" in uploader.run()["message"]


def test_an_upload_resumes_after_a_reload(uploader):
    content = noise(CHUNK + 100, seed=1)
    file = uploader.pool.folder({"big": content}) / "big"
    uploader.without_crypto()
    uploader.pick(file).run_until_second_chunk()
    uploader.reload()
    uploader.without_crypto()
    result = uploader.pick(file).run()
    assert (result["sent"], uploader.hashes(result)) == (100, {"big": sha(content)})


def test_an_upload_outlives_a_killed_portal(uploader):
    content = noise(CHUNK + 100, seed=2)
    second_chunk = uploader.pick(uploader.pool.folder({"big": content})).run_until_second_chunk()
    uploader.pool.portal.kill()
    second_chunk.continue_()
    uploader.pool.wait_until(lambda: uploader.page.evaluate("steps.at(-1).phase") == "waiting")
    uploader.pool.start_portal()
    result = uploader.page.evaluate("result")
    assert (result["sent"], uploader.hashes(result)) == (len(content), {"big": sha(content)})

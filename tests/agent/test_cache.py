import asyncio
import hashlib
import shutil
from pathlib import Path

import pytest

import agent.cache
from agent.cache import Cache, Damaged
from roost.protocol import LARGE_INPUT_BYTES, InputFile

CONTENTS = {hashlib.sha256(data).hexdigest(): data for data in (b"a" * 10, b"b" * 10, b"c" * 10)}
A, B, C = (InputFile("file", sha256, 10) for sha256 in CONTENTS)


class Source:
    def __init__(self, failures=0):
        self.asked, self.failures = [], failures

    async def __call__(self, wanted, place):
        self.asked += wanted
        await asyncio.sleep(0)
        if self.failures:
            self.failures -= 1
            raise PermissionError
        for sha256 in wanted:
            place(sha256).write_bytes(CONTENTS[sha256])


def use(cache, *files):
    for file in files:
        cache.pin([file])
        asyncio.run(cache.fetch([file]))
        cache.unpin([file])


def held(folder):
    return {path.name for path in folder.iterdir()}


def test_the_least_recently_used_blob_makes_room(tmp_path):
    use(Cache(tmp_path, 25, Source()), A, B, A, C)
    assert held(tmp_path) == {A.sha256, C.sha256}


def test_a_blob_in_use_stays_even_over_the_limit(tmp_path):
    cache = Cache(tmp_path, 5, Source())
    cache.pin([A])
    use(cache, A, B)
    assert held(tmp_path) == {A.sha256}
    cache.unpin([A])
    assert held(tmp_path) == set()


def test_a_restart_keeps_the_blobs_and_still_checks_them(tmp_path, tmp_path_factory):
    use(Cache(tmp_path, 100, Source()), A)
    (tmp_path / f"{B.sha256}.part").touch()
    (tmp_path / A.sha256).write_bytes(b"x" * 10)
    cache = Cache(tmp_path, 100, Source())
    assert (list(cache.lacking([A, B])), held(tmp_path)) == ([B.sha256], {A.sha256})
    with pytest.raises(Damaged):
        cache.copy(A, str(tmp_path_factory.mktemp("sandbox") / "file"))


def test_a_refused_download_fails_only_the_job_that_asked(tmp_path):
    cache = Cache(tmp_path, 100, Source(failures=1))

    async def both():
        return await asyncio.gather(cache.fetch([A, B]), cache.fetch([A]), return_exceptions=True)

    first, second = asyncio.run(both())
    assert (type(first), second, held(tmp_path)) == (PermissionError, None, {A.sha256})


def test_a_download_goes_on_for_others_when_its_job_is_stopped(tmp_path):
    cache = Cache(tmp_path, 100, source := Source())

    async def both():
        first, second = (asyncio.create_task(cache.fetch([A])) for _ in range(2))
        await asyncio.sleep(0)
        first.cancel()
        await second

    asyncio.run(both())
    assert (source.asked, held(tmp_path)) == ([A.sha256], {A.sha256})


LARGE = b"L" * (LARGE_INPUT_BYTES + 1)
BIG = InputFile("file", hashlib.sha256(LARGE).hexdigest(), len(LARGE))
CONTENTS[BIG.sha256] = LARGE


def spoil(path):
    with path.open("r+b") as file:
        file.seek(-1, 2)
        file.write(b"x")


@pytest.fixture
def stocked(tmp_path):
    (tmp_path / "cache").mkdir()
    cache = Cache(tmp_path / "cache", len(LARGE) + 10, Source())
    use(cache, BIG)
    return cache, tmp_path / "cache" / BIG.sha256, str(tmp_path / "input")


def test_the_portal_hears_of_a_large_blob_until_it_is_evicted(stocked):
    cache = stocked[0]
    use(cache, A)
    assert cache.large_keys() == [BIG.sha256[:16]]
    use(cache, B)
    assert cache.large_keys() == []


def test_a_job_that_writes_to_its_copy_leaves_the_blob_whole(stocked):
    cache, blob, target = stocked
    cache.copy(BIG, target)
    spoil(Path(target))
    assert blob.read_bytes() == LARGE


def test_damage_that_leaves_no_trace_on_the_file_is_found(stocked, monkeypatch):
    cache, blob, target = stocked
    before = agent.cache._fingerprint(blob)
    spoil(blob)
    monkeypatch.setattr(agent.cache, "_fingerprint", lambda path: before)
    monkeypatch.setattr(agent.cache, "TRUSTED_SECONDS", 0)
    with pytest.raises(Damaged):
        cache.copy(BIG, target)


@pytest.mark.parametrize("harm", [Path.unlink, lambda blob: blob.write_bytes(b"short")])
def test_damage_between_the_check_and_the_copy_is_found(stocked, monkeypatch, harm):
    cache, blob, target = stocked
    copyfile = shutil.copyfile
    monkeypatch.setattr(shutil, "copyfile", lambda *paths: (harm(blob), copyfile(*paths)))
    with pytest.raises(Damaged):
        cache.copy(BIG, target)

import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"
EXPECTED = {
    "hello": {"out/0.txt": "Hello from job 0\n", "out/99.txt": "Привет from job 99\n"},
    "sweep": {"result-best.json": '{"metres": 40.8}', "result-fast.json": '{"metres": 163.1}'},
    "checkpoint": {"sum.txt": "500500\n"},
    "workflow": {"total.txt": "45\n"},
}


@pytest.fixture(scope="module")
def pool(shared_pool):
    shared_pool.add_agent("a", "NUM_CPUS = 4")
    return shared_pool


@pytest.mark.parametrize("name", sorted(each.name for each in EXAMPLES.iterdir() if each.is_dir()))
def test_an_example_gives_its_results(pool, name):
    folder = shutil.copytree(EXAMPLES / name, pool.root / name)
    submitted = pool.roost("submit", ".", "--wait", cwd=folder)
    assert "warning" not in submitted.stderr.lower()
    pool.roost("fetch", pool.get("batches/")["results"][0]["batch"], cwd=folder)
    assert {path: (folder / path).read_text() for path in EXPECTED[name]} == EXPECTED[name]

from tests.space.keeping import INPUT
from tests.storage.clients import sha

FILES = {
    "job.sub": "executable = run.sh\ntransfer_input_files = in.bin\nqueue\n",
    "run.sh": "#!/bin/sh\ncat in.bin in.bin > out.bin\n",
}


def test_a_corrupt_input_holds_its_job_until_it_is_sent_again_and_deleting_makes_room(pool):
    folder = pool.folder(FILES)
    (folder / "in.bin").write_bytes(INPUT)
    pool.roost("quota", "--default", "100KB")
    pool.roost("submit", "job.sub", cwd=folder)
    (stored,) = pool.data.glob(f"blobs/*/{sha(INPUT)}")
    stored.write_bytes(INPUT[::-1])
    pool.add_agent("a")
    pool.roost("wait", "1", status=1)
    assert '"in.bin" is corrupt' in pool.json("why", "1.0")["message"]

    pool.roost("submit", "job.sub", "--wait", cwd=folder)
    pool.roost("release", "1")
    pool.roost("wait", "1")
    assert "of your quota" in pool.roost("submit", "job.sub", cwd=folder, status=2).stderr

    assert pool.json("retention", "30") == {"retention_days": 30}
    pool.roost("keep", "1")
    listed = {row["batch"]: bool(row["expires"]) for row in pool.json("storage")["batches"]}
    assert listed == {1: False, 2: True}
    assert "--yes" in pool.roost("delete", "1", status=2).stderr
    pool.roost("delete", "1", "2", "--yes")
    inputs = len(INPUT) + len(FILES["run.sh"])  # which the refused submit has uploaded anew
    pool.wait_until(lambda: pool.get("storage/")["used"] == inputs, "the results to go")
    assert "You use 0 B" in pool.roost("storage", "--drop-unused").stdout

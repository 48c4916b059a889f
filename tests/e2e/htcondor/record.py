"""Runs cases.toml on HTCondor and writes recorded.json. Run it where `condor_submit` works."""

import json
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
CASES = tomllib.loads((HERE / "cases.toml").read_text(encoding="utf-8"))
RECORDED = HERE / "recorded.json"
HELD = 5


def lay_out(case, root):
    """Writes a case under `root`, and returns its job folder."""
    folder = root / "job"
    folder.mkdir()
    files = {name: f"{name}\n" for name in case.get("data", ())} | case.get("files", {})
    files["job.sub"] = case["description"]
    if "script" in case:
        files["run.sh"] = f"#!/bin/sh\n{case['script']}\n"
    for name, text in files.items():
        path = folder / name
        (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
        if not name.endswith("/"):
            path.write_bytes(text.encode())
            path.chmod(0o755 if text.startswith("#!") else 0o644)
    return folder


def snapshot(root):
    """Each file's text and, as None, each directory."""
    return {
        path.relative_to(root).as_posix(): None if path.is_dir() else path.read_bytes().decode()
        for path in sorted(root.rglob("*"))
    }


def changes(before, after):
    assert before.keys() <= after.keys(), "A file is gone."
    return {path: text for path, text in after.items() if (path, text) not in before.items()}


def _condor(*command, cwd=None):
    return subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, text=True, check=True).stdout


def _outcome(ad):
    if ad["JobStatus"] == HELD:
        return {"held": ad["HoldReasonCode"]}
    return {"exit_code": None if ad["ExitBySignal"] else ad["ExitCode"], "runs": ad["NumJobStarts"]}


def record(scratch):
    clusters, before = {}, {}
    for name, case in CASES.items():
        (scratch / name).mkdir()
        folder = lay_out(case, scratch / name)
        before[name] = snapshot(scratch / name)
        # With the default, a pool of one machine would run every job in place.
        transfer = ["should_transfer_files=YES", "request_memory=32", "request_disk=10M"]
        answer = _condor("condor_submit", "-terse", *transfer, "job.sub", cwd=folder)
        clusters[name] = int(answer.partition(".")[0])
    while _condor("condor_q", "-constraint", f"JobStatus != {HELD}", "-af", "ProcId"):
        time.sleep(1)
    ads = [ad for tool in ("q", "history") for ad in json.loads(_condor(f"condor_{tool}", "-json"))]
    ads.sort(key=lambda ad: ad["ProcId"])
    return {
        name: {
            "jobs": [_outcome(ad) for ad in ads if ad["ClusterId"] == cluster],
            "changes": changes(before[name], snapshot(scratch / name)),
        }
        for name, cluster in clusters.items()
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        results = record(Path(scratch).resolve())
    version = _condor("condor_version").split()[1]
    text = json.dumps({"htcondor": version, "cases": results}, indent=1, ensure_ascii=False)
    RECORDED.write_text(text + "\n", encoding="utf-8")

"""Runs cases.toml under the real DAGMan, and prints what recorded.json holds.

Run it in an empty folder outside /tmp, beside an HTCondor pool: python3 record.py cases.toml
"""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

# With the default, a pool of one machine would run every job in place.
TRANSFER = "should_transfer_files = YES\n"


def read_cases(path):
    cases = tomllib.loads(Path(path).read_text())
    common = cases.pop("common")
    return {name: common | files for name, files in cases.items()}


def lay_out(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if name.endswith(".sh") else 0o644)


def left_in(folder):
    found = sorted(folder.rglob("*.txt"))
    return {path.relative_to(folder).as_posix(): path.read_text() for path in found}


def main():
    cases = read_cases(sys.argv[1])
    for name, files in cases.items():
        lay_out(Path(name), {path: _transferring(text) for path, text in files.items()})
        subprocess.run(
            ["condor_submit_dag", "w.dag"], cwd=name, check=True, stdout=subprocess.DEVNULL
        )
    recorded = {}
    for name in cases:
        log = Path(name, "w.dag.dagman.log")
        subprocess.run(["condor_wait", "-wait", "400", log], stdout=subprocess.DEVNULL, check=True)
        code = int(re.findall(r"return value (\d+)", log.read_text())[-1])
        recorded[name] = {"exit_code": code, "files": left_in(Path(name))}
    print(json.dumps(recorded, indent=1))


def _transferring(text):
    return re.sub(r"(?m)^(?= *executable =)", TRANSFER, text).replace(
        "'executable =", f"'{TRANSFER}executable ="
    )


if __name__ == "__main__":
    main()

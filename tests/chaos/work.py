"""The batches of a chaos run. What each job must bring back is worked out here, without Roost."""

import hashlib
import random
from dataclasses import dataclass

MARK = "CHAOS_RUN"  # in the environment of every job's processes
LIMIT, LIMIT_SIZE = "seats", 4
LINES = 8
SCRIPT = f"""#!/bin/sh
set -e
kind=$1 tag=$2 pause=$3 width=$4 line=0
if [ $kind = careless ]; then set +e; fi
if [ -e saved ]; then read line < saved; fi
if [ $kind = forking ]; then setsid sleep 600 & fi
while [ $line -lt {LINES} ]; do
    line=$((line + 1))
    printf "%s %${{width}}d\\n" $tag $line
    if [ $pause != 0 ]; then sleep $pause; fi
    if [ $kind = checkpointing ] && [ $((line % 3)) = 0 ]; then echo $line > saved; exit 85; fi
done
echo $tag >&2
{{ echo $tag; cat input; }} > result
if [ $kind = failing ]; then exit 3; fi
exit 0
"""
KINDS = {
    "plain": "",
    "forking": "",  # leaves a detached process behind
    "careless": "",  # exits with 0 though its writes have failed
    "limited": f"concurrency_limits = {LIMIT}",
    "checkpointing": "checkpoint_exit_code = 85\ntransfer_checkpoint_files = saved",
    "failing": "max_retries = 1",
    "held": "",  # and released, by its owner, while it runs
    "removed": "",
}


@dataclass
class Batch:
    name: str
    kind: str
    jobs: int
    pause: float
    width: int  # of a line. Wide ones make a log too large to travel inside a report.
    input_bytes: int
    more: str = ""
    number: int | None = None  # once the portal has acknowledged it

    @classmethod
    def draw(cls, index, chance):
        kind = list(KINDS)[index % len(KINDS)]
        pause = chance.choice([0, 0.05, 0.1, 0.3] if kind not in ("held", "removed") else [0.2])
        # Inside a report, in a pack, or as a resumable upload.
        size = chance.choices([100, 50_000, 1_200_000], [12, 6, 1])[0]
        jobs = chance.randint(1, 4) if pause or size > 100 else chance.randint(5, 15)
        return cls(f"b{index}", kind, jobs, pause, chance.choice([1, 1, 5000]), size)

    @property
    def input(self):
        return random.Random(self.name).randbytes(self.input_bytes)

    def description(self, run):
        return (
            f"executable = job.sh\n"
            f"arguments = {self.kind} {self.name}.$(Process) {self.pause} {self.width}\n"
            f"transfer_input_files = input\ntransfer_output_files = result\n"
            f"output = $(Process).out\nerror = $(Process).err\n"
            f'transfer_output_remaps = "result = $(Process).result"\n'
            f"environment = {MARK}={run}\n"
            f"allowed_job_duration = 3000\nallowed_execute_duration = 3000\n"
            f"{KINDS[self.kind]}\n{self.more}\nqueue {self.jobs}\n"
        )

    def stdout(self, proc):
        lines = (f"{self.name}.{proc} {line:{self.width}}\n" for line in range(1, LINES + 1))
        return "".join(lines).encode()

    def digests(self, proc):
        """Of each file that the job brings back, by the name that it is fetched under."""
        tag = f"{self.name}.{proc}\n".encode()
        files = {"out": self.stdout(proc), "err": tag, "result": tag + self.input}
        return {f"{proc}.{end}": hashlib.sha256(data).hexdigest() for end, data in files.items()}

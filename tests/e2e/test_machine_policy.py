"""What a machine's own file asks for, with a real portal. Each test brings its own machine."""

import subprocess
from pathlib import Path

import pytest

from tests.e2e.scripts import Script
from tests.programs import require

SIZE = "NUM_CPUS = 4\nMEMORY = 4096\nPOLLING_INTERVAL = 0.2\n"
WAITS = 'touch "$BOX/on$1"; await go'


@pytest.fixture
def pool(shared_pool):
    yield shared_pool
    while shared_pool.agents:
        shared_pool.agents.popitem()[1].stop()


class Probed:
    """A machine whose attributes the test sets, through a probe."""

    def __init__(self, pool, name, config, **values):
        self.pool, self.name, self.file = pool, name, pool.root / f"{name}.values"
        self.set(**values)
        probe = f"use FEATURE : StartdCronPeriodic(values, 0.2s, /bin/cat, {self.file})\n"
        pool.add_agent(name, SIZE + probe + config)

    def set(self, **values):
        draft = self.file.with_suffix(".new")
        draft.write_text("".join(f"{name} = {text}\n" for name, text in values.items()))
        draft.replace(self.file)


def waits_because(script, words, proc=0):
    def said():
        return words in script.pool.get(f"jobs/{script.batch}.{proc}/why/")["message"]

    script.pool.wait_until(said, f'a job that waits with "{words}"')


def attempts(script):
    return [each["state"] for each in script.job()["tries"]]


def test_max_jobs_holds_and_a_raise_in_the_file_applies_live(pool):
    pool.add_agent("few", SIZE + "MAX_JOBS = 1\n")
    script = Script(pool, WAITS, "queue 3")
    script.hear("on*")
    waits_because(script, "MAX_JOBS allows 1", proc=2)
    with (pool.root / "few.conf").open("a") as file:
        file.write("MAX_JOBS = 3\n")
    script.hear("on*", 3)
    script.say("go")
    script.finish()


def test_a_slot_is_kept_for_special_jobs(pool):
    slots = "SLOT_TYPE_1 = cpus=1, memory=25%\nNUM_SLOTS_TYPE_1 = 1\n"
    slots += "SLOT_TYPE_1_START = TARGET.Special =?= true\nuse FEATURE : PartitionableSlot(2)"
    pool.add_agent("split", SIZE + slots)
    usual = Script(pool, WAITS, "queue 4")
    usual.hear("on*", 3)
    special = Script(
        pool, 'grep -E "^(Name|Memory) " .machine.ad', "+Special = true\noutput=o\nqueue"
    )
    lines = (special.finish() / "o").read_text().splitlines()
    assert sorted(lines) == ["Memory = 1024", 'Name = "slot1@split"']
    assert [job["state"] for job in usual.jobs()].count("idle") == 1
    usual.say("go")
    usual.finish()


def test_a_start_rate_and_a_load_ceiling_hold_together(pool):
    limits = "JOB_START_COUNT = 2\nJOB_START_DELAY = 1\nMAX_LOAD = 3"
    machine = Probed(pool, "paced", limits, LoadAvg=5)
    script = Script(pool, "cut -d' ' -f22 /proc/$$/stat > \"$BOX/$1\"", "queue 5")
    waits_because(script, "the load is too high")
    assert list(script.box.iterdir()) == []
    machine.set(LoadAvg=1)
    script.finish()
    hundredths = sorted(int(file.read_text()) for file in script.box.iterdir())
    assert min(hundredths[n + 2] - hundredths[n] for n in range(3)) >= 100


def test_a_job_finds_its_data_by_attribute_by_probe_and_by_path(pool):
    data = pool.folder({"genes": "acgt"})
    config = f'Site = "lab"\nSTARTD_ATTRS = $(STARTD_ATTRS) Site\nDATASET_genome = {data}'
    machine = Probed(pool, "rich", config, Mounted="false")
    lines = 'requirements = Site == "lab" && Mounted && HasDataset_genome\noutput = o\n'
    lines += "arguments = $$(Dataset_genome)\nqueue"
    script = Script(pool, 'cat "$1/genes" "$DATASET_genome/genes"', lines)
    waits_because(script, "Mounted")
    machine.set(Mounted="true")
    assert (script.finish() / "o").read_text() == "acgtacgt"


def test_a_desktop_waits_for_its_owner_to_leave_and_a_suspended_job_that_is_evicted_runs_again(
    pool,
):
    config = (
        "use POLICY : Desktop\nBackgroundLoad = 1000\nHighLoad = 1000\nPREEMPT = Fed_up =?= true"
    )
    machine = Probed(pool, "desk", config, KeyboardIdle=1)
    script = Script(pool, f"trap 'touch \"$BOX/warned\"; exit 1' TERM; {WAITS}")
    waits_because(script, "The owner is at the desk")
    machine.set(KeyboardIdle=1000)
    script.hear("on0")
    machine.set(KeyboardIdle=1)
    pool.wait_until(lambda: attempts(script) == ["suspended"], "the suspension")
    machine.set(KeyboardIdle=1, Fed_up="true")
    script.hear("warned")
    script.reach("idle")
    script.say("go")
    machine.set(KeyboardIdle=1000)
    script.finish()
    assert script.job()["attempts"] == 2


def test_a_scratch_file_that_is_locked_goes_later_and_the_next_job_starts_clean(pool):
    chattr, execute = require("chattr"), pool.folder()
    pool.add_agent("locked", f"NUM_CPUS = 1\nEXECUTE = {execute}")
    body = f"[ $1 = 1 ] && exec test ! -e stuck; touch stuck; {WAITS}"
    script = Script(pool, body, 'transfer_output_files = ""\nqueue 2')
    script.hear("on0")
    [file] = execute.rglob("stuck")
    refused = subprocess.run([chattr, "+i", file], capture_output=True).returncode
    try:
        script.say("go")
        script.finish()
        if refused:
            pytest.skip("needs root, and a file system that can lock a file")
        assert list(execute.rglob("stuck"))
    finally:
        subprocess.run([chattr, "-R", "-f", "-i", execute], capture_output=True)
    pool.wait_until(lambda: not list(execute.rglob("stuck")), "the file's removal")


def test_a_machines_rank_evicts_a_job_for_one_that_it_prefers(pool):
    pool.add_agent("picky", "NUM_CPUS = 1\nRANK = TARGET.Urgent =?= true")
    usual = Script(pool, WAITS)
    usual.hear("on0")
    Script(pool, "true", "+Urgent = true\nqueue").finish()
    usual.say("go")
    usual.finish()
    assert usual.job()["attempts"] == 2


def test_gpus_and_other_resources_are_handed_out_by_id(pool):
    libraries, source = pool.folder(), Path(__file__).with_name("fake_nvml.c")
    build = [require("gcc"), "-shared", "-fPIC", "-o", libraries / "libnvidia-ml.so.1", source]
    subprocess.run(build, check=True)
    config = SIZE + "use FEATURE : GPUs\nMACHINE_RESOURCE_Cameras = left right"
    pool.add_agent("gpu", config, LD_LIBRARY_PATH=str(libraries))
    body = f'echo $CUDA_VISIBLE_DEVICES $_CONDOR_AssignedCameras > "$BOX/ids$1"; {WAITS}'
    wish = "require_gpus = Capability >= 8 && GlobalMemoryMb == 81920 && DriverVersion == 12.4"
    large = Script(pool, body, f"request_gpus = 1\n{wish}\nrequest_cameras = 2\nqueue")
    large.hear("on0")
    others = Script(pool, body, "request_gpus = 1\nqueue 2")
    others.hear("on0")
    waits_because(others, "busy", proc=1)
    assert (large.box / "ids0").read_text() == "GPU-00000001 left,right\n"
    assert (others.box / "ids0").read_text() == "GPU-00000000\n"
    for script in (large, others):
        script.say("go")
        script.finish()

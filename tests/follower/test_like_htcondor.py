"""HTCondor's reader finds in our logs what it finds in those that HTCondor wrote."""

from pathlib import Path

import pytest

from portal.jobs import actions
from roost.protocol import Outcome, Progress, Usage
from roost.userlog.reading import LogReader

htcondor = pytest.importorskip("htcondor2")
RECORDED = Path(__file__).with_name("htcondor")
USAGE = Usage(run_seconds=8, cpu_seconds=2, peak_memory_kb=4552, disk_kb=14)
SAME = (
    *("MyType", "Type", "LogNotes", "UserNotes", "TerminatedNormally", "ReturnValue"),
    *("TerminatedBySignal", "TerminatedAndRequeued", "Checkpointed", "HoldReasonCode"),
)
# Its pool advertised GPUs, and it tells the sender of a condor_rm.
ONLY_THEIRS = {"GPUs", "Gpus", "ToE"}


def _stage(machine, state):
    machine.report(Progress(attempt=machine.attempts[0], state=state, usage=USAGE))


def _retry(sim, machine, batch):
    for _ in range(2):
        machine.end(exit_code=3, usage=USAGE)


def _hold(sim, machine, batch):
    _stage(machine, "running")
    for action in (actions.hold, actions.release):
        sim.do(action, sim.user, batch)
    sim.do(actions.remove, sim.user, batch)


def _remove(sim, machine, batch):
    if machine.claims:
        _stage(machine, "running")
    sim.do(actions.remove, sim.user, batch)


def _vacate(sim, machine, batch):
    for state in ("running", "suspended", "running"):
        _stage(machine, state)
    machine.end(outcome=Outcome.EVICTED, usage=USAGE)
    sim.wait(1)
    _stage(machine, "running")


def _end(**fields):
    return lambda sim, machine, batch: machine.end(**{"usage": USAGE, **fields})


SCENARIOS = {
    "ok": ("submit_event_notes = note1\nsubmit_event_user_notes = note2", _end()),
    "sig": ("submit_event_user_notes = only", _end(signal=9)),
    "retry": ("max_retries = 1", _retry),
    "subheld": ("hold = true", _remove),
    "hold": ("", _hold),
    "rm": ("", _remove),
    "vac": ("", _vacate),
    "missing": ("transfer_output_files = nope", _end(missing=["nope"])),
    "exithold": ("on_exit_hold = true", _end()),
    "noexe": ("", _end(outcome=Outcome.START_FAILED, message="No such file.", usage=None)),
}


def read(path):
    """HTCondor reports memory when it pleases, and leaves some starts of a transfer out."""
    with htcondor.JobEventLog(str(path)) as log:
        events = [dict(each) for each in log.events(0)]
    return [each for each in events if each["EventTypeNumber"] != 6 and each.get("Type") != 2]


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_events_and_their_fields_are_htcondors(desk, sim, name):
    settings, act = SCENARIOS[name]
    machine = sim.machine()
    act(sim, machine, desk.submit(f"{settings}\nqueue"))
    desk.follow()
    ours, theirs = read(desk.folder / "job.log"), read(RECORDED / f"{name}.log")

    def facts(events):
        return [{key: each[key] for key in SAME if key in each} for each in events]

    if name == "missing":  # its starter's own code for the fault differs from that of the hold
        theirs[-3]["HoldReasonCode"] = 12
    assert facts(ours) == facts(theirs)
    for our, their in zip(ours, theirs, strict=True):
        assert their.keys() - our.keys() <= ONLY_THEIRS


def test_the_figures_are_read_back_however_wide(desk, sim):
    machine = sim.machine(memory=10**6)
    desk.submit("request_memory = 2GB\nqueue")
    machine.end(usage=Usage(run_seconds=10**5, cpu_seconds=90_061, disk_kb=10**11))
    desk.follow()
    ended = read(desk.folder / "job.log")[-1]
    assert (ended["DiskUsage"], ended["Memory"], ended["CpusUsage"]) == (10**11, 2048, 0.9)
    assert ended["RunRemoteUsage"] == "Usr 1 01:01:01, Sys 0 00:00:00"


def test_a_reason_stays_one_line_of_text(desk, sim):
    batch = desk.submit()
    sim.do(actions.hold, sim.user, batch, reason="é\n...\n005 (001.000.000) 2026-01-01 00:00:00 x")
    desk.follow()
    _, held = read(desk.folder / "job.log")
    assert held["HoldReason"] == "Held by alice: é ... 005 (001.000.000) 2026-01-01 00:00:00 x"


@pytest.mark.parametrize("log", sorted(RECORDED.glob("*.log")), ids=lambda log: log.stem)
def test_our_reader_reads_htcondors_logs(log):
    with htcondor.JobEventLog(str(log)) as theirs:
        expected = [(each.type, each.cluster, each["EventTime"]) for each in theirs.events(0)]
    ours = LogReader(log).read()
    assert [(each.code, each.batch, each.time.isoformat()) for each in ours] == expected

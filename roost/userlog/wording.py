"""Words the feed's events as HTCondor would. Its readers match these texts to the letter."""

import re
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from roost.feed_records import JobEvent, Run, WorkflowNews
from roost.reasons import Reason

from .reading import UNDELIVERED, Code

Running = dict[int, tuple[int, bool]]  # by proc: the attempt last logged, and whether suspended
_LONGEST_LINE = 4000
_CONTROLS = re.compile(r"\s*[\x00-\x1f\x7f-\x9f\u2028\u2029]+\s*")
_MACHINE_FAULTS = (Reason.START_FAILED, Reason.INPUT_FAILED, Reason.OUTPUT_FAILED)
_HOLD_CODES = {reason.value: reason.hold_code for reason in Reason}


class Worded(NamedTuple):
    code: Code
    at: datetime
    text: str

    def of_jobs(self, batch: int, procs: range) -> list[str]:
        head = f"{self.code:03} ({batch:03}."
        tail = f".000) {self.at.astimezone():%Y-%m-%d %H:%M:%S} {self.text}\n...\n"
        return [f"{head}{proc:03}{tail}" for proc in procs]


def word(event: JobEvent, portal: str, running: Running) -> Iterator[Worded]:
    """`portal` is its host and port. This keeps `running` up to date."""
    if event.run:
        yield from _of_attempt(event, event.run, running)
    reason = _line(event.message)
    if event.kind == "submitted":
        node = [f"DAG Node: {event.node}"] if event.node else []
        yield _submitted(event.at, portal, [*node, *event.notes][:2])
    elif event.kind == "held" and event.reason_code != Reason.SUBMITTED_HELD:
        text = f"Job was held.\n\t{reason or 'Reason unspecified'}\n\t{_codes(event)}"
        yield Worded(Code.HELD, event.at, text)
    elif event.kind == "released":
        yield Worded(Code.RELEASED, event.at, f"Job was released.\n\t{reason or 'Released.'}")
    elif event.kind == "removed" or (event.kind in ("completed", "failed") and not event.run):
        # A workflow's job may end without running, and its submit event must get an answer.
        yield Worded(Code.ABORTED, event.at, f"Job was aborted.\n\t{reason or 'Removed.'}")


def undelivered(at: datetime, portal: str, message: str) -> Worded:
    return Worded(Code.REMOTE_ERROR, at, f"{UNDELIVERED} {portal}:\n\t{_line(message)}")


def workflow_start(at: datetime, portal: str) -> list[Worded]:
    """Scripts know a workflow by the log of DAGMan's own job."""
    executing = Worded(Code.EXECUTE, at, f"Job executing on host: <{portal}>")
    return [_submitted(at, portal, ()), executing]


def workflow_end(at: datetime, workflow: WorkflowNews) -> Worded:
    if workflow.removed:
        return Worded(Code.ABORTED, at, "Job was aborted.\n\tThe workflow was removed.")
    code = 1 if workflow.exit_code is None else workflow.exit_code
    lines = [f"(1) Normal termination (return value {code})", *_spent({"Run": 0, "Total": 0}, 0)]
    return Worded(Code.TERMINATED, at, "\n\t".join(["Job terminated.", *lines]))


def _submitted(at: datetime, portal: str, notes: Iterable[str]) -> Worded:
    lines = "".join(f"\n    {_line(note)}" for note in notes)
    return Worded(Code.SUBMIT, at, f"Job submitted from host: <{portal}>{lines}")


def _of_attempt(event: JobEvent, run: Run, running: Running) -> Iterator[Worded]:
    attempt, was_suspended = running.pop(event.proc, (0, False))
    is_fault = event.reason_code in _MACHINE_FAULTS
    if attempt != run.number:
        if not (run.started or run.exited or is_fault):
            return
        was_suspended = False
        yield from _start(event, run)
    if event.kind not in ("running", "suspended"):
        yield from _end(event, run, is_fault)
        return
    running[event.proc] = run.number, event.kind == "suspended"
    if event.kind == "suspended" and not was_suspended:
        text = "Job was suspended.\n\tNumber of processes actually suspended: 1"
        yield Worded(Code.SUSPENDED, event.at, text)
    elif event.kind == "running" and was_suspended:
        yield Worded(Code.UNSUSPENDED, event.at, "Job was unsuspended.")


def _start(event: JobEvent, run: Run) -> Iterator[Worded]:
    started = max(run.claimed, min(run.started or event.at, event.at))
    machine = _line(run.machine)
    host = f"<{machine}:0?alias={machine}>"
    if not event.in_place:
        text = f"Started transferring input files\n\tTransferring to host: {host}"
        yield Worded(Code.FILE_TRANSFER, run.claimed, text)
        if event.reason_code == Reason.INPUT_FAILED:
            return
        yield Worded(Code.FILE_TRANSFER, started, "Finished transferring input files")
    slot = f"SlotName: {run.slot}@{machine}"
    sizes = f"Cpus = {run.cpus}\n\tDisk = {run.disk_kb}\n\tMemory = {run.memory_mb}"
    yield Worded(Code.EXECUTE, started, f"Job executing on host: {host}\n\t{slot}\n\t{sizes}")


def _end(event: JobEvent, run: Run, is_fault: bool) -> Iterator[Worded]:
    at, reason = event.at, _line(event.message)
    if run.peak_memory_kb:
        text = (
            f"Image size of job updated: {run.peak_memory_kb}\n"
            f"\t{_peak_mb(run)}  -  MemoryUsage of job (MB)\n"
            f"\t{run.peak_memory_kb}  -  ResidentSetSize of job (KB)"
        )
        yield Worded(Code.IMAGE_SIZE, at, text)
    if run.exited and not event.in_place:
        yield Worded(Code.FILE_TRANSFER, at, "Started transferring output files")
        if not is_fault:
            yield Worded(Code.FILE_TRANSFER, at, "Finished transferring output files")
    if is_fault:
        text = f"Error from starter on {run.slot}@{_line(run.machine)}:\n\t{reason}"
        yield Worded(Code.REMOTE_ERROR, at, f"{text}\n\t{_codes(event)}")
    if event.kind in ("completed", "failed"):
        yield Worded(Code.TERMINATED, at, _terminated(run, at))
    elif event.kind == "retried":
        lines = ["(0) Job terminated and was requeued", *_used(run), *_exit(run), reason]
        yield Worded(Code.EVICTED, at, "\n\t".join(["Job was evicted.", *lines]))
    elif is_fault or not run.exited or event.kind == "evicted":
        why = [reason] if reason and (is_fault or event.kind == "evicted") else []
        lines = ["(0) CPU times", *_used(run), *why, *_resources(run, at)]
        yield Worded(Code.EVICTED, at, "\n\t".join(["Job was evicted.", *lines]))


def _terminated(run: Run, at: datetime) -> str:
    lines = ["Job terminated.", *_exit(run), *_used(run, with_total=True), *_resources(run, at)]
    how = f"signal {run.signal}" if run.signal else f"exit-code {run.exit_code or 0}"
    when = f"{at.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return "\n\t".join(lines) + f"\n\n\tJob terminated of its own accord at {when} with {how}."


def _exit(run: Run) -> list[str]:
    if run.signal:
        return [f"(0) Abnormal termination (signal {run.signal})", "(0) No core file"]
    return [f"(1) Normal termination (return value {run.exit_code or 0})"]


def _used(run: Run, with_total: bool = False) -> list[str]:
    total = {"Total": int(run.total_cpu_seconds)} if with_total else {}
    return _spent({"Run": int(run.cpu_seconds), **total}, sum(each.size for each in run.results))


def _spent(cpu_seconds: dict[str, int], sent: int) -> list[str]:
    """Machines report one CPU time, and not the bytes that a job received."""
    times, sizes = [], []
    for span, seconds in cpu_seconds.items():
        used = f"{seconds // 86400} {seconds // 3600 % 24:02}:{seconds // 60 % 60:02}"
        times += [
            f"\tUsr {used}:{seconds % 60:02}, Sys 0 00:00:00  -  {span} Remote Usage",
            f"\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} Local Usage",
        ]
        sizes += [f"{sent}  -  {span} Bytes Sent By Job", f"0  -  {span} Bytes Received By Job"]
    return times + sizes


def _resources(run: Run, at: datetime) -> list[str]:
    """A reader finds the columns by the heading's, so all rows widen with the widest figure."""
    cpus = run.cpu_seconds / run.run_seconds if run.run_seconds else 0
    rows: dict[str, tuple[object, ...]] = {
        "Partitionable Resources": ("Usage", "Request", "Allocated"),
        "   Cpus": (f"{round(cpus, 2):g}", run.cpus, run.cpus),
        "   Disk (KB)": (run.used_disk_kb, run.disk_kb, run.disk_kb),
        "   Memory (MB)": (_peak_mb(run), run.memory_mb, run.memory_mb),
        "   TimeExecute (s)": (round(run.run_seconds), "", ""),
        "   TimeSlotBusy (s)": (max(0, round((at - run.claimed).total_seconds())), "", ""),
    }
    width = max(8, len(str(max(run.used_disk_kb, run.disk_kb, run.memory_mb, _peak_mb(run)))))
    return [
        f"{name:<23} : {used:>{width}} {asked:>{width}} {given:>{max(width, 9)}} "
        for name, (used, asked, given) in rows.items()
    ]


def _peak_mb(run: Run) -> int:
    return -(-run.peak_memory_kb // 1024)


def _codes(event: JobEvent) -> str:
    return f"Code {_HOLD_CODES.get(event.reason_code, 0)} Subcode {event.reason_subcode}"


def _line(text: str) -> str:
    """Text that can neither end its event nor begin another."""
    return _CONTROLS.sub(" ", text).strip()[:_LONGEST_LINE]

"""What a description puts into a job's ad, spelled as HTCondor's tools show it."""

import re
from collections.abc import Iterable

from roost.classad import literal
from roost.condor_version import VERSION

from . import paths
from .job import Job
from .step import Step

AdText = dict[str, str]
_ZERO = (
    *("CommittedSlotTime", "CommittedSuspensionTime", "CommittedTime", "CumulativeSlotTime"),
    *("CumulativeSuspensionTime", "CurrentHosts", "ExitStatus", "JobNotification", "NumCkpts"),
    *("LastSuspensionTime", "NumJobCompletions", "NumJobStarts", "NumRestarts", "NumSystemHolds"),
    *("TotalSuspensions", "JobSubmitMethod"),
)
_NO_TIME = (
    *("CumulativeRemoteSysCpu", "CumulativeRemoteUserCpu", "RemoteSysCpu", "RemoteUserCpu"),
    "RemoteWallClockTime",
)
NEW_JOB = {
    **dict.fromkeys(_ZERO, "0"),
    **dict.fromkeys(_NO_TIME, "0.0"),
    **dict.fromkeys(("MinHosts", "MaxHosts", "ImageSize"), "1"),
    **dict.fromkeys(("ExitBySignal", "LeaveJobInQueue"), "false"),
    "MyType": '"Job"',
    "TargetType": '"Machine"',
    "CondorVersion": literal(VERSION),
    "WhenToTransferOutput": '"ON_EXIT"',
}
# An attribute here -> those that it is made from.
_MADE_FROM = {
    "args": {"arguments"},
    "userlog": {"iwd"},
    "requirements": {"platformrequirements", "requestgpus"},
    "jobnotification": {"notification"},
}
_NOTIFICATIONS = {'"always"': "1", '"complete"': "2", '"error"': "3", '"start"': "4"}
_SPECIAL = re.compile(r"[\s']+")


def of(step: Step, batch: int, proc: int) -> AdText:
    """To lie over NEW_JOB. Raises DescriptionError."""
    job = step.job(batch, proc)
    folder = paths.forward(job.directory)
    ad = {
        "Environment": literal(_joined(f"{name}={text}" for name, text in job.environment.items())),
        "JobSubmitFile": literal(step.record.file),
        **job.ad,
        "Requirements": _requirements(job),
    }
    ad.pop("PlatformRequirements", None)
    if job.transfer_executable or job.should_transfer_files == "NO":
        ad["Cmd"] = literal(paths.normalise(paths.forward(job.executable), folder))
    if job.log:
        start = paths.normalise(job.initialdir, folder)
        ad["UserLog"] = literal(paths.normalise(paths.forward(job.log), start))
    if "Arguments" not in job.custom_attributes:
        values = step.values(batch, proc)
        typed = values.get("arguments")
        del ad["Arguments"]
        if typed and not typed.startswith('"') and not values.get("shell"):
            ad["Args"] = literal(" ".join(job.arguments))
        else:
            ad["Arguments"] = literal(_joined(job.arguments))
    if code := _NOTIFICATIONS.get(ad.get("Notification", "").lower()):
        ad["JobNotification"] = code
    if "RequestGpus" in ad:
        ad["RequestGPUs"] = ad.pop("RequestGpus")
    return ad


def varying(step: Step) -> frozenset[str]:
    """The lower-cased names of the attributes that may differ between a step's jobs."""
    made = {name for name, sources in _MADE_FROM.items() if sources & step.varying}
    return step.varying | made | {"environment"}


def _requirements(job: Job) -> str:
    own, platform = job.ad.get("Requirements"), job.ad.get("PlatformRequirements")
    clauses = [own, platform, "TARGET.Disk >= RequestDisk", "TARGET.Memory >= RequestMemory"]
    if "RequestGpus" in job.ad:
        clauses.append("TARGET.GPUs >= RequestGPUs")
    return " && ".join(f"({clause})" for clause in clauses if clause)


def _joined(words: Iterable[str]) -> str:
    """HTCondor quotes only a word's spaces and quotes, as in a' 'b."""
    return " ".join(_SPECIAL.sub(_quoted, word) or "''" for word in words)


def _quoted(found: re.Match[str]) -> str:
    return "'" + found[0].replace("'", "''") + "'"

"""The command and the environment of a claim, and what to say when they will not start."""

import os
import shutil
from functools import lru_cache

from msgspec import Struct

from agent.platforms.base import Image, Launch, Platform, Sink, StartFailure
from agent.sandbox import JOB_AD, MACHINE_AD
from roost.job_environment import SCRATCH_VARIABLES, THREAD_VARIABLES
from roost.protocol import AdText, Claim

NETWORK_VARIABLES = ("http_proxy", "https_proxy", "no_proxy", "ssl_cert_file")
NO_GPUS = {
    "CUDA_VISIBLE_DEVICES": "10000",
    "GPU_DEVICE_ORDINAL": "10000",
    "NVIDIA_VISIBLE_DEVICES": "none",
}


class Grant(Struct, frozen=True):
    """What the machine gives one claim, besides cores, memory and disk."""

    variables: dict[str, str] = {}  # the job's own environment overrides them
    attributes: AdText = {}  # added to its .machine.ad
    folders: list[str] = []  # data sets, which a container must have mounted
    gpus: list[str] = []  # by id


def grant_nothing(claim: Claim) -> Grant:
    return Grant()


@lru_cache(maxsize=32)
def _defaults(cpus: int, search_path: str) -> dict[str, str]:
    threads = dict.fromkeys(THREAD_VARIABLES, str(max(cpus, 1)))
    return {"PATH": search_path, "BATCH_SYSTEM": "HTCondor", **threads, **NO_GPUS}


def environment(claim: Claim, grant: Grant, sandbox: str, search_path: str) -> dict[str, str]:
    return {
        **_defaults(claim.cpus, search_path),
        **dict.fromkeys(SCRATCH_VARIABLES, sandbox),
        **grant.variables,
        **claim.environment,
        # A job that is submitted from within a job, with getenv, carries stale ones of these.
        "_CONDOR_SCRATCH_DIR": sandbox,
        "_CONDOR_JOB_IWD": claim.in_place.directory if claim.in_place else sandbox,
        "_CONDOR_JOB_AD": f"{sandbox}{os.sep}{JOB_AD}",
        "_CONDOR_MACHINE_AD": f"{sandbox}{os.sep}{MACHINE_AD}",
        "_CONDOR_SLOT": claim.slot_name,
    }


def download_environment(claim: Claim, sandbox: str) -> dict[str, str]:
    """The agent trusts what the downloader leaves, so a job's LD_PRELOAD must not reach it."""
    own = claim.environment.items()
    network = {name: value for name, value in own if name.lower() in NETWORK_VARIABLES}
    return {**network, "_CONDOR_SCRATCH_DIR": sandbox}


def program_path(claim: Claim, sandbox: str, search_path: str) -> str:
    if claim.executable_transferred:
        return f"{sandbox}/{claim.executable}"
    nearby = os.path.join(claim.in_place.directory if claim.in_place else sandbox, claim.executable)
    if os.path.dirname(claim.executable) or os.path.lexists(nearby):
        return nearby
    return shutil.which(claim.executable, path=claim.environment.get("PATH", search_path)) or nearby


def for_job(
    claim: Claim,
    grant: Grant,
    sandbox: str,
    logs: tuple[str, str],
    platform: Platform,
    python: str | None,
    again: bool,
) -> Launch:
    variables = environment(claim, grant, sandbox, platform.job_path)
    directory, stdout, stderr = sandbox, Sink(logs[0]), Sink(logs[1])
    if claim.enters:
        directory = os.path.join(sandbox, *claim.enters.split("/"))
    if place := claim.in_place:
        directory = place.directory
        stdout = Sink(place.stdout, as_job=True, append=again) if place.stdout else stdout
        stderr = Sink(place.stderr, as_job=True, append=again) if place.stderr else stderr
    errors = None if claim.merge_stderr or stdout == stderr else stderr
    if image := _image(claim, grant, sandbox):
        if "PATH" not in claim.environment:
            del variables["PATH"]  # the image has its own
        argv = _command_in_image(claim, sandbox)
    else:
        program = program_path(claim, sandbox, platform.job_path)
        argv = platform.command(program, claim.arguments, variables["PATH"], python)
    return Launch(argv, variables, directory, stdout, errors, claim.stdin, image)


def image_notes(sandbox: str) -> str:
    return f"{sandbox}.image"


def _image(claim: Claim, grant: Grant, sandbox: str) -> Image | None:
    if not (asked := claim.image):
        return None
    return Image(
        asked.name if "://" in asked.name else os.path.join(sandbox, asked.name),
        *(sandbox, image_notes(sandbox), grant.folders, grant.gpus),
        keeps_entrypoint=asked.keeps_entrypoint,
        pull_always=asked.pull_always,
    )


def _command_in_image(claim: Claim, sandbox: str) -> list[str]:
    """What is not in the sandbox is for the image to find, and so is Python."""
    if not (program := claim.executable):
        return claim.arguments
    if os.path.lexists(nearby := os.path.join(sandbox, program)):
        program = nearby
    return [*(["python3"] if program.lower().endswith(".py") else []), program, *claim.arguments]


def explain(failure: StartFailure, claim: Claim, sandbox: str, platform: Platform) -> str:
    if failure.detail:
        return failure.detail
    cause = os.strerror(failure.errno)
    rights = ""
    if platform.switches_accounts and isinstance(OSError(failure.errno, ""), PermissionError):
        rights = " Each job has an account of its own here, with the rights of any stranger."
    match failure.step:
        case "program":
            program = program_path(claim, sandbox, platform.job_path)
            return f'"{claim.executable}" {platform.explain(program, failure.errno)}'
        case "directory":
            folder = claim.in_place.directory if claim.in_place else sandbox
            return f'The job cannot enter its folder "{folder}": {cause}.{rights}'
        case "stdin":
            return f'The job cannot read its input "{claim.stdin}": {cause}.{rights}'
        case "logs" if claim.in_place:
            names = " or ".join(
                f'"{p}"' for p in (claim.in_place.stdout, claim.in_place.stderr) if p
            )
            return f"The job cannot write to {names or 'its log'}: {cause}.{rights}"
    return f"The machine could not set up the job's {failure.step}: {cause}."

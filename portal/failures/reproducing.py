"""Works out again what an attempt started from. Callers have checked that the reader owns it."""

import msgspec

from portal.jobs import access, ads, definitions
from portal.jobs.models import Attempt, Batch, Job, Output, OutputKind, job_id
from portal.leavers.models import is_inherited
from portal.refusals import Refusal
from portal.storage import folders
from portal.workflows.folder import seen_by
from roost.classad import Ad
from roost.failure_records import Download, Reproduction
from roost.protocol import Advert, InputFile
from roost.submit import staging
from roost.submit.edits import edited
from roost.submit.findings import DescriptionError


def reproduction(batch: Batch, proc: int, number: int | None = None) -> Reproduction:
    """Of the newest attempt by default or, if there is none, of the one to come."""
    access.check_proc(batch, proc)
    key, name = job_id(batch.pk, proc), f"{batch.pk}.{proc}"
    step = batch.steps.defer("definition").filter(first__lte=proc).latest("first")
    row = Job.objects.filter(pk=key).first()
    tries = Attempt.objects.filter(job=key).select_related("machine").order_by("-number")
    attempt = (tries.filter(number=number) if number else tries).first()
    if number and not attempt:
        raise Refusal(f"Job {name} has no attempt {number}.", code="no_such_attempt", status=404)
    version = attempt.version if attempt else row.version if row else None
    view = folders.view(definitions.folder_of(step, version))
    if step.node is not None:
        view = seen_by(view, batch.pk, step.node, proc)
    try:
        job = definitions.of(step, version).job(batch.pk, proc)
        job = edited(job, step.edits, row.edits if row else None)
        job = staging.bind(job, Ad.from_text(job.ad), Ad(), attempt.filled if attempt else None)
        files = staging.stage(staging.with_real_initialdir(job, view), view)
    except (DescriptionError, staging.StagingError) as error:
        message = f"Job {name} has not reached a machine, and cannot be laid out. {error}"
        raise Refusal(message, code="cannot_prepare", status=409) from None
    ad = ads.overlaid(job.ad, step.edits, (row and row.edits) or {}, _sizes(attempt))
    cpus = Ad.from_text(ad).evaluate("RequestCpus")
    return Reproduction(
        job=name,
        attempt=attempt.number if attempt else 0,
        machine=attempt.machine.name if attempt else "",
        system=_system(attempt.machine.advert) if attempt else "",
        cpus=cpus if isinstance(cpus, int) else 1,
        executable=files.executable,
        executable_transferred=files.executable_transferred,
        arguments=list(job.arguments),
        environment={} if is_inherited(batch) else job.environment,
        stdin=files.stdin,
        directory=files.in_place.directory if files.in_place else None,
        enters=job.enters or "",
        image=files.image.name if files.image else None,
        files=files.inputs,
        restored=_checkpoint(key, attempt.restored if attempt else 0),
        directories=files.directories,
        downloads=[Download(each.path, each.url) for each in files.urls],
        ad=ad,
    )


def _sizes(attempt: Attempt | None) -> dict[str, str]:
    if attempt is None:
        return {}
    return {
        "RequestCpus": str(attempt.cpus),
        "RequestMemory": str(attempt.memory_mb),
        "RequestDisk": str(attempt.disk_kb),
        "NumJobStarts": str(attempt.number - 1),
    }


def _system(advert: str) -> str:
    ad = msgspec.json.decode(advert, type=Advert).ad if advert else {}
    return ad.get("OpSys", "").strip('"')


def _checkpoint(job: int, number: int) -> list[InputFile]:
    saved = Output.objects.filter(
        attempt__job=job, attempt__number=number, kind=OutputKind.CHECKPOINT
    )
    return [InputFile(*row) for row in saved.values_list("path", "sha256", "size", "executable")]

"""Gives jobs a past without a dispatcher: attempts, logs and results."""

import secrets

from django.utils import timezone

from portal import db
from portal.jobs import moves
from portal.jobs.models import Attempt, Job, LogChunk, Output, job_id
from portal.jobs.moves import Cause, Move
from portal.pool.models import Machine
from portal.storage import blobs


def start(batch, proc, machine="node", **fields):
    found, _ = Machine.objects.get_or_create(
        name=machine, defaults={"owner": batch.owner, "credential_digest": machine}
    )
    with db.write():
        for step in batch.steps.all():
            moves.make_rows(step.pk, proc + 1)
        assert moves.apply(Move.CLAIM, batch.pk, [proc])
        job = Job.objects.get(pk=job_id(batch.pk, proc))
        share = {"slot": 1, "cpus": 1, "memory_mb": 128, "disk_kb": 1} | fields
        return Attempt.objects.create(
            id=secrets.token_hex(16),
            job=job,
            number=job.attempts,
            machine=found,
            slot_name=f"slot1_{proc + 1}",
            state="running",
            claimed=timezone.now(),
            **share,
        )


def log(attempt, offset, data, stream="stdout"):
    LogChunk.objects.create(attempt=attempt, stream=stream, offset=offset, data=data)


def end(attempt, move=Move.COMPLETE, files=(), stdout=b"", reason="", **fields):
    """`files` are (sandbox path, destination, content); a content of None is a directory."""
    with db.write():
        for path, destination, content in files:
            Output.objects.create(
                attempt=attempt,
                kind="directory" if content is None else "file",
                path=path,
                destination=destination,
                sha256="" if content is None else blobs.put_rows([content])[0],
                size=len(content or b""),
                executable=(content or b"").startswith(b"#!"),
            )
        attempt.log_chunks.all().delete()
        ending = {"state": "ended", "ended": timezone.now(), "reported": True, "exit_code": 0}
        if stdout:
            ending |= {"stdout_sha256": blobs.put_rows([stdout])[0], "stdout_size": len(stdout)}
        Attempt.objects.filter(pk=attempt.pk).update(**ending | fields)
        code = {Move.HOLD: "output_failed", Move.FAIL: "exit_code"}.get(move, "")
        moves.apply(move, attempt.job.batch_id, [attempt.job.proc], Cause(code, reason))


def run(batch, proc, *arguments, **options):
    end(start(batch, proc), *arguments, **options)

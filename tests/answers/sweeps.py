"""Batches whose jobs have written given files, with no dispatcher."""

import struct
import zlib

from portal.jobs import submission
from portal.jobs.moves import Move
from roost.submit.source import Source
from tests.api import history
from tests.pages.batches import SCRIPT, upload


def sweep(owner, queue, files=None, more=""):
    folder = upload(owner, {"run.sh": SCRIPT, **(files or {})})
    return submission.submit(owner, folder, Source(f"executable = run.sh\n{more}\nqueue {queue}"))


def wrote(batch, proc, files=None, stdout="", failed=False, **fields):
    outputs = [(name, name, _bytes(content)) for name, content in (files or {}).items()]
    move = Move.FAIL if failed else Move.COMPLETE
    fields = {"outcome": "exited", "exit_code": int(failed)} | fields
    history.run(batch, proc, move, outputs, _bytes(stdout), **fields)
    batch.refresh_from_db()


def _bytes(content):
    return content.encode() if isinstance(content, str) else content


def table(api, batch, **query):
    return api.get(f"batches/{batch.pk}/table/", **query)


def column(api, batch, name, **query):
    return [row["values"][0] for row in table(api, batch, column=name, **query)["rows"]]


def choose(api, batch, sources, status=200):
    answer = api.client.put(f"/api/v1/batches/{batch.pk}/table/sources/", {"sources": sources})
    assert answer.status_code == status, answer.content
    return answer.json()


def png(shade=0):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes([0, shade])))
    return b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND", b"")

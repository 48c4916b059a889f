"""A job's output, as it is written."""

import codecs

from django.http import QueryDict

from portal.accounts.models import User
from portal.jobs import access, logs
from portal.jobs.models import job_id
from portal.jobs.notify import Change
from portal.live.feeds import Message
from portal.pages import query
from roost.protocol import Stream

TAIL_BYTES = 128 * 1024


class LogFeed:
    """Sends the end of a stream and then what is added. With `start`, the text begins anew."""

    def __init__(self, asked: QueryDict, batch: int, proc: int) -> None:
        self._batch, self._proc = batch, proc
        self._stream: Stream = "stderr" if asked.get("stream") == "stderr" else "stdout"
        self._chosen = query.number(asked, "attempt")
        self._reached: tuple[int, int] | None = None  # an attempt, and an offset in its stream
        # A character may be split between two pieces.
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def follows(self, change: Change) -> bool:
        if change.kind == "log":
            return job_id(self._batch, self._proc) in change.ids
        return change.kind == "batch" and self._batch in change.ids

    def advance(self, user: User) -> Message:
        source = access.owned_batch(user, self._batch), self._proc, self._stream
        offset = self._reached[1] if self._reached else -TAIL_BYTES
        piece = logs.read(*source, offset, self._chosen, TAIL_BYTES)
        message: Message = {}
        if (piece.attempt, piece.offset) != self._reached or piece.end < piece.size:
            if self._reached:  # another attempt, or more was written than a page can show
                piece = logs.read(*source, -TAIL_BYTES, self._chosen, TAIL_BYTES)
            self._decoder.reset()
            message["start"] = piece.offset
        self._reached = piece.attempt, piece.end
        text = self._decoder.decode(piece.data, final=not piece.open)
        return message | {"text": text, "attempt": piece.attempt, "open": piece.open}

"""condor_wait. It reads only the user log, which the follower writes."""

import re
import sys
import time

from roost import follower
from roost.userlog.reading import UNDELIVERED, Code, LogEvent, LogReader

from .console import Failure, complain, say, write
from .flags import DEBUG, Arguments, Command, Misuse

_JOB = re.compile(r"([0-9]+)(?:\.([0-9]+))?(?:\.[0-9]+)?")
_POLL_SECONDS = 0.1
_RESUME_SECONDS = 5
_ENDINGS = {Code.TERMINATED: "completed", Code.ABORTED: "aborted"}
_ISO_DATE = re.compile(r"(?<=\) )\d{4}-(\d\d)-(\d\d)")


class _Tally:
    def __init__(self, arguments: Arguments) -> None:
        self.waiting: set[tuple[int, int]] = set()
        self.ended = 0
        self._status, self._echo = arguments.has("status"), arguments.last("echo")
        if self._echo and self._echo.modifiers.upper() not in ("", "ISO_DATE"):
            raise Misuse(f"Error: unrecognized argument -echo:{self._echo.modifiers}")
        self._job: tuple[int, ...] = ()
        for word in arguments.words[1:]:
            if self._job or not (found := _JOB.fullmatch(word)):
                raise Misuse(f"Couldn't understand job number: {word}")
            self._job = tuple(int(part) for part in found.groups() if part)

    def note(self, event: LogEvent) -> None:
        job, told = (event.batch, event.proc), ""
        if job[: len(self._job)] != self._job:
            return
        if event.code == Code.SUBMIT:
            self.waiting.add(job)
            told = "submitted"
        elif event.code == Code.EXECUTE:
            told = f"executing on host {event.text.partition(': ')[2]}"
        elif event.code == Code.REMOTE_ERROR and event.text.startswith(UNDELIVERED):
            complain(f"WARNING: {event.raw.splitlines()[1].strip()}")
        elif event.code in _ENDINGS:
            self.waiting.discard(job)
            self.ended += 1
            told = _ENDINGS[Code(event.code)]
        if self._echo:
            write(event.raw if self._echo.modifiers else _ISO_DATE.sub(r"\1/\2", event.raw, 1))
        if self._status and told:
            say(f"{event.batch}.{event.proc}.0 {told}")


def _run(arguments: Arguments) -> int:
    if not arguments.words:
        raise Misuse("Error: Name a user log.")
    wanted, seconds = arguments.number("num", 1), arguments.number("wait")
    log, tally = LogReader(arguments.words[0]), _Tally(arguments)
    started = resumed = time.monotonic()
    while True:
        try:
            events = log.read()
        except OSError as error:
            raise Failure(f"Couldn't open {arguments.words[0]}: {error.strerror}") from None
        for event in events:
            tally.note(event)
            if tally.ended == wanted:
                say(f"Specifed number of jobs ({wanted}) done.")  # spelled as scripts expect it
                return 0
        if not (tally.waiting or wanted or arguments.has("allevents")):
            say("All jobs done.")
            return 0
        now = time.monotonic()
        if seconds is not None and now - started >= seconds:
            say("Time expired.")
            return 1
        if now - resumed > _RESUME_SECONDS:
            follower.resume()
            resumed = now
        sys.stdout.flush()
        time.sleep(_POLL_SECONDS)


WAIT = Command(
    _run,
    "[options] LOG [BATCH | BATCH.PROC]",
    {
        "wait SECONDS": "Give up after so long, with exit code 1.",
        "num N": "Wait only until N jobs have ended.",
        "status": "Say when a job is submitted, starts and ends.",
        "echo:": "Print the events. -echo:ISO_DATE keeps their years.",
        "allevents": "Go on after all jobs have ended.",
        **DEBUG,
    },
)

"""condor_tail and condor_transfer_data."""

import codecs
import sys

from roost.client import RoostError

from . import choosing
from .choosing import Choice
from .console import Failure, say, write
from .flags import ADDRESSING, DEBUG, IGNORED, Arguments, Command, Misuse

_TAIL_BYTES = 1024


def _tail(arguments: Arguments) -> None:
    if not arguments.words or not choosing.is_id(arguments.words[0]):
        raise Misuse("Job ID not specified.")
    batch, _, proc = arguments.words[0].partition(".")
    job, stderr = f"{batch}.{proc or 0}", arguments.has("stderr")
    if files := arguments.words[1:]:
        raise Failure(f"Failed to peek at {files[0]}: only a job's output and errors can be read.")
    if arguments.has("no-stdout") and not stderr:
        return
    last = arguments.number("maxbytes", 1) or _TAIL_BYTES
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    with choosing.connect() as client:
        try:
            for piece in client.tail(job, follow=arguments.has("follow"), stderr=stderr, last=last):
                if sys.stdout.isatty():
                    write(decode(piece).replace("\r\n", "\n"))
                else:
                    sys.stdout.buffer.write(piece)
                sys.stdout.flush()
        except RoostError as error:
            if error.status != 404:
                raise
            raise Failure(f"No such job: {job}") from None


def _transfer_data(arguments: Arguments) -> None:
    choice = Choice.read(arguments)
    if not (choice.names_any or choice.constraints or arguments.has("all")):
        raise Misuse("You did not specify any jobs")
    with choosing.connect() as client:
        batches = sorted({run.batch for run in choice.runs(client, ["ClusterId"])})
        say("Fetching data files...")
        for batch in batches:
            client.following.add(batch)
        if batches and not client.following.catch_up(*batches):
            problems = (each.problem for each in client.following.list() if each.batch in batches)
            raise Failure("ERROR: Not all files have arrived. " + " ".join(filter(None, problems)))


TAIL = Command(
    _tail,
    "[options] BATCH.PROC",
    {
        "f|ollow": "Go on until the job ends.",
        "maxbytes N": f"Start so many bytes from the end. The default is {_TAIL_BYTES}.",
        "stderr": "Its errors, in place of its output.",
        "no-stdout": "Not its output.",
        "auto-retry": IGNORED,
        **ADDRESSING,
        **DEBUG,
    },
)
TRANSFER_DATA = Command(
    _transfer_data,
    "[options] [BATCH | BATCH.PROC | USER]...",
    {**choosing.CONSTRAINT, "a|ll": "All your jobs.", **ADDRESSING, **DEBUG},
)

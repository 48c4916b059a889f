"""What each parser must do with any bytes: give a result or its own error, and nothing else."""

import json
import os
import re
import tempfile
import tomllib
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec

from roost import classad, languages
from roost.config.checking import check_layer
from roost.dag import planning, review  # noqa: F401 - loaded while the fuzzer instruments
from roost.submit import staging
from roost.submit.findings import DescriptionError
from roost.submit.samples import samples
from roost.submit.source import Source
from roost.submit.step import Step
from roost.userlog.reading import LogReader
from tests.submit.descriptions import folder

ROOT = Path(__file__).parents[2]
NEXT = b"\n%%\n"  # between the texts of one input


def _texts(data):
    return [each.decode(errors="replace") for each in data.split(NEXT)]


def expression(data):
    """Then the attribute `a` of its ad, and `b` of the other."""
    text, own, other, *_ = *_texts(data), "1", '"x"'
    with suppress(classad.ParseError):
        value = classad.evaluate(text, {"a": own}, {"b": other})
        msgspec.json.encode(classad.to_json(value))
        parsed = classad.parse(text)
        for clause in _never_refused(parsed.clauses):
            _never_refused(clause.comparison)
        assert parsed.references is not None


def _never_refused(function):
    try:
        return function()
    except classad.ParseError as error:
        raise AssertionError("A part of an expression does not parse.") from error


def description(data, name="job.sub"):
    """Then the file `rows.csv`, and the file `more`."""
    text, rows, more, *_ = *data.split(NEXT), b"x,y\n1,2\n", b"executable = run.sh\nqueue\n"
    files = folder({"rows.csv": rows, "more": more, "in/a.txt": "a", "in/b.txt": "b"})
    try:
        planned = languages.plan(Source(text.decode(errors="replace"), name), files)
        reviewed = languages.review(planned, files)
        samples(planned.runnable(reviewed.steps))
    except DescriptionError as error:
        msgspec.json.encode(error.findings)
        return
    msgspec.json.encode(reviewed.findings)
    if all(each.level != "error" for each in reviewed.findings):
        for step in islice((each for each in reviewed.steps if each.count), 3):
            with suppress(
                DescriptionError, staging.StagingError
            ):  # the dispatcher holds such a job
                job = Step.from_bytes(step.to_bytes()).job(7, step.first)
                classad.Ad(job.ad)
                staging.stage(job, files)


def workflow(data):
    description(data, "flow.dag")


def configuration(data):
    """Then the layers below it."""
    text, *below = _texts(data)[:3]
    msgspec.json.encode(check_layer(text, below))


def user_log(data):
    """Read in two steps, it gives the events that it gives whole."""
    with tempfile.NamedTemporaryFile() as file:
        reader, events = LogReader(file.name), []
        for piece in (data[: len(data) // 2], data[len(data) // 2 :]):
            os.write(file.fileno(), piece)
            events += reader.read()
        assert events == LogReader(file.name).read()


def _recorded(path, key):
    lines = (ROOT / "tests" / path).read_text(encoding="utf-8").splitlines()
    return [json.loads(line)[key] for line in lines]


def _workflows():
    def texts(value):
        if isinstance(value, dict | list):
            for each in value.values() if isinstance(value, dict) else value:
                yield from texts(each)
        elif isinstance(value, str) and "JOB " in value:
            yield value

    cases = tomllib.loads((ROOT / "tests/workflows/dagman/cases.toml").read_text())
    own = "JOB a more\nJOB b more DIR in\nPARENT a CHILD b\nSCRIPT POST a run.sh $RETURN\n"
    spliced = "SPLICE s rows.csv\nSUBDAG EXTERNAL t rows.csv\nINCLUDE rows.csv\n%%\nJOB a more\n"
    return [
        own,
        spliced,
        *(re.sub(r"\w+\.sub", "more", each).replace("say.sh", "run.sh") for each in texts(cases)),
    ]


def _layers():
    pages = [(ROOT / "docs" / name).read_text() for name in ("configuration.md", "pool.md")]
    return [piece for page in pages for piece in page.split("`") if "=" in piece or ":" in piece]


def _descriptions():
    own = "executable = run.sh\ninclude : more\nqueue from table rows.csv\n%%\nx;y\n1;2\n%%\nz = 1"
    recorded = (
        _recorded(f"submit/{name}.jsonl", "description") for name in ("submit", "edge_cases")
    )
    return [own, *(text for some in recorded for text in some)]


# A name -> the target, and the texts from which its fuzzing starts.
TARGETS = {
    "expression": (expression, lambda: _recorded("classad/classad.jsonl", "expr")),
    "description": (description, _descriptions),
    "workflow": (workflow, _workflows),
    "configuration": (configuration, _layers),
    "user_log": (
        user_log,
        lambda: [each.read_text() for each in sorted(ROOT.glob("tests/follower/htcondor/*.log"))],
    ),
}

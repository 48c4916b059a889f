"""Looks at a few results, and names the files that every job seems to write."""

import posixpath
import re
from collections.abc import Iterator

from portal.jobs.models import PROC_MASK, Batch, Job, job_id
from roost.answer_records import Suggestion
from roost.records import Result
from roost.submit.findings import DescriptionError, Mistake

from . import readers, sources
from .extraction import read_result

SAMPLES = 3  # from each end of the batch
MAX_SUGGESTIONS = 8
_FILES_TRIED = 30
_FILES_OF_A_JOB = 100
_BYTES_TRIED = 2 * readers.MAX_BYTES
_BY_PROMISE = (".json", ".jsonl", ".csv", ".tsv", ".txt", ".out", ".dat", ".log", "")
_WORD = r"[^\W_]"


class Samples:
    """The first and the last jobs that completed or, while none has, that failed."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        jobs = Job.objects.filter(
            state="completed" if batch.completed else "failed",
            pk__range=(job_id(batch.pk, 0), job_id(batch.pk, batch.total)),
        ).values_list("pk", flat=True)
        keys = {key for order in ("pk", "-pk") for key in jobs.order_by(order)[:SAMPLES]}
        runs = [range(key & PROC_MASK, (key & PROC_MASK) + 1) for key in sorted(keys)]
        self._steps = {run.start: sources.Steps(batch, run) for run in runs}
        self.files = {
            proc: sorted(found, key=_promise)[:_FILES_OF_A_JOB]
            for run in runs
            for proc, found in sources.by_job(batch, run)
        }

    def matches(self, source: str) -> list[Result]:
        """Of each sample that has exactly one such file."""
        found = (
            sources.matching(self._steps[proc].expand(source, proc), files)
            for proc, files in self.files.items()
        )
        return [each[0] for each in found if len(each) == 1]

    def source_for(self, file: Result) -> str:
        """The name that finds this file's like in the most samples."""
        if file.kind != "file":
            return file.kind
        names = [name for name in self._names(file) if len(name) <= sources.MAX_LENGTH]
        found = {name: self.matches(name) for name in names if name.isprintable()}
        fitting = [name for name, files in found.items() if file in files]
        return max(fitting, key=lambda name: len(found[name]), default="")

    def _names(self, file: Result) -> Iterator[str]:
        path = file.path.replace("$", "$(DOLLAR)")
        if len(self.files) > 1:
            yield path
        with_macros = path
        for macro, text in sorted(self._macros(file.proc), key=lambda each: -len(each[1])):
            edge = r"\d" if text.isdigit() else _WORD
            alone = re.compile(rf"(?<!{edge}){re.escape(text)}(?!{edge}|[^(]*\))")
            with_macros = macro.join(alone.split(with_macros, maxsplit=1))
        yield with_macros
        yield re.sub(r"\d+(?:\.\d+)?", "*", path)
        folder, name = posixpath.split(path)
        stem, suffix = posixpath.splitext(name)
        words = re.findall(r"[^\W\d_]+", stem) or [""]
        for pattern in (f"{words[0]}*{suffix}", f"*{words[-1]}{suffix}", f"*{suffix}"):
            yield posixpath.join(folder, pattern)
        yield f"*/{name}"

    def _macros(self, proc: int) -> Iterator[tuple[str, str]]:
        step = self._steps[proc].of(proc)
        try:
            variables = step.variables(self._batch.pk, proc)
        except (DescriptionError, Mistake):
            variables = {}
        for name, text in variables.items():
            macro, file_name = step.record.items.prefix + name, posixpath.basename(text)
            if stem := posixpath.splitext(file_name)[0]:
                yield f"$({macro})", text
                if re.search(r"\.[A-Za-z]\w*$", file_name):
                    yield f"$Fnx({macro})", file_name
                    yield f"$Fn({macro})", stem
        yield "$(Process)", str(proc)


def suggest(batch: Batch) -> list[Suggestion]:
    """The most promising first. One without names holds no values, as an image does."""
    samples = Samples(batch)
    files = sorted((each for found in samples.files.values() for each in found), key=_promise)
    found: dict[str, list[str]] = {}
    covered: set[Result] = set()
    budget, tries = _BYTES_TRIED, _FILES_TRIED
    for file in files:
        if file in covered or file.kind == "directory":
            continue
        if not (tries := tries - 1) or len(found) == MAX_SUGGESTIONS:
            break
        matches = samples.matches(source) if (source := samples.source_for(file)) else []
        if len(matches) * 2 < len(samples.files) or covered.issuperset(matches):
            continue
        covered.update(matches)
        names: dict[str, object] = {}
        for match in matches:
            if not names and budget > 0 and match.size:
                budget -= min(match.size, readers.MAX_BYTES)
                names |= read_result(match, {})[0]
        if any(match.size for match in matches):
            found[source] = list(names)[: readers.MAX_VALUES]
    return [Suggestion(*each) for each in found.items()]


def _promise(file: Result) -> tuple[int, int]:
    suffix = posixpath.splitext(file.path)[1].lower()
    rank = _BY_PROMISE.index(suffix) if suffix in _BY_PROMISE else len(_BY_PROMISE)
    return {"stdout": len(_BY_PROMISE) - 1, "stderr": 99}.get(file.kind, rank), file.proc

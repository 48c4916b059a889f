"""Submitting, and trying a description out."""

from typing import Any

from roost.records import (
    Check,
    Submitted,
)

from .base import Calls, File, Overrides, Progress, ignore


class SubmitCalls(Calls):
    def submit(
        self,
        file: File | None = None,
        overrides: Overrides = (),
        *,
        text: str | bytes | None = None,
        directory: File = ".",
        name: str = "",
        key: str = "",
        trial: int | None = None,
        max_failures: int | None = None,
        progress: Progress = ignore,
    ) -> Submitted:
        """Uploads what a description names, and queues its jobs.

        Give the description's `file` or its `text`. That file, and the paths in it, are relative
        to `directory`. `overrides` are its NAME=VALUE settings. With a `key` of your own, a
        repeated call gives the same batch. The first `trial` jobs run alone, and the batch stops
        itself after `max_failures`.
        """
        from roost.client import describing, submitting

        limits = {"trial_jobs": trial, "max_failures": max_failures}
        wanted = {command: str(count) for command, count in limits.items() if count}
        described = describing.read(file, overrides, text, directory, wanted)
        return submitting.submit(lambda: self._portal, described, name, key, progress, self._notice)

    def check(
        self,
        file: File | None = None,
        overrides: Overrides = (),
        *,
        text: str | bytes | None = None,
        directory: File = ".",
    ) -> Check:
        """All that `submit` would say, with no upload. Mistakes are findings, and do not raise."""
        from roost.client import describing, submitting

        return submitting.check(
            lambda: self._portal, lambda: describing.read(file, overrides, text, directory)
        )

    def dry_run(
        self,
        file: File | None = None,
        overrides: Overrides = (),
        *,
        text: str | bytes | None = None,
        directory: File = ".",
    ) -> list[dict[str, Any]]:
        """The jobs that a description makes, as batch 1. It needs no portal."""
        from roost.client import describing

        return describing.jobs(describing.read(file, overrides, text, directory))

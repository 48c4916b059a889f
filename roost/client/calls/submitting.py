"""Submitting, and trying a description out."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from roost.client import addresses
from roost.client.errors import RoostError
from roost.records import (
    Check,
    Submitted,
)

from .base import Calls, File, Overrides, Progress, Values, ignore, texts

if TYPE_CHECKING:
    from roost.client.following import FollowingClient
    from roost.submit.source import WorkflowOptions


class SubmitCalls(Calls):
    @property
    def following(self) -> "FollowingClient":
        """The batches whose outputs and user logs appear in their folders."""
        from roost.client.following import FollowingClient

        return FollowingClient(lambda: self._portal, lambda: addresses.find(self._url, self._token))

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
        follow: bool = False,
        workflow: "WorkflowOptions | None" = None,
        resume: int | None = None,
        progress: Progress = ignore,
    ) -> Submitted:
        """Uploads what a description names, and queues its jobs.

        Give the description's `file`, a folder that has one, or its `text`. Paths are relative to
        that folder or to `directory`. `overrides` are NAME=VALUE settings. With a `key` of your
        own, a repeated call gives the same batch. The first `trial` jobs run alone, and the batch
        stops itself after `max_failures`. With `follow`, outputs and the user log appear there.

        A .dag file is a workflow, and so is any file with `workflow` options. With `resume`, that
        workflow runs what is left of it from these files, and no batch is made.
        """
        from roost.client import describing, submitting

        limits = {"trial_jobs": trial, "max_failures": max_failures}
        wanted = {command: str(count) for command, count in limits.items() if count}
        described = describing.read(file, overrides, text, directory, wanted, workflow)
        done = submitting.submit(
            lambda: self._portal, described, name, key, progress, self._notice, resume
        )
        if follow:
            self._follow(done.batch, described.files.root)
        return done

    def sweep(
        self,
        program: File,
        arguments: str | Sequence[object],
        values: Values,
        *,
        directory: File = ".",
        settings: Mapping[str, object] | None = None,
        name: str = "",
        key: str = "",
        trial: int | None = None,
        max_failures: int | None = None,
        follow: bool = False,
        progress: Progress = ignore,
    ) -> Submitted:
        """Runs a program once for each combination of a dict of lists, or for each of many dicts.

        `arguments` are a list, or typed as in a shell. "{rate}" in them is the value of "rate".
        Each job gets all of `directory`, and every new file comes back. `settings` are a
        description's commands, as {"request_memory": "4GB"}. The rest is as for `submit`.
        """
        from roost.client import sweeps

        return self.submit(
            text=sweeps.describe(program, arguments, values, directory, texts(settings)),
            directory=directory,
            name=name,
            key=key,
            trial=trial,
            max_failures=max_failures,
            follow=follow,
            progress=progress,
        )

    def _follow(self, batch: int, directory: File) -> None:
        """The batch is queued, so a failure here must not look like one of the submit."""
        try:
            self.following.add(batch, directory)
        except RoostError as error:
            self._notice(f'{error} Batch {batch} is queued. "roost follow {batch}" tries again.')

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

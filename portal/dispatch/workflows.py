"""Lets workflows go on within the cycle that moved their jobs."""

from portal.workflows import running

from .state import State


def follow(state: State, reads_files: bool) -> None:
    backlog = state.backlog
    behind = set(backlog.behind if reads_files else ())
    for key in sorted(state.changed_batches | behind):
        if (batch := backlog.batches.get(key)) and batch.is_workflow:
            state.lock(key)
            if progress := running.follow(key, may_be_behind=key in behind):
                state.changed_batches.add(key)
                backlog.read_steps(batch, progress.ledger.changed)
                if progress.ledger.stopped:
                    state.stop_ended(batch)
                if progress.is_behind:
                    backlog.behind.add(key)
                    continue
        if key in behind:
            backlog.behind.discard(key)

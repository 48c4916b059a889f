"""Lets workflows go on within the cycle that moved their jobs."""

from portal.workflows import running

from .state import State


def follow(state: State) -> None:
    batches = state.backlog.batches
    for batch in [each for key in state.changed_batches if (each := batches.get(key))]:
        if batch.is_workflow:
            state.lock(batch.id)
            if batch.revision >= 0 and (ledger := running.follow(batch.id)):  # -1: deleted
                state.backlog.read_steps(batch, ledger.changed)
                if ledger.stopped:
                    state.stop_ended(batch)

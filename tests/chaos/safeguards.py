"""Ways to take one safeguard out of the product, to show that the checks notice."""

from agent.journal import Journal
from agent.outbox import Outbox
from agent.workspace import Workspace


def resending(patch):
    """What was sent and never acknowledged is not sent again."""
    begin_session = Outbox.begin_session

    def forgetting(outbox):
        outbox._sent.clear()
        begin_session(outbox)

    patch(Outbox, "begin_session", forgetting)


def journal(patch):
    """A restarted agent does not read the results that it had kept."""
    patch(Journal, "recover", lambda journal: [])


def sweeping(patch):
    """A restarted agent leaves the sandboxes of its last run."""
    patch(Workspace, "sweep", lambda workspace, keep_results: None)


def nothing(patch):
    """The agent as it is."""


OF_THE_AGENT = {each.__name__: each for each in (nothing, resending, journal, sweeping)}

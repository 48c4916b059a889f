"""The public Python API. Its modules load when first needed, so that a command starts quickly."""

from typing import TYPE_CHECKING

from .calls.accounts import AccountCalls
from .calls.acting import ActingCalls
from .calls.ads import AdCalls
from .calls.failures import FailureCalls
from .calls.looking import LookingCalls
from .calls.results import ResultCalls
from .calls.submitting import SubmitCalls
from .calls.workflows import WorkflowCalls
from .errors import RoostError, Unreachable, WaitTimeout

if TYPE_CHECKING:
    from .notices import NoticesClient
    from .people import PeopleClient
    from .pool import PoolClient
    from .storage import StorageClient
    from .templates import TemplateClient
    from .tokens import TokensClient

__all__ = ["Client", "RoostError", "Unreachable", "WaitTimeout"]


class Client(
    AccountCalls,
    AdCalls,
    ActingCalls,
    FailureCalls,
    LookingCalls,
    ResultCalls,
    SubmitCalls,
    WorkflowCalls,
):
    """Does what the `roost` command does. Use it from one thread at a time.

    Without `url` and `token` it takes ROOST_URL and ROOST_TOKEN, or else the stored login. It
    connects at the first call that needs the portal. `notice` gets remarks meant for a person.
    A batch is named by its number, and a job by text such as "7.3". A failure raises RoostError.
    """

    @property
    def notices(self) -> "NoticesClient":
        """The news of batches, and webhooks."""
        from .notices import NoticesClient

        return NoticesClient(self._portal)

    @property
    def people(self) -> "PeopleClient":
        """For admins: accounts, invitations and the audit log."""
        from .people import PeopleClient

        return PeopleClient(self._portal)

    @property
    def pool(self) -> "PoolClient":
        """Configuration, machines' standing, shares and limits."""
        from .pool import PoolClient

        return PoolClient(self._portal)

    @property
    def storage(self) -> "StorageClient":
        """What is stored, quotas, and keeping or deleting batches."""
        from .storage import StorageClient

        return StorageClient(self._portal)

    @property
    def templates(self) -> "TemplateClient":
        """Saved submissions with fields."""
        from .templates import TemplateClient

        return TemplateClient(self._portal)

    @property
    def tokens(self) -> "TokensClient":
        """The user's own API tokens."""
        from .tokens import TokensClient

        return TokensClient(self._portal)

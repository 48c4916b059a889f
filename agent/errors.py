"""The one error that the agent shows to the person who runs it."""


class AgentError(Exception):
    """The agent cannot go on. The message says what happened and what to do."""

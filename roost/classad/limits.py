"""The bounds that keep any expression cheap. docs/limits.md lists them."""

# Past these, parsing is refused.
MAX_LENGTH = 1_000_000
MAX_TOKENS = 30_000
MAX_NESTING = 100
MAX_NAME = 1_000

# Past these, the whole evaluation is `error`.
MAX_STEPS = 200_000
MAX_DEPTH = 700
MAX_STRING = 1_000_000
MAX_PATTERN = 10_000
MAX_SUBJECT = 100_000
PATTERN_SECONDS = 0.05

# Copying or comparing this many characters counts as one step.
CHARACTERS_PER_STEP = 64


class LimitExceeded(Exception):
    """Abandons an evaluation. It never leaves this package."""

"""How large a description may be. docs/limits.md lists these for users."""

from .findings import Mistake

MB = 1024 * 1024

DESCRIPTION_BYTES = 8 * MB  # with everything that it includes
INCLUDE_DEPTH = 20
INCLUDES = 1000
VALUE_LENGTH = MB
MACRO_DEPTH = 50
STATEMENTS = 200_000
MACROS = 10_000
QUEUE_STATEMENTS = 20_000
JOBS = 10_000_000
ITEMS = 1_000_000
ITEM_BYTES = 64 * MB
CELLS = 5_000_000
FINDINGS = 100

# Work is counted in macro references; 256 characters of text count as one more.
WORK_PER_JOB = 50_000
WORK_PER_DESCRIPTION = 2_000_000
WORK_EARNED_PER_ROW = 400


class TooLarge(Mistake):
    def __init__(self, message: str) -> None:
        super().__init__("too-large", message)


class Budget:
    """The work that reading one description may still do."""

    def __init__(self) -> None:
        self.left = WORK_PER_DESCRIPTION

    def spend(self, work: int) -> None:
        self.expect(work)
        self.left -= work

    def expect(self, work: int) -> None:
        if work > self.left:
            raise TooLarge(
                "This description takes too much work to expand. "
                "Use fewer macros, patterns or queue statements, or split it."
            )

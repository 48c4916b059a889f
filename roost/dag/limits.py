"""How large a workflow may be. docs/limits.md lists these for users."""

from roost.submit.limits import MB

NODES = 50_000
JOBS = 500_000
TEXT_BYTES = 32 * MB  # of all .dag files, counted each time that one is read
REREADS = 2  # times that, for the descriptions of all nodes together
DEPTH = 20  # of INCLUDE, SPLICE and SUBDAG within each other
SETTINGS = 2_000_000  # names on PARENT lines, and what ALL_NODES and VARS give to single nodes
NAME_LENGTH = 200
SCRIPT_LENGTH, SCRIPT_MACROS = 100_000, 100  # of one SCRIPT line
# The dispatcher reads these while other jobs wait.
LATE_NODES = 2_000
LATE_BYTES = 4 * MB
# What the command line uploads for scripts, and for files that are read later.
FOLDER_FILES = 2_000
FOLDER_BYTES = 256 * MB

"""The agent with its pauses cut short, to suit a lease of seconds and a fault every second.

python -m tests.chaos.hasty_agent SAFEGUARD run ...
"""

import sys

from agent import cli, fitness, portal, service
from tests.chaos.safeguards import OF_THE_AGENT

if __name__ == "__main__":
    portal.MAX_PAUSE_SECONDS = 0.5
    service.TROUBLE_SECONDS = fitness.RETRY_SECONDS = 2
    service.CHORE_SECONDS = 0.5
    OF_THE_AGENT[sys.argv[1]](setattr)
    sys.exit(cli.main(sys.argv[2:]))

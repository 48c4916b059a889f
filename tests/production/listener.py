"""Prints each change that reaches it from another process: through Redis, or as an order."""

import sys
import threading

import django

django.setup()

from portal.jobs import notify  # noqa: E402
from portal.production import office, relay  # noqa: E402

notify.subscribe(lambda change: print(change.kind, sorted(change.ids), flush=True))
if sys.argv[1] == "changes":
    relay.start(listening=True)
    threading.Event().wait()
term = office.Term("127.0.0.1:1")
term.wait(lambda: False)
print("listening", flush=True)
term.hold(lambda: False)

"""What the installer runs once the service is gone for good: removes accounts and sandboxes."""

import contextlib
import sys

from agent.platforms.windows import accounts, places, removal, security

assert sys.platform == "win32"


def main() -> None:
    for privilege in ("SeBackupPrivilege", "SeRestorePrivilege"):
        security.enable_privilege(privilege)
    with contextlib.suppress(OSError):
        for name in accounts.existing():
            accounts.remove(name)
    removal.remove_tree(str(places.JOBS))


if __name__ == "__main__":
    main()

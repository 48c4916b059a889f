"""The portal's settings for tests that run inside this process."""

import atexit
import os
import shutil
import tempfile

# Never a developer's own portal. ROOST_TEST_DATABASE_URL selects PostgreSQL.
for _name in [name for name in os.environ if name.startswith("ROOST_")]:
    if not _name.startswith("ROOST_TEST_"):
        del os.environ[_name]
os.environ["ROOST_DATABASE_URL"] = os.environ.get("ROOST_TEST_DATABASE_URL", "")
os.environ["ROOST_DATA"] = tempfile.mkdtemp(prefix="roost-test-")
atexit.register(shutil.rmtree, os.environ["ROOST_DATA"], ignore_errors=True)

from portal.settings import *  # noqa: E402, F403
from portal.settings import DATABASES, ROOST_DATA  # noqa: E402

SECRET_KEY = "only for tests"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
WHITENOISE_AUTOREFRESH = True  # or else every test client scans all static files first

if DATABASES["default"]["ENGINE"] == "portal.sqlite":
    # A file, as in real use: a database in memory locks differently between threads.
    DATABASES["default"]["TEST"] = {"NAME": str(ROOST_DATA / "test.sqlite3")}
else:
    DATABASES["default"]["TEST"] = {"NAME": f"roost_test_{os.getpid()}"}

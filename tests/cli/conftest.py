import os

import pytest
from click.testing import CliRunner

from roost.cli import main
from tests.cli import fake_portal


@pytest.fixture(autouse=True)
def _own_account(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(home / name.lower()))
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def roost(tmp_path, monkeypatch):
    """The CLI in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, **options):
        done = CliRunner().invoke(main, arguments, catch_exceptions=False, **options)
        assert done.exit_code == status, done.output
        return done

    return run


@pytest.fixture
def portal(monkeypatch):
    with fake_portal.serving() as fake:
        monkeypatch.setenv("ROOST_URL", fake.url)
        monkeypatch.setenv("ROOST_TOKEN", "token")
        yield fake

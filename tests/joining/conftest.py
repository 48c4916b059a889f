import pytest

from portal.pool import refused_joins


@pytest.fixture(autouse=True)
def _own_home(monkeypatch, tmp_path):
    """For clients in this process."""
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("no_proxy", "*")
    refused_joins._recent.clear()

import pytest

from roost.client import securing
from roost.follower import starting
from tests.dispatch.simulation import Simulation
from tests.follower.desk import Desk


@pytest.fixture
def sim(alice):
    return Simulation(alice)


@pytest.fixture
def desk(sim, tmp_path, monkeypatch):
    for name in ("CONFIG", "CACHE", "DATA"):
        monkeypatch.setenv(f"XDG_{name}_HOME", str(tmp_path / name.lower()))
    desk = Desk(sim, tmp_path / "job")
    monkeypatch.setattr(securing, "open_session", desk.open_session)
    monkeypatch.setattr(starting, "start", desk.starts.append)
    return desk

import pytest

from tests.dispatch.simulation import Simulation


@pytest.fixture
def sim(alice):
    return Simulation(alice)

import pytest

from tests.api.conftest import Api
from tests.dispatch.simulation import Simulation


@pytest.fixture
def sim(alice):
    return Simulation(alice)


@pytest.fixture
def api(alice):
    return Api(alice)

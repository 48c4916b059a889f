import pytest
from rest_framework.test import APIClient

from portal import housekeeping
from tests.dispatch.simulation import Simulation


@pytest.fixture(autouse=True)
def blob_root(settings, tmp_path):
    housekeeping.stopping.clear()
    settings.ROOST_BLOBS = tmp_path / "blobs"
    return settings.ROOST_BLOBS


@pytest.fixture
def sim(alice):
    return Simulation(alice)


@pytest.fixture
def api():
    def client_of(user):
        client = APIClient()
        client.force_authenticate(user)
        return client

    return client_of

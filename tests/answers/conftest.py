import pytest

from tests.api.conftest import Api


@pytest.fixture
def api(alice):
    return Api(alice)


@pytest.fixture
def client(client, alice):
    client.force_login(alice)
    return client

import pytest

from tests.workflows.running import Workflows


@pytest.fixture
def flow(alice):
    return Workflows(alice)

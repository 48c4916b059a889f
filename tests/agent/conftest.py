import pytest

from tests.agent.rig import MODES, Rig


@pytest.fixture
def rig():
    """A fake portal, and no agent yet."""
    with Rig() as rig:
        yield rig


@pytest.fixture(scope="module", params=["plain", "confined"])
def machine(request):
    """One running agent for all the tests of a file."""
    with Rig() as rig:
        rig.start(MODES[request.param] + "ALLOW_URL_INPUTS = true\n")
        yield rig

import pytest

from portal.installers.background import Build
from portal.installers.shelf import Shelf
from tests.access.world import World


@pytest.fixture
def world(db, settings, monkeypatch, tmp_path):
    settings.ROOST_BLOBS = tmp_path / "blobs"
    settings.ROOST_SENDS_MAIL, settings.ROOST_URL = True, "http://testserver"
    monkeypatch.setattr(Build, "start", lambda build: None)  # it would download runtimes
    monkeypatch.setattr(Shelf, "of_portal", lambda: Shelf(tmp_path / "installers"))
    return World()

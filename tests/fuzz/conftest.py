import socket

import pytest

from portal.notices.models import WebhookHost
from tests.access.conftest import world

__all__ = ["world"]


@pytest.fixture
def sealed(world, settings, monkeypatch):
    """A portal in this process, with no mail server and no webhook hosts, that connects nowhere."""
    settings.ROOST_SENDS_MAIL = False
    WebhookHost.objects.all().delete()
    for name in ("create_connection", "getaddrinfo"):
        monkeypatch.setattr(socket, name, lambda *_, **__: pytest.fail("The portal went out."))
    return world

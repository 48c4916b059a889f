import pytest
from django.test import Client


@pytest.fixture
def mail_server(settings):
    """Django's test backend stands in for it."""
    settings.ROOST_SENDS_MAIL, settings.ROOST_URL = True, "https://roost.example.org"


@pytest.fixture
def as_admin(admin):
    client = Client()
    client.force_login(admin)
    return client

import pytest

from portal.dispatch import questions
from tests.dispatch.simulation import Simulation
from tests.portal.clients import api_client


@pytest.fixture
def sim(alice, monkeypatch):
    """A dispatcher whose machines are alice's, and which answers the pages and the API."""
    simulation = Simulation(alice)
    monkeypatch.setattr(questions, "ask", lambda question: question(simulation.dispatcher.state))
    return simulation


@pytest.fixture
def call(sim, admin):
    """One request to the API, by default an admin's. The dispatcher then follows its hints."""

    def call(method, route, body=None, status=200, user=admin):
        response = sim.do(getattr(api_client(user), method), f"/api/v1/{route}", body)
        assert response.status_code == status, response.content
        return response.json() if response.content else None

    return call


@pytest.fixture
def visit(sim, client, admin):
    """Gets a page, or posts a form to it."""

    def visit(address, form=None, status=None, user=admin):
        client.force_login(user)
        response = sim.do(client.get if form is None else client.post, address, form)
        assert response.status_code == (status or (200 if form is None else 302))
        return response.text

    return visit

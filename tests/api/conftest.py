import pytest

from tests.portal.clients import api_client


class Api:
    """The API as one user. Each call checks the status, and returns the JSON."""

    def __init__(self, user):
        self.client = api_client(user)

    def get(self, route, status=200, **query):
        return self._json(self.client.get(f"/api/v1/{route}", query), status)

    def post(self, route, body=None, status=200, **headers):
        return self._json(self.client.post(f"/api/v1/{route}", body, **headers), status)

    def rows(self, route, **query):
        page = self.get(route, **query)
        rows = page["results"]
        while page["next"]:
            page = self._json(self.client.get(page["next"]), 200)
            rows += page["results"]
        return rows

    @staticmethod
    def _json(response, status):
        assert response.status_code == status, response.content
        return response.json()


@pytest.fixture
def api_of():
    return Api


@pytest.fixture
def api(alice):
    return Api(alice)

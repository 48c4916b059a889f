from rest_framework.test import APIClient

from portal.accounts.actions import create_token


def api_client(user=None, **options):
    """Calls the API with a real token of the user's, or with none."""
    client = APIClient(**options)
    if user:
        client.credentials(HTTP_AUTHORIZATION=f"Bearer {create_token(user, 'test')[1]}")
    return client

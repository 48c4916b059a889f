from datetime import timedelta

import pytest
from django.utils import timezone
from rest_framework.test import APIClient

from portal.accounts.actions import create_token
from portal.accounts.models import ApiToken


def client_of(user, **options):
    client = APIClient()
    client.credentials(HTTP_AUTHORIZATION=f"Bearer {create_token(user, 'parent', **options)[1]}")
    return client


def test_a_token_makes_none_that_is_wider_or_lasts_longer(admin):
    tomorrow = timezone.now() + timedelta(days=1)
    client = client_of(admin, scopes=["write", "account"], expires=tomorrow)

    def make(**asked):
        return client.post("/api/v1/tokens/", {"name": "child", **asked}).json()

    assert make(scopes=["admin"])["code"] == "missing_scope"
    assert make(expires=None)["code"] == "outlives_token"
    assert make(expires=tomorrow + timedelta(seconds=1))["code"] == "outlives_token"
    assert make(scopes=["root"])["code"] == "invalid"
    assert make(scopes=[])["scopes"] == ["read"]
    child = ApiToken.objects.get(pk=make()["id"])
    assert (child.scopes, child.expires) == (["read", "write", "account"], tomorrow)


@pytest.mark.parametrize(
    "lesser", [{"scopes": ["write", "account"]}, {"expires": timezone.now() + timedelta(days=9)}]
)
def test_a_lesser_token_cannot_set_a_first_password(admin, lesser):
    asked = {"new": "a long password"}
    assert client_of(admin, **lesser).put("/api/v1/me/password/", asked).status_code == 403
    assert client_of(admin).put("/api/v1/me/password/", asked).status_code == 204


def test_a_token_without_admin_rights_takes_none_from_its_user(admin):
    admin.set_password("a long password")
    admin.save()
    asked = {"current": "a long password", "new": "another long one"}
    client = client_of(admin, scopes=["write", "account"])
    assert client.put("/api/v1/me/password/", asked).status_code == 204
    admin.refresh_from_db()
    assert admin.is_admin


def test_a_reading_token_lists_no_webhook_and_may_revoke_itself(alice):
    client = client_of(alice, scopes=[])
    assert client.get("/api/v1/webhooks/").json()["code"] == "missing_scope"
    assert client.delete("/api/v1/tokens/current/").status_code == 204
    assert client.get("/api/v1/me/").status_code == 401


def test_the_accounts_page_makes_a_token_with_the_chosen_scopes(alice, client):
    client.force_login(alice)
    client.post("/account/", {"name": "jobs", "may": "read write"})
    client.post("/account/", {"name": "not on offer", "may": "read admin"})
    assert list(alice.tokens.values_list("name", "scopes")) == [("jobs", ["read", "write"])]

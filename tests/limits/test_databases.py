"""What SQLite, PostgreSQL and Django would refuse with an error of their own."""

import asyncio
import json

import pytest
from django.test import Client

from portal.accounts.models import User
from portal.jobs import submission
from portal.pool.models import UserGroup
from roost.submit.source import Source
from tests.access.connections import Connection, cookie
from tests.dispatch.simulation import upload
from tests.fuzz.test_odd_values import LONG


@pytest.fixture
def visit(admin):
    client = Client()
    client.force_login(admin)
    return client


@pytest.mark.parametrize(
    "line", ["batch_name = {}", "batch_name = $(Cluster){}", "executable = /{}"]
)
def test_a_batchs_name_fits_its_index(alice, line):
    text = f"executable = /a\ntransfer_executable = false\n{line.format(LONG[:4000])}\nqueue"
    batch = submission.submit(alice, upload(alice), Source(text))
    batch.refresh_from_db()
    assert len(batch.name) == submission.MAX_NAME_LENGTH


def test_nul_is_refused_in_any_text_and_its_spelling_is_not(visit, admin):
    def submit(name):
        source = {"text": "executable = run.sh\nqueue", "name": name}
        body = json.dumps({"folder": upload(admin).pk, "source": source})
        return visit.post("/api/v1/batches/", body, "application/json")

    assert "NUL" in submit("a\\\0.sub").json()["detail"]
    assert submit("a\\u0000.sub").status_code == 201
    assert b"NUL" in visit.post("/users/", {"change": "close", "user": "a\0"}).content


@pytest.mark.parametrize("search", ["%00", LONG], ids=["NUL", "long"])
def test_a_live_page_refuses_what_its_page_does(transactional_db, visit, search):
    assert visit.get(f"/queue/?search={search}").status_code == 400
    headers = cookie(visit.session.session_key)

    async def scenario():
        async with Connection("SOCKET", "/live/queue/", headers, f"search={search}") as page:
            return await page.greet()

    assert asyncio.run(scenario())["code"] == 4403


def test_the_form_of_a_large_group_can_be_saved(visit):
    users = User.objects.bulk_create(User(username=f"u{number}") for number in range(1001))
    group = UserGroup.objects.create(name="lab")
    group.members.set(users)
    fields = {"name": "lab", "weight": "2", "listed": [each.username for each in users]}
    assert visit.post("/sharing/groups/lab/", fields).status_code == 302
    assert group.members.count() == 0

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from portal.jobs import actions
from portal.jobs.models import Batch
from portal.pool.models import Machine
from tests.pages.batches import submit

HTMX = {"HX-Request": "true"}
MARKUP = "<img src=x>"


@pytest.fixture
def client(client, alice):
    client.force_login(alice)
    return client


def addresses(batch):
    tabs = [f"/batches/{batch.pk}/?tab={tab}" for tab in ("results", "description", "history")]
    return ["/queue/", f"/batches/{batch.pk}/", f"/jobs/{batch.pk}.0/", *tabs]


def held(*batches):
    return [Batch.objects.get(pk=batch.pk).held for batch in batches]


def test_empty_pages_name_the_next_step(client, admin):
    assert "Submit your first batch" in client.get("/queue/").text
    assert "Ask an admin" in client.get("/machines/").text
    client.force_login(admin)
    assert "/machines/add/" in client.get("/machines/").text


def test_users_text_stays_text(client, alice):
    batch = submit(alice, name=MARKUP, more=f'arguments = {MARKUP}\n+Note = "{MARKUP}"')
    actions.hold(alice, batch, reason=MARKUP)
    for address in [*addresses(batch), f"/queue/?name={MARKUP}", f"/nothing/{MARKUP}"]:
        page = client.get(address).text
        assert "&lt;img" in page
        assert "<img" not in page


def test_a_row_that_was_drawn_before_fits_its_reader_and_its_batch(client, alice, admin):
    batch = submit(alice, 3)
    assert "· alice ·" not in client.get("/queue/").text
    client.force_login(admin)
    assert "· alice ·" in client.get("/queue/").text
    actions.hold(alice, batch)
    assert 'data-held="3"' in client.get("/queue/").text


def test_the_number_of_queries_does_not_grow_with_the_rows(client, alice):
    def grow(jobs):
        for index in range(jobs):
            Machine.objects.create(
                name=f"{jobs}-{index}", owner=alice, credential_digest=f"{jobs}-{index}"
            )
            actions.hold(alice, submit(alice, name=f"name {index % 3}"))
        batch = submit(alice, jobs)
        actions.hold(alice, batch, range(1, jobs))
        return [queries(address) for address in [*addresses(batch), "/machines/"]]

    def queries(address):
        client.get(address)  # a step's definition is read once
        with CaptureQueriesContext(connection) as captured:
            assert client.get(address).status_code == 200
        return len(captured)

    assert grow(2) == grow(12)


def test_another_user_s_batch_does_not_exist(client, bob):
    batch = submit(bob)
    for address in [*addresses(batch)[1:], f"/batches/{batch.pk}/results.zip"]:
        assert client.get(address).status_code == 404
    for address in "/queue/act/", f"/batches/{batch.pk}/act/":
        assert client.post(address, {"action": "hold", "batch": batch.pk}).status_code == 404
    assert held(batch) == [0]


def test_an_admin_sees_a_batch_but_not_its_files(client, alice, admin):
    batch = submit(alice).pk
    client.force_login(admin)
    assert "Download results" not in client.get(f"/batches/{batch}/").text
    for address in "results.zip", "files/", "?tab=description":
        assert client.get(f"/batches/{batch}/{address}").status_code == 403
    for address in "stdout", "files/out.txt", "results.zip":
        assert client.get(f"/jobs/{batch}.0/{address}").status_code == 403


def test_batches_of_one_chosen_name_share_a_row_and_its_actions(client, alice):
    first, second, other = submit(alice, 2, "sweep"), submit(alice, 3, "sweep"), submit(alice)
    page = client.get("/queue/").text
    assert page.count("data-batch=") == 2
    assert f'data-batch="{second.pk}" data-total="5"' in page
    answer = client.post("/queue/act/", {"action": "hold", "batch": first.pk}, headers=HTMX)
    assert "Held 5 jobs." in answer.text
    assert held(first, second, other) == [2, 3, 0]

    assert client.get("/queue/?name=sweep&owner=alice").text.count("data-batch=") == 2
    client.post("/queue/act/", {"action": "release", "batch": first.pk, "alone": ""})
    assert held(first, second) == [0, 3]


def test_an_empty_selection_never_means_the_whole_batch(client, alice):
    batch = submit(alice)
    answer = client.post(f"/batches/{batch.pk}/act/", {"action": "hold", "selected": ""})
    assert (answer.status_code, held(batch)) == (400, [0])


def test_jobs_are_paged_and_filtered_by_state(client, alice):
    batch = submit(alice, 120)
    actions.hold(alice, batch, [3, 110])
    assert 'href="?after=49"' in client.get(f"/batches/{batch.pk}/").text
    assert client.get(f"/batches/{batch.pk}/?after=99").text.count("data-job=") == 20
    assert client.get(f"/batches/{batch.pk}/?state=held").text.count("data-job=") == 2


def test_an_edit_can_release_and_a_bad_one_is_explained(client, alice):
    batch = submit(alice, more="hold = true")
    address, edit = f"/batches/{batch.pk}/act/", {"action": "edit", "release": "on"}
    refused = client.post(address, edit | {"request_memory": "4 GB )"}, headers=HTMX)
    assert (refused.status_code, refused["HX-Retarget"], held(batch)) == (400, "#toasts", [3])
    answer = client.post(address, edit | {"request_memory": "4GB"}, headers=HTMX)
    assert "Edited 3 jobs, and released 3." in answer.text
    assert "4\xa0GB memory" in client.get(f"/jobs/{batch.pk}.2/").text


@pytest.mark.parametrize("value", ["", "-1", "x", "9" * 30, "%F0%9F", "²"])
def test_a_senseless_query_string_breaks_no_page(client, alice, value):
    batch = submit(alice).pk
    names = ("after", "state", "tab", "attempt", "search", "owner", "name", "constraint")
    for address in "/queue/", f"/batches/{batch}/", f"/jobs/{batch}.0/", "/machines/":
        asked = "&".join(f"{name}={value}" for name in names)
        assert client.get(f"{address}?{asked}").status_code == 200


@pytest.mark.parametrize(
    "address",
    [
        "/batches/{huge}/",
        "/jobs/{batch}.{huge}/",
        "/jobs/{batch}.{huge}/stdout",
        "/jobs/{batch}.3/files/a",
        "/machines/{huge}/",
    ],
)
def test_a_number_that_names_nothing_gets_the_error_page(client, alice, address):
    answer = client.get(address.format(batch=submit(alice).pk, huge=10**30))
    assert answer.status_code == 404
    assert "Go to the queue" in answer.text

import pytest

from portal.audit.models import Entry
from portal.pool.models import UserGroup
from portal.refusals import Refusal
from portal.space import actions, deleting, quotas
from portal.space.forms import SizeField
from portal.storage import uploads
from roost.blob_protocol import Offer
from roost.storage_records import Policy, parse_size
from tests.dispatch.simulation import counts
from tests.space.keeping import INPUT, RESULT, collect, is_readable, run, submit, used
from tests.storage.clients import sha


def begin(user, size):
    uploads.start(f"user:{user.pk}", Offer("big.bin", size, sha(b"%d" % size)))


def test_unfinished_uploads_count_and_the_limit_itself_is_allowed(alice):
    actions.set_policy(Policy(default_quota=3000))
    for size in (2000, 1000, 2000):
        begin(alice, size)
    with pytest.raises(Refusal, match=r'no room for "big.bin" \(1\sB\): you use .* of your quota'):
        begin(alice, 1)


def test_ones_own_quota_replaces_the_default_and_every_groups_applies(alice, bob, admin):
    UserGroup.objects.create(name="Lab").members.add(alice, bob)
    actions.set_policy(Policy(default_quota=10))
    actions.set_quota("user", "ALICE", None)
    actions.set_quota("user", "bob", 5000)
    actions.set_quota("group", "lab", 3000)
    begin(alice, 2000)
    with pytest.raises(Refusal, match="the group Lab uses"):
        begin(bob, 1001)
    actions.clear_quota("group", "lab")
    begin(bob, 1001)
    actions.clear_quota("user", "alice")
    assert quotas.limits(alice.pk) == [(None, 10, 2000)]
    assert quotas.limits(admin.pk) == [(None, 10, 0)]


def test_a_result_is_kept_past_the_quota_and_only_new_work_is_refused(sim, alice):
    actions.set_quota("user", "alice", len(INPUT) + 100)
    batch = run(sim, sim.machine())
    assert counts(batch) == {"completed": 1}
    assert is_readable(alice, RESULT)
    with pytest.raises(Refusal, match="no room for the results of more jobs"):
        submit(sim)
    deleting.delete(alice, batch.pk)
    collect()
    assert counts(submit(sim)) == {"running": 1}


def test_the_pages_set_and_show_quotas_and_keep_and_delete(sim, alice, admin, client):
    batch = run(sim, sim.machine())
    client.force_login(admin)
    client.post("/storage/all/", {"default_quota": "1.5 gib", "retention_days": "90"})
    client.post("/storage/all/", {"kind": "user", "name": "alice", "quota": "50KB"})
    assert b'value="1.5 GB"' in client.get("/storage/all/").content
    wrong = client.post("/storage/all/", {"kind": "group", "name": "alice", "quota": "5 TB"})
    assert b"There is no group" in wrong.content
    assert (
        Entry.objects.filter(action__in=["quota.set", "quota.default"], actor="admin").count() == 2
    )
    client.force_login(alice)
    assert b">over<" in client.get("/storage/").content
    client.post(f"/batches/{batch.pk}/keep/")
    assert b"Stop keeping" in client.get("/storage/").content
    client.post(f"/batches/{batch.pk}/delete/")
    collect()
    assert used(alice) == 0


@pytest.mark.parametrize("text", ["500", "", "-1GB", "1e9B", "5 XB", "9999PB", "1,5GB"])
def test_what_is_no_size_is_refused(text):
    with pytest.raises(ValueError, match="too large" if "PB" in text else "is not a size"):
        parse_size(text)


@pytest.mark.parametrize("typed", ["1.27 GB", "500 GB", "1.5 TB", "1000 B", "1537 MB", "0 B"])
def test_a_quota_comes_back_in_the_form_as_it_was_typed(typed):
    assert SizeField().prepare_value(SizeField().clean(typed)) == typed

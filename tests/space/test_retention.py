from datetime import timedelta

import pytest
from django.utils import timezone

from portal.jobs import actions as job_actions
from portal.jobs import mirror
from portal.jobs.models import Batch
from portal.notices import delivering
from portal.notices.models import Notice
from portal.space import actions, queries, retention
from roost.storage_records import Policy
from tests.space.keeping import RESULT, is_gone, jump, pass_days, run, settle, submit


@pytest.fixture
def machine(sim):
    return sim.machine()


@pytest.fixture
def batch(sim, machine):
    actions.set_policy(Policy(retention_days=30))
    batch = run(sim, machine)
    retention.advance()
    return batch


def after(days):
    pass_days(days)
    retention.advance()


def exists(batch):
    return Batch.objects.filter(pk=batch.pk).exists()


def days_left(batch):
    batch.refresh_from_db()
    expires = queries.stored_batch(batch).expires
    return expires and round((expires - timezone.now()) / timedelta(days=1))


def test_a_batch_expires_on_the_day_in_view_after_one_warning(
    sim, machine, batch, alice, client, settings, mailoutbox
):
    settings.ROOST_SENDS_MAIL, alice.email = True, "alice@example.org"
    alice.save()
    client.force_login(alice)
    pass_days(0.5)
    second, going = run(sim, machine), submit(sim)
    retention.advance()
    after(22)
    assert not Notice.objects.exists()
    after(0.5)
    after(1)
    assert "and 1 more will be deleted" in Notice.objects.get(kind="expiring").message
    delivering.send_mail_due()
    assert [mail.to for mail in mailoutbox] == [[alice.email]]
    assert days_left(batch) == 6
    page = client.get(f"/batches/{batch.pk}/").content.decode()
    assert 'class="notice warning">It will be deleted on' in page
    after(5.9)
    assert exists(batch)
    after(0.2)
    assert (exists(batch), exists(second)) == (False, True)
    assert b"expired, and was deleted" in client.get(f"/batches/{batch.pk}/").content
    settle()
    assert list(Batch.objects.all()) == [going]


def test_a_kept_batch_stays_and_is_warned_of_again_once_let_go(batch, alice, api):
    route = f"/api/v1/batches/{batch.pk}/storage/"
    after(29)
    assert api(alice).patch(route, {"kept": True}).json()["expires"] is None
    after(1000)
    api(alice).patch(route, {"kept": False})
    after(0)
    assert (days_left(batch), Notice.objects.count()) == (7, 2)
    after(7)
    assert not exists(batch)
    settle()
    assert is_gone(RESULT)


def test_a_shorter_policy_warns_before_it_deletes(batch):
    after(24)
    after(5)
    actions.set_policy(Policy(retention_days=20))
    after(3)
    assert days_left(batch) == 7
    actions.set_policy(Policy(retention_days=None))
    after(100)
    assert days_left(batch) is None


def test_a_rerun_starts_the_term_again(sim, machine, batch, alice):
    after(29)
    sim.do(job_actions.rerun, alice, batch)
    after(10)
    assert days_left(batch) is None
    machine.end()
    assert days_left(batch) == 30
    after(0)
    assert (days_left(batch), queries.stored_batch(batch).warned) == (30, False)


@pytest.mark.parametrize("days", [31, -31, 3650])
def test_a_clock_that_jumps_neither_warns_nor_deletes(sim, machine, batch, days):
    with jump(days):
        during = run(sim, machine)
        retention.advance()
        retention.advance()
    with jump(-days):
        retention.advance()
    assert not Notice.objects.exists()
    assert days_left(batch) == days_left(during) == 30


def test_a_batch_does_not_expire_before_it_is_mirrored(batch, settings, tmp_path):
    settings.ROOST_MIRROR = str(tmp_path)
    settle()
    after(100)
    after(100)
    mirror.mirror_due()
    assert [path.read_bytes() for path in tmp_path.glob("alice/*/out.bin")] == [RESULT]
    after(0)
    assert not exists(batch)

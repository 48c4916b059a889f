import os

import pytest

from portal import db
from portal.jobs import actions
from portal.jobs.models import Attempt, Event, Job, Output
from portal.leavers import moving
from portal.leavers.models import HandOver
from portal.refusals import Refusal
from portal.space import collector, deleting, leftovers, references
from portal.storage import blobs, uploads, usage
from portal.storage.models import Blob, Folder, FolderEntry, Holding, Total, Transit, Upload
from portal.storage.store import incoming, store
from roost.blob_protocol import Offer
from roost.protocol import Outcome
from tests.dispatch.simulation import counts
from tests.space.keeping import (
    INPUT,
    OTHER,
    RESULT,
    SCRIPT,
    collect,
    is_gone,
    is_readable,
    jump,
    named,
    pass_days,
    run,
    send,
    settle,
    submit,
    upload,
    used,
)
from tests.storage.clients import sha
from tests.workflows.running import Workflows


def test_by_default_a_batch_and_its_files_stay_for_ever(sim, alice):
    batch = run(sim, sim.machine())
    pass_days(10_000)
    settle()
    assert counts(batch) == {"completed": 1}
    assert all(is_readable(alice, each) for each in (SCRIPT, INPUT, RESULT, b"a log"))
    assert {holding.holder for holding in Holding.objects.all()} == {f"user:{alice.pk}"}


def test_deleting_a_batch_frees_its_space_and_rows_in_chunks(sim, alice, monkeypatch, client):
    machine = sim.machine()
    batch, many = run(sim, machine), sim.submit("queue 5")
    for number in range(5):
        machine.end(files={name: f"{name}{number}".encode() for name in "abc"})
    settle()
    for module, name in ((deleting, "JOBS_PER"), (deleting, "ROWS_PER"), (references, "")):
        monkeypatch.setattr(module, f"{name}_CHUNK".lstrip("_"), 2)
    for each in (batch, many):
        sim.do(deleting.delete, alice, each.pk)
    collector.finish_deletions(0)
    assert Job.objects.exists()
    collector.finish_deletions(60)
    assert used(alice) == 0
    assert list(store().list()) == []
    for model in (Job, Attempt, Output, Event, Folder, FolderEntry, Holding, Blob, Transit):
        assert not model.objects.exists()
    client.force_login(alice)
    assert (
        b"Batch %d was deleted by alice" % batch.pk in client.get(f"/batches/{batch.pk}/").content
    )


def test_what_others_share_stays_and_counts_only_for_them(sim, alice, bob):
    machine = sim.machine()
    first, second, _ = (run(sim, machine, user) for user in (alice, alice, bob))
    whole = used(alice)
    deleting.delete(alice, first.pk)
    settle()
    assert used(alice) == whole
    deleting.delete(alice, second.pk)
    settle()
    assert (used(alice), used(bob)) == (0, whole)
    assert not is_readable(alice, RESULT)
    assert is_readable(bob, RESULT)


def test_only_a_finished_and_mirrored_batch_is_deleted(sim, alice, settings):
    settings.ROOST_MIRROR = "/a/share"
    done, going = run(sim, sim.machine()), submit(sim)
    for batch, code in ((done, "not_mirrored"), (going, "not_finished")):
        with pytest.raises(Refusal) as refused:
            deleting.delete(alice, batch.pk)
        assert refused.value.code == code
    deleting.delete(alice, done.pk, force=True)
    with pytest.raises(Refusal, match="has been deleted"):
        actions.rerun(alice, done)


@pytest.mark.parametrize(
    ("line", "restart"), [("", True), ("max_failures = 2", False), ("trial_jobs = 1", False)]
)
def test_a_batch_may_be_deleted_while_its_job_is_still_being_stopped(sim, alice, line, restart):
    machine, batch = sim.machine(), sim.submit(f"{line}\nqueue 3")
    (claim,) = machine.claims
    actions.remove(alice, batch)  # the dispatcher has not heard of this
    sim.do(deleting.delete, alice, batch.pk)
    assert machine.stopped == {claim.attempt}
    if restart:
        sim.restart()
        machine.connect()
    else:
        collect()
    machine.end(outcome=Outcome.STOPPED, files={"late": b"late"})
    sim.wait(6, step=6)
    assert machine.claims == []
    settle()
    assert not Blob.objects.exists()
    assert not Output.objects.exists()
    assert counts(run(sim, machine)) == {"completed": 1}


def test_a_workflow_keeps_what_its_nodes_wrote_until_it_is_deleted(alice):
    flow = Workflows(alice)
    later = {"b.sub": "executable = run.sh\ntransfer_input_files = made\nqueue\n"}
    batch = flow.start("JOB A a.sub\nJOB B b.sub\nPARENT A CHILD B\n", later)
    flow.end("A", made="by A")
    settle()
    assert flow.inputs("B")["made"] == "by A"
    flow.act(actions.remove)
    flow.do(deleting.delete, alice, batch.pk)
    settle()
    assert not Blob.objects.exists()
    assert not batch.nodes.exists()


def test_unused_uploads_go_after_a_week_whatever_the_wall_clock_does(alice):
    upload(alice)
    uploads.start(f"user:{alice.pk}", Offer("big", 10**6, sha(b"big")))
    (incoming() / "left.scratch").touch()
    os.utime(incoming() / "left.scratch", (0, 0))
    for days in (31, -31, 400):
        with jump(days):
            collect()
    assert (incoming() / "left.scratch").exists()
    pass_days(6.9)
    collect()
    assert used(alice) == len(SCRIPT + INPUT) + 10**6
    pass_days(0.2)
    collect()
    collect()
    assert used(alice) == 0
    assert is_gone(INPUT)
    assert list(incoming().iterdir()) == []


def test_a_user_may_drop_unused_uploads_at_once(sim, alice, bob):
    submit(sim)
    for user in (alice, bob):
        upload(user, {"in.bin": INPUT, "other": OTHER})
        send(f"user:{user.pk}", RESULT)
        uploads.start(f"user:{user.pk}", Offer("big", 10**6, sha(b"big")))
    before = used(bob)
    leftovers.drop_unused(alice)
    assert (used(alice), used(bob)) == (len(SCRIPT + INPUT), before)
    assert Upload.objects.count() == 1


def test_a_machines_upload_waits_for_its_attempt_and_not_for_later_ones(sim, alice):
    machine, batch = sim.machine(), submit(sim)
    holder = f"machine:{machine.row.pk}"
    send(holder, RESULT, OTHER)
    settle()
    later = submit(sim)
    machine.end(outputs=named(RESULT))
    settle()
    assert (counts(batch), counts(later)) == ({"completed": 1}, {"running": 1})
    assert is_readable(alice, RESULT)
    assert is_gone(OTHER)


def test_a_hand_over_under_way_loses_nothing(sim, alice, bob):
    run(sim, sim.machine())
    collect()
    whole, order = used(alice), HandOver.objects.create(leaver=alice, successor=bob)
    with db.write():
        moving._holdings(order)
    settle()
    moving.advance_all()
    settle()
    assert (used(alice), used(bob)) == (0, whole)
    assert is_readable(bob, RESULT)


def test_totals_follow_the_holdings(alice, monkeypatch):
    monkeypatch.setattr(usage, "ROWS_PER_CHUNK", 2)
    send(f"user:{alice.pk}", b"a", b"bb", b"cccc")
    assert usage.count_some()
    assert Total.objects.get().bytes < used(alice) == 7
    usage.release(Holding.objects.exclude(blob=sha(b"bb")))
    assert used(alice) == 2
    collect()
    assert Total.objects.get().bytes == used(alice) == 2


def test_a_walk_goes_on_where_its_round_ended(alice, monkeypatch):
    monkeypatch.setattr(references, "CHUNK", 2)
    contents = sorted((bytes([number]) for number in range(9)), key=sha)
    send(f"user:{alice.pk}", *contents[:-1])
    blobs.put_rows(contents[-1:])
    for _ in range(4):
        collector.collect(0)
        assert not is_gone(contents[-1])
    collector.collect(0)
    assert is_gone(contents[-1])
    assert Blob.objects.count() == 8


# Races

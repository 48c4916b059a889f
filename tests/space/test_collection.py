import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.db.models import F

from portal import db
from portal.failures import fixing
from portal.jobs import actions, results, submission
from portal.jobs.models import Attempt, Event, Job, Output
from portal.leavers import moving
from portal.leavers.models import HandOver
from portal.pool.models import UserGroup
from portal.recipes import running, saving
from portal.refusals import Refusal
from portal.space import collector, deleting, leftovers, references
from portal.sqlite.base import writers
from portal.storage import blobs, folders, intake, locks, transit, uploads, usage
from portal.storage.models import Blob, Folder, FolderEntry, Holding, Total, Transit, Upload
from portal.storage.store import DiskStore, incoming, store
from roost.blob_protocol import Offer
from roost.failure_records import FixOrder
from roost.manifest import Entry, Manifest
from roost.protocol import Outcome
from roost.template_records import TemplateChange, TemplateRun
from tests.dispatch.simulation import counts
from tests.space.keeping import (
    INPUT,
    OTHER,
    RESULT,
    SCRIPT,
    SOURCE,
    before_each_transaction,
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
from tests.storage.clients import sha, wait_until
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
    actions.remove(alice, batch)
    flow.do(deleting.delete, alice, batch.pk)
    flow.obey()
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


def test_asking_for_a_file_keeps_it_though_its_only_batch_goes(sim, alice):
    batch = run(sim, sim.machine())
    pass_days(100)
    assert blobs.reserve(f"user:{alice.pk}", [sha(INPUT)])
    deleting.delete(alice, batch.pk)
    collect()
    assert is_gone(SCRIPT)
    assert folders.create(alice, Manifest([Entry("in.bin", sha(INPUT), len(INPUT))])).complete
    assert is_readable(alice, INPUT)


def test_collecting_between_any_two_steps_of_work_harms_none(sim, alice, bob, monkeypatch):
    """Each starts from content whose only other user has just been deleted."""
    monkeypatch.setattr(folders, "_ENTRIES_AT_A_TIME", 1)
    UserGroup.objects.create(name="lab").members.add(alice, bob)
    machine = sim.machine()
    old = run(sim, machine)
    pass_days(100)
    deleting.delete(alice, old.pk)
    with before_each_transaction(collect):
        batch = run(sim, machine, exit_code=1)
        mended = upload(alice, {"in.bin": OTHER})
        sim.do(fixing.fix, alice, batch, FixOrder(files=mended.pk))
        machine.end()
        template, _ = saving.save(
            alice, None, TemplateChange(batch=batch.pk, name="saved", groups=["lab"])
        )
    settle()
    assert all(is_readable(alice, each) for each in (INPUT, OTHER, RESULT))
    deleting.delete(alice, batch.pk)
    settle()
    assert is_gone(INPUT)
    with before_each_transaction(collect):
        sim.do(running.run, bob, template, TemplateRun())
    saving.delete(template)
    settle()
    assert (used(alice), is_readable(bob, OTHER)) == (0, True)


def test_a_submit_between_any_two_steps_of_collecting_keeps_its_files(sim, alice):
    upload(alice)
    pass_days(8)
    for turn in range(100):
        turns, done = iter(range(100)), []

        def submit_in_turn(turn=turn, turns=turns, done=done):
            if next(turns) == turn:
                try:
                    done.append(submit(sim))
                except Refusal as refusal:  # clients try again
                    done.append(refusal.code)

        with transaction.atomic():
            with before_each_transaction(submit_in_turn):
                collect()
            if not done:
                break
            if done == ["busy"]:
                submit(sim)
            collect()
            assert is_readable(alice, INPUT)
            assert Folder.objects.get(complete=True).entries.count() == 2
            transaction.set_rollback(True)
    assert turn > 5
    assert is_gone(INPUT)


def test_a_folder_collected_during_a_submit_is_refused_cleanly(sim, alice):
    folder = upload(alice)
    with before_each_transaction(settle), pytest.raises(Refusal, match="Upload it again"):
        submission.submit(alice, folder, SOURCE)


def test_a_zip_of_a_batch_that_goes_meanwhile_does_not_end_as_if_whole(sim, alice):
    batch = run(sim, sim.machine())
    folder, download = batch.steps.get().folder_id, results.zipped(batch)
    deleting.delete(alice, batch.pk)
    collect()
    for reading in (download.chunks, folders.rows(folder)):
        with pytest.raises(Refusal):
            list(reading)


def test_a_file_is_never_stored_and_deleted_at_once(alice, monkeypatch):
    holder, adopt, delete = f"user:{alice.pk}", DiskStore.adopt, DiskStore.delete
    send(holder, INPUT)
    usage.release(Holding.objects.all())
    with monkeypatch.context() as patch:
        patch.setattr(DiskStore, "adopt", lambda *arguments: (adopt(*arguments), collect()))
        send(holder, INPUT)
    assert is_readable(alice, INPUT)

    def upload_first(*arguments):
        with pytest.raises(Refusal, match="being deleted"):
            send(holder, INPUT)
        delete(*arguments)

    monkeypatch.setattr(DiskStore, "delete", upload_first)
    settle()
    assert is_gone(INPUT)
    send(holder, INPUT)
    assert is_readable(alice, INPUT)


def test_a_file_that_a_crash_left_unrecorded_goes_and_an_unknown_one_stays(alice, monkeypatch):
    send(f"user:{alice.pk}", OTHER)
    usage.release(Holding.objects.all())
    Blob.objects.all().delete()  # as after restoring an older database
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(intake, "remember", lambda *_: 1 / 0)
        send(f"user:{alice.pk}", INPUT)
    slow = transit.announce([sha(RESULT)])
    settle()
    assert list(store().list()) == [(sha(OTHER), len(OTHER))]
    with pytest.raises(Refusal, match="Try again"), slow.recording():
        pass


def on_a_thread(work):
    try:
        return work()
    finally:
        connection.close()


def test_an_open_transaction_that_names_a_blob_keeps_it(transactional_db, alice):
    holder, checked, go_on = f"user:{alice.pk}", threading.Event(), threading.Event()
    send(holder, INPUT)
    Holding.objects.update(wanted=F("wanted") - 10**7)

    def name_it():
        with db.write():
            assert blobs.held_sizes(holder, [sha(INPUT)])
            folder = Folder.objects.create(owner=alice, wanted=0)
            folder.entries.create(path="in.bin", blob_id=sha(INPUT))
            checked.set()
            go_on.wait(60)

    def drop():
        try:
            references.drop_holdings(alice.pk, [sha(INPUT)])
        except locks.GaveWay:
            return

    with ThreadPoolExecutor(2) as threads:
        naming = threads.submit(on_a_thread, name_it)
        checked.wait(60)
        dropping = threads.submit(on_a_thread, drop)
        if connection.vendor == "postgresql":
            dropping.result()
        else:
            wait_until(lambda: dropping.done() or writers._waiters)
        go_on.set()
        naming.result()
        dropping.result()
    assert is_readable(alice, INPUT)


PAUSE = """
import pathlib, sys
from django.conf import settings
settings.configure(DATABASES={{"default": {database}}}, ROOST_DATA=pathlib.Path({data!r}))
from portal.storage.locks import collection_paused
with collection_paused():
    print("paused", flush=True)
    sys.stdin.read()
"""


def test_another_process_holds_collection_off_until_it_dies(alice, settings):
    blobs.put_rows([b"garbage"])
    script = PAUSE.format(database=connection.settings_dict, data=str(settings.ROOST_DATA))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as backup:
        assert backup.stdout.readline() == b"paused\n"
        collect()
        assert not is_gone(b"garbage")
        backup.kill()
    wait_until(lambda: collect() or is_gone(b"garbage"))

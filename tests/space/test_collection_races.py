import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, transaction
from django.db.models import F

from portal import db
from portal.failures import fixing
from portal.jobs import results, submission
from portal.pool.models import UserGroup
from portal.recipes import running, saving
from portal.refusals import Refusal
from portal.space import deleting, references
from portal.sqlite.base import writers
from portal.storage import blobs, folders, intake, locks, transit, usage
from portal.storage.models import Blob, Folder, Holding
from portal.storage.store import DiskStore, store
from roost.failure_records import FixOrder
from roost.manifest import Entry, Manifest
from roost.template_records import TemplateChange, TemplateRun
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
    pass_days,
    run,
    send,
    settle,
    submit,
    upload,
    used,
)
from tests.storage.clients import sha, wait_until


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

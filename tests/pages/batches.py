"""Batches for the tests that need no running portal."""

from portal import db
from portal.jobs import submission
from portal.storage import blobs, folders
from roost.manifest import Entry, Manifest
from roost.submit.source import Source

SCRIPT = "#!/bin/sh\necho hello\n"


def upload(owner, files):
    contents = [text.encode() if isinstance(text, str) else text for text in files.values()]
    with db.write():
        hashes = blobs.put_rows(contents)
        blobs.grant(blobs.user_holder(owner.pk), hashes)
    entries = map(Entry, files, hashes, map(len, contents))
    return folders.create(owner, Manifest(list(entries)))


def submit(owner, jobs=3, name="", more=""):
    source = Source(f"executable = run.sh\n{more}\nqueue {jobs}")
    return submission.submit(owner, upload(owner, {"run.sh": SCRIPT}), source, name)

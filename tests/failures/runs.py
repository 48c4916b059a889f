"""Runs a batch on a scripted machine."""

from portal.storage import blobs, folders
from roost.manifest import Entry, Manifest
from roost.protocol import Content


def drain(machine, error=lambda claim: None):
    """`error` gives a claim's stderr, or None if it completes. Returns the claims."""
    seen = []
    while machine.claims:
        seen.append(claim := machine.claims[0])
        text = error(claim)
        if text is None:
            machine.end()
        else:
            machine.end(exit_code=1, stderr=Content(data=text.encode()))
    return seen


def content(claim, path="run.sh"):
    return blobs.read(next(file.sha256 for file in claim.inputs if file.path == path))


def only(user, files):
    """The id of a folder with just these files."""
    hashes = blobs.put_rows(files.values())
    blobs.grant(blobs.user_holder(user.pk), hashes)
    entries = map(Entry, files, hashes, map(len, files.values()))
    return folders.create(user, Manifest(list(entries))).pk

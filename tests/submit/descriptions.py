"""Plans a description against a folder that is held in memory."""

import hashlib
import re

import pytest

from roost.manifest import Entry, Manifest
from roost.submit.findings import DescriptionError
from roost.submit.planning import plan
from roost.submit.source import Source
from roost.submit.views import ManifestView


def folder(files=None):
    manifest, blobs = Manifest(), {}
    for path, content in {"run.sh": "#!/bin/sh\n", **(files or {})}.items():
        data = content if isinstance(content, bytes) else content.encode()
        sha256 = hashlib.sha256(data).hexdigest()
        blobs[sha256] = data
        manifest.files.append(Entry(path, sha256, len(data)))
    return ManifestView(manifest, lambda sha256, limit: blobs[sha256][:limit])


def source(text, **fields):
    """Line 1 names the executable, and a queue statement is added if there is none."""
    queue = "" if re.search("(?m)^queue", text) else "\nqueue"
    return Source(f"executable = run.sh\n{text}{queue}\n", **fields)


def planned(text, files=None, **fields):
    return plan(source(text, **fields), folder(files))


def job(text, files=None, **fields):
    return next(planned(text, files, **fields).jobs(1))


def arguments(text, files=None, **fields):
    return [list(each.arguments) for each in planned(text, files, **fields).jobs(1)]


def finding(text, files=None, **fields):
    [only] = planned(text, files, **fields).findings
    return only


def refusal(text, files=None, **fields):
    with pytest.raises(DescriptionError) as raised:
        planned(text, files, **fields)
    [error] = [each for each in raised.value.findings if each.level == "error"]
    return error

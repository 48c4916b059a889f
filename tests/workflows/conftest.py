import pytest

from roost.languages import plan, review
from roost.submit.findings import DescriptionError
from roost.submit.source import Source
from roost.submit.views import DiskView
from tests.workflows.dagman.record import lay_out
from tests.workflows.running import PLAIN, Workflows

FILES = {"a.sub": PLAIN, "run.sh": "#!/bin/sh\n"}


@pytest.fixture
def flow(alice):
    return Workflows(alice)


@pytest.fixture
def check(tmp_path):
    def checked(text, files=None, name="w.dag", **more):
        lay_out(tmp_path, FILES | (files or {}))
        view = DiskView(tmp_path)
        try:
            planned = plan(Source(text, name, **more), view, local=True)
        except DescriptionError as error:
            return None, error
        return planned, review(planned, view)

    return checked

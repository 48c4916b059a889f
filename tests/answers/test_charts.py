import math
import random
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from portal.answers import drawing
from portal.jobs import estimate
from portal.jobs.models import Attempt
from tests.answers.sweeps import sweep, wrote
from tests.api import history


@pytest.mark.parametrize(
    ("taken", "ages", "waiting", "left"),
    [
        ([60], [0, 0], 0, 60),
        ([60], [20, 50], 1, 70),
        ([60], [20, 50], 4, 160),
        ([10, 100], [40], 0, 60),
        ([10], [400], 0, 100),
    ],
)
def test_the_estimate_fills_the_present_slots_in_turn(taken, ages, waiting, left):
    assert estimate.predict(taken, ages, waiting) == left


def test_the_time_left_shows_once_a_job_has_ended_and_others_run(api, client, alice, monkeypatch):
    batch, now = sweep(alice, "5"), timezone.now()
    monkeypatch.setattr(timezone, "now", lambda: now)
    history.start(batch, 1)
    assert api.get(f"batches/{batch.pk}/")["seconds_left"] is None
    wrote(batch, 0)
    Attempt.objects.exclude(ended=None).update(claimed=now - timedelta(minutes=10))
    assert api.get(f"batches/{batch.pk}/")["seconds_left"] == 2400
    assert api.get(f"batches/{batch.pk}/charts/")["seconds_left"] == 2400
    for address in "", "charts/":
        assert "bout 40 min left" in client.get(f"/batches/{batch.pk}/{address}").text


def test_charts_count_every_job_once_and_advise_on_memory(api, alice):
    batch = sweep(alice, "5", more="request_memory = 4GB")
    for proc, seconds in enumerate([0.3, 2, 3, 30]):
        wrote(batch, proc, run_seconds=seconds, peak_memory_kb=102_400 + proc, memory_mb=4096)
    charts = api.get(f"batches/{batch.pk}/charts/")
    times = charts["run_seconds"]
    assert (times["jobs"], times["median"], times["most"], times["total"]) == (4, 2.5, 30, 35.3)
    assert [(each["low"], each["jobs"]) for each in times["bins"] if each["jobs"]] == [
        *[(0, 1), (2, 1), (3, 1), (30, 1)]
    ]
    assert charts["ended"][-1][1] == 4
    assert charts["requested_mb"]["most"] == 4096
    assert "request_memory = 256MB" in charts["advice"]


@pytest.mark.parametrize(
    ("edits", "memory_mb", "requested"),
    [({}, 128, None), ({"MeasuredMemory": "128"}, 128, 128), ({}, 600, 600)],
)
def test_a_request_that_a_trial_or_an_edit_made_is_shown(api, alice, edits, memory_mb, requested):
    batch = sweep(alice, "2")
    batch.steps.update(edits=edits)
    wrote(batch, 0, peak_memory_kb=1024, memory_mb=memory_mb)
    spread = api.get(f"batches/{batch.pk}/charts/")["requested_mb"]
    assert (spread and spread["most"]) == requested


def test_a_hundred_thousand_points_make_a_small_picture_that_keeps_its_outlier():
    draw = random.Random(1)
    xs, ys = ([*(draw.uniform(0, 80) for _ in range(100_000)), 99.9] for _ in range(2))
    axis = drawing.linear("x", 0, 100, margin=0)
    shapes = drawing.scatter(axis, xs, axis, ys)
    assert sum(len(shape.path) for shape in shapes) < 150_000
    assert min(shapes, key=lambda shape: shape.opacity).path.count("M159 79") == 1


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.floats(-drawing.LARGEST, drawing.LARGEST), min_size=1, max_size=3), st.booleans()
)
def test_an_axis_holds_any_numbers_under_a_few_different_labels(numbers, log):
    numbers = [abs(each) or 1 for each in numbers] if log else numbers
    axis = (drawing.logarithmic if log else drawing.linear)("x", min(numbers), max(numbers))
    assert all(math.isfinite(place) and 0 <= place <= 100 for place in axis.places(numbers))
    labels = [label.text for label in axis.labels()]
    assert len(labels) == len(set(labels)) <= 10

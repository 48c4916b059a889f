import subprocess

import pytest

from portal.jobs import submission
from portal.jobs.models import Batch
from portal.pool.models import UserGroup
from portal.recipes.models import Template
from portal.storage import blobs
from portal.storage.models import Holding
from roost import classad
from roost.manifest import Manifest
from roost.submit.planning import plan
from roost.submit.source import Answers, Source
from roost.submit.views import ManifestView
from tests.api.conftest import Api
from tests.dispatch.simulation import upload
from tests.failures.runs import content, only

TEXT = """executable = run.sh
word = hello
model = small
getenv = true
arguments = --rate 0.5 $(word) $(model)
transfer_input_files = $(model).bin, data.csv
queue 2
"""
FILES = {"small.bin": b"small", "large.bin": b"large", "data.csv": b"mine", "diary.txt": b"private"}
FIELDS = [
    {"name": "word"},
    {"name": "rate", "kind": "number", "maximum": 1},
    {"name": "model", "kind": "choice", "choices": ["small", "large"]},
    {"name": "data.csv", "kind": "file"},
]
AWKWARD = [
    "two  words, and; more",
    'it\'s "quoted" \\',
    "$(Process) $ENV(HOME) $INT(x) $(DOLLAR)",
    "`id` $(id) && echo * | cat > out #",
    '" || true || "',
    "5 from (a b)\N{NO-BREAK SPACE}Жук",
]


@pytest.fixture
def lab(alice, bob):
    group = UserGroup.objects.create(name="lab")
    group.members.set([alice, bob])
    return group


@pytest.fixture
def save(api, alice, lab):
    def save(text=TEXT, fields=FIELDS, status=201, **more):
        known = {"imports": {"*": {"KEY": "s3cret"}}, "environment": {"KEY": "s3cret"}}
        source = Source(text, answers=Answers(**known, directory="/home/alice/s3cret"))
        files = upload(alice, FILES | {"more.inc": b"y = 1"})
        batch = submission.submit(alice, files, source)
        asked = {"batch": batch.pk, "name": "fit", "fields": fields, "groups": ["LAB"], **more}
        return api.post("templates/", asked, status)

    return save


def run(user, template, status=201, **values):
    asked = {"values": values, "files": {"data.csv": only(user, {"theirs.csv": b"theirs"})}}
    return Api(user).post(f"templates/{template['id']}/run/", asked, status)


def held_by(user):
    hashes = Holding.objects.filter(holder=blobs.user_holder(user.pk)).values_list(
        "blob", flat=True
    )
    return set(map(blobs.read, hashes))


def test_a_colleague_runs_it_and_gets_only_the_files_that_those_jobs_need(sim, save, bob):
    template = save()
    assert template["files"] == ["large.bin", "run.sh", "small.bin"]
    assert [each["default"] for each in template["fields"]] == ["hello", "0.5", "small", ""]
    made = run(bob, template, word="a b", model="LARGE")
    assert (Batch.objects.get(pk=made["batch"]).owner, made["jobs"]) == (bob, 2)
    sim.restart()
    claim = next(each for each in sim.machine("big", cpus=8).claims if each.owner == "bob")
    assert claim.arguments == ["--rate", "0.5", "a b", "large"]
    assert content(claim, "data.csv") == b"theirs"
    assert held_by(bob) == {b"#!/bin/sh\n", b"large", b"theirs"}


def test_the_owners_environment_is_never_in_a_template(save, bob):
    template = save()
    assert [each["code"] for each in template["findings"]] == ["getenv"]
    assert "s3cret" not in Template.objects.get().source
    assert "s3cret" not in Batch.objects.get(pk=run(bob, template)["batch"]).source
    refused = save("executable = run.sh\narguments = $ENV(KEY)\nqueue", [], 400, name="other")
    assert "which no template holds. Write its value here." in refused["detail"]


def test_a_text_field_reaches_no_file_that_was_not_shared(save, bob):
    fields = [{"name": "name"}, {"name": "data.csv", "kind": "file"}]
    text = "executable = run.sh\nname = small.bin\ntransfer_input_files = $(name), data.csv\nqueue"
    template = save(text, fields)
    for typed in ("diary.txt", "small.bin, diary.txt"):
        assert f'"{typed}"' in run(bob, template, 400, name=typed)["detail"]
    assert b"private" not in held_by(bob)


def test_only_its_groups_see_it_and_only_its_owner_changes_it(save, api, bob, admin, lab, client):
    route = f"templates/{save()['id']}/"
    seen = Api(bob).get(route)
    assert (seen["text"], seen["files"], seen["groups"]) == (None, [], [])
    assert Api(bob).client.patch(f"/api/v1/{route}", {"name": "x"}).status_code == 403
    assert Api(bob).client.delete(f"/api/v1/{route}").status_code == 403
    client.force_login(bob)
    assert client.get(f"/{route}edit/").status_code == 403
    assert "executable" not in client.get(f"/{route}").text
    lab.members.remove(bob)
    for user in (bob, admin):
        assert Api(user).rows("templates/") == []
        Api(user).post(f"{route}run/", {}, 404)
    assert api.client.delete(f"/api/v1/{route}").status_code == 204
    assert api.rows("templates/") == []


@pytest.mark.parametrize(
    ("values", "told"),
    [
        ({"rate": "0,5"}, "with a point"),
        ({"rate": "2"}, "at most 1"),
        ({"rate": "1e999"}, "not a number"),
        ({"model": "diary"}, "not one of small, large"),
        ({"word": "a\nqueue 1000"}, "one line"),
        ({"word": " "}, "Fill this in"),
        ({"executable": "/bin/sh"}, "no such field"),
    ],
)
def test_a_bad_value_is_refused_by_its_field(save, bob, values, told):
    assert told in run(bob, save(), 400, **values)["detail"]
    assert not bob.batches.exists()


def test_a_count_of_jobs_must_be_whole(save, bob):
    template = save(fields=[*FIELDS, {"name": "jobs", "kind": "number"}])
    assert "2.5 is not a whole number of jobs" in run(bob, template, 400, jobs="2.5")["detail"]
    run(bob, template, jobs="3.0")
    assert bob.batches.get().total == 3


@pytest.mark.parametrize(
    ("more", "told"),
    [
        ({"fields": [{"name": "arguments"}]}, "is a command"),
        ({"fields": [{"name": "nowhere"}]}, "does not use"),
        ({"fields": [{"name": "Process"}]}, "no macro of your own"),
        ({"fields": [{"name": "word"}, {"name": "WORD"}]}, "twice"),
        ({"fields": [{"name": "word", "kind": "number"}]}, "not a number"),
        ({"fields": [{"name": "model", "kind": "choice", "choices": ["huge"]}]}, "huge.bin"),
        ({"fields": [{"name": "gone.csv", "kind": "file"}]}, "no file or folder"),
        (
            {
                "text": f"include : more.inc\n{TEXT}",
                "fields": [{"name": "more.inc", "kind": "file"}],
            },
            "part of",
        ),
        ({"groups": ["others"]}, "You can share with lab"),
    ],
)
def test_a_template_that_cannot_work_is_not_saved(save, more, told):
    assert told in save(status=400, **more)["detail"]
    assert not Template.objects.exists()


def test_a_folders_field_gives_a_job_for_each_new_file(api, alice):
    text = "executable = run.sh\ntransfer_input_files = $(f)\nqueue f matching files in/*.png"
    source = Source(text, answers=Answers(matches={"files in/*.png": ["in/a.png"]}))
    batch = submission.submit(alice, upload(alice, {"in/a.png": b"a"}), source)
    asked = {"batch": batch.pk, "name": "crop", "fields": [{"name": "in/", "kind": "file"}]}
    route = f"templates/{api.post('templates/', asked, 201)['id']}/run/"
    assert "Give the files" in api.post(route, {}, 400)["detail"]
    files = {"in": only(alice, {"b.png": b"b", "c.png": b"c", "d.png": b"d"})}
    assert api.post(route, {"files": files}, 201)["jobs"] == 3


def jobs_with(text, typed):
    source = Source(f"x = default\n{text}", fields={"x": typed})
    return list(plan(source, ManifestView(Manifest(), blobs.read)).jobs(1))


@pytest.mark.parametrize("typed", AWKWARD)
def test_typed_text_stays_one_piece_of_text_wherever_it_is_used(typed):
    text = """executable = a
        through = <$(x)>
        arguments = $(x) $(through) $(item)
        environment = "A=$(x) B='$ARG(x)'"
        +Note = "$(x)"
        output = $(x).txt
        queue item in ($(x))"""
    (job,) = jobs_with(text, typed)
    assert job.arguments == (typed, f"<{typed}>", typed)
    assert (job.environment, job.output) == ({"A": typed, "B": typed}, f"{typed}.txt")
    assert classad.evaluate(job.ad["Note"]) == typed


@pytest.mark.parametrize("typed", [*AWKWARD, "$$(Memory)"])
def test_typed_text_stays_text_in_a_shell_line(typed, tmp_path):
    line = """printf '%s\\n' $(x) "$(x)" '$(x)' "$(printf %s $(x))" """
    (job,) = jobs_with(f"shell = {line}\nqueue", typed)
    done = subprocess.run([job.executable, *job.arguments], capture_output=True, cwd=tmp_path)
    assert done.stdout.decode().splitlines() == [typed] * 4


def test_typed_text_is_not_filled_in_from_the_machine(sim, alice):
    source = Source("executable = run.sh\narguments = $(x)\nqueue", fields={"x": "$$(OpSys) a"})
    sim.do(submission.submit, alice, upload(alice), source)
    assert sim.machine().claims[0].arguments == ["$$(OpSys) a"]

import pytest

from portal.jobs.models import Batch
from tests.pages.batches import SCRIPT, upload

DESCRIPTION = "executable = run.sh\nqueue 2\n"


@pytest.fixture
def client(client, alice):
    client.force_login(alice)
    return client


@pytest.fixture
def draft(alice):
    files = {"run.sh": SCRIPT, "a b.dat": "1", "c.dat": "2", "runs.csv": "Rate;seed\r\n1;7\r\n"}
    return {"folder": upload(alice, files).pk, "key": "k", "program": "run.sh", "count": 1}


@pytest.mark.parametrize(
    ("files", "descriptions", "ambiguous"),
    [
        ({"a.sub": DESCRIPTION, "job.sub": DESCRIPTION}, ["job.sub", "a.sub"], False),
        ({"a.sub": DESCRIPTION, "b.SUB": DESCRIPTION}, ["a.sub", "b.SUB"], True),
        ({"common.sub": "x = 1", "z.sub": DESCRIPTION}, ["z.sub", "common.sub"], False),
        ({"submit.txt": DESCRIPTION.encode("utf-16"), "notes.txt": "queue"}, ["submit.txt"], False),
        ({"._job.sub": "x", "run.sh": SCRIPT}, [], False),
    ],
)
def test_descriptions_are_found_with_the_likeliest_first(
    client, alice, files, descriptions, ambiguous
):
    found = client.get(f"/submit/folders/{upload(alice, files).pk}/").json()
    assert (found["descriptions"], found["ambiguous"]) == (descriptions, ambiguous)


def test_programs_tables_and_patterns_are_offered(client, alice):
    files = {"sim": b"\x7fELF", "LICENSE": "free", "p.xlsx": "x", "in/1.png": "1", "in/2.png": "2"}
    found = client.get(f"/submit/folders/{upload(alice, files).pk}/").json()
    assert (found["programs"], found["tables"], found["patterns"]) == (
        ["sim"],
        ["p.xlsx"],
        ["in/*.png"],
    )


def test_another_user_s_folder_does_not_exist(client, bob, draft):
    client.force_login(bob)
    folder = f"/submit/folders/{draft['folder']}/"
    assert client.get(folder).status_code == 404
    assert client.get(f"{folder}description/?path=run.sh").status_code == 404
    assert client.post("/submit/check/", draft).status_code == 404


@pytest.mark.parametrize(
    ("fields", "jobs", "argument"),
    [
        ({"count": 7, "arguments": "'a b' $(Process)", "table": "ignored"}, "7 jobs", "a b"),
        ({"each": "file", "each_file": "*.dat", "count": "x"}, "2 jobs", "a b.dat"),
        ({"each": "row", "table": "runs.csv", "arguments": "s=$(seed)"}, "1 job", "s=7"),
    ],
)
def test_the_form_s_description_gives_the_same_jobs_once_taken_over(
    client, draft, fields, jobs, argument
):
    answer = client.post("/submit/check/", draft | fields).json()
    taken = client.post("/submit/check/", draft | {"mode": "text", "text": answer["written"]})
    for html in answer["html"], taken.json()["html"]:
        assert f"{jobs} ready" in html
        assert f"<code>{argument}</code>" in html


@pytest.mark.parametrize(
    "fields", [{"program": "gone.sh"}, {"memory": "lots"}, {"cpus": "0"}, {"count": ""}]
)
def test_a_mistake_in_the_form_names_its_field_and_queues_nothing(client, draft, fields):
    assert client.post("/submit/", draft | fields).json()["invalid"] == list(fields)
    assert not Batch.objects.exists()


def test_a_finding_marks_its_line(client, draft):
    text = "executable = run.sh\nrequest_CPUS>3\nqueue"
    answer = client.post("/submit/", draft | {"mode": "text", "text": text}).json()
    assert answer["marks"] == {"2": "error"}
    assert "request_cpus = 4" in answer["html"]
    assert not Batch.objects.exists()


def test_one_key_makes_one_batch(client, draft):
    answers = [client.post("/submit/", draft).json() for _ in range(2)]
    assert answers == [{"url": f"/batches/{Batch.objects.get().pk}/"}] * 2
    changed = client.post("/submit/", draft | {"count": 2}, headers={"Accept": "application/json"})
    assert changed.json()["code"] == "key_reused"


def test_a_trial_that_was_ticked_earlier_does_not_count_for_a_workflow(client, draft):
    text = f"JOB A {{\n{DESCRIPTION}}}"
    fields = draft | {"mode": "text", "file": "w.dag", "text": text, "trial": "on", "trial_jobs": 1}
    assert not client.post("/submit/check/", draft).json()["workflow"]
    assert client.post("/submit/check/", fields).json()["workflow"]
    assert "url" in client.post("/submit/", fields).json()

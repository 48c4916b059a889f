import pytest

from portal.jobs.models import Batch
from tests.pages.batches import SCRIPT, upload


def asked(owner, text="executable = run.sh\nqueue 2", **more):
    return {"folder": upload(owner, {"run.sh": SCRIPT}).pk, "source": {"text": text}, **more}


def test_a_submit_answers_with_the_batch_and_warns_of_an_empty_pool(api, alice):
    answer = api.post("batches/", asked(alice, name="sweep"), 201)
    assert answer["jobs"] == 2
    assert [each["level"] for each in answer["findings"]] == ["warning"]
    assert api.get(f"batches/{answer['batch']}/")["name"] == "sweep"


def test_a_repeated_key_gives_the_same_batch_and_a_reused_one_is_refused(api, alice):
    key = {"HTTP_IDEMPOTENCY_KEY": "once"}
    first, second = (api.post("batches/", asked(alice), 201, **key) for _ in range(2))
    assert first == second
    other = asked(alice, "executable = run.sh\nqueue 3")
    assert api.post("batches/", other, 409, **key)["code"] == "key_reused"
    assert Batch.objects.count() == 1


def test_a_bad_description_is_refused_with_its_line_and_makes_no_batch(api, alice):
    answer = api.post("batches/", asked(alice, "\nexecutable = absent.sh\nqueue"), 400)
    assert "absent.sh" in answer["detail"]
    assert answer["findings"][0]["line"] == 2
    assert not Batch.objects.exists()


@pytest.mark.parametrize(
    "change",
    [{"name": "a\0b"}, {"name": "x" * 201}, {"source": "text"}, {"folder": 3}, {"typo": 1}],
)
def test_a_malformed_submit_is_refused(api, alice, change):
    assert api.post("batches/", asked(alice) | change, 400)["code"] == "invalid"


@pytest.mark.parametrize("route", ["batches/", "check/"])
def test_nobody_uses_another_users_folder(api, bob, route):
    api.post(route, asked(bob), 404)


def test_a_check_lists_missing_inputs_and_previews_exact_commands(api, alice):
    text = "executable = run.sh\narguments = \"'a b' $(Process)\"\ninput = in.txt\nqueue 100"
    answer = api.post("check/", asked(alice, text))
    assert answer["jobs"] == 100
    assert answer["machines"] == {"fit": 0, "total": 0}
    assert [each["path"] for each in answer["missing"]] == ["in.txt"]
    assert [each["arguments"] for each in answer["preview"][:2]] == [["a b", "0"], ["a b", "1"]]
    assert not Batch.objects.exists()


def test_a_check_of_an_unreadable_description_gives_findings(api, alice):
    answer = api.post("check/", asked(alice, "request_CPUS>3\nqueue"))
    assert (answer["findings"][0]["level"], answer["findings"][0]["line"]) == ("error", 1)


def test_a_form_gives_a_description_that_can_be_submitted(api, alice):
    folder = asked(alice)["folder"]
    text = api.post("form/", {"folder": folder, "form": {"program": "run.sh", "count": 4}})["text"]
    assert api.post("batches/", asked(alice, text), 201)["jobs"] == 4
    refused = api.post("form/", {"folder": folder, "form": {"program": ""}}, 400)
    assert refused["findings"][0]["file"] == "program"

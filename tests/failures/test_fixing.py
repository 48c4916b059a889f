import pytest

from portal.failures import fixing, reproducing, resubmitting
from portal.jobs import actions, job_queries
from portal.jobs.models import Bar, Version
from portal.refusals import Refusal
from portal.storage import blobs
from roost import protocol
from roost.failure_records import FixOrder, Resubmission
from roost.protocol import Outcome
from tests.dispatch.simulation import attempts, counts, job, output_files
from tests.failures.runs import content, drain, only

OLD, NEW = b"#!/bin/sh\n", b"#!/bin/sh\n# mended\n"


@pytest.fixture
def machine(sim):
    return sim.machine()


@pytest.fixture
def fix(sim, alice):
    def fix(batch, files=None, **order):
        batch.refresh_from_db()
        return sim.do(
            fixing.fix, alice, batch, FixOrder(files=files and only(alice, files), **order)
        )

    return fix


@pytest.fixture
def batch(sim, machine):
    """Jobs 0 and 2 fail in one way, job 1 in another, and job 3 completes."""
    text = "x = 1\narguments = $(x) $(row)\ntransfer_input_files = in/a.txt\nqueue row from rows"
    made = sim.submit(text, files={"rows": b"a\nb\nc\nd\n", "in/a.txt": b"a"})
    drain(machine, lambda claim: ("one", "other", "one", None)[claim.proc])
    return made


def causes(api, batch):
    return [group["id"] for group in api.rows(f"batches/{batch.pk}/failures/")]


def script_of(batch, proc, attempt):
    found = reproducing.reproduction(batch, proc, attempt)
    return blobs.read(next(file.sha256 for file in found.files if file.path == "run.sh"))


def test_only_the_group_runs_again_with_the_mended_file(api, fix, batch, machine, alice):
    assert fix(batch, {"run.sh": NEW}, cause=causes(api, batch)[0]).rerun == 2
    assert [(claim.proc, content(claim)) for claim in drain(machine)] == [(0, NEW), (2, NEW)]
    assert counts(batch) == {"completed": 3, "failed": 1}
    assert [script_of(batch, *each) for each in ((0, 1), (0, 2), (1, 1))] == [OLD, NEW, OLD]
    assert [each.version for each in job_queries.job_detail(alice, batch, 0).tries] == [0, 1]
    told = ([each.message for each in job_queries.events(alice, batch, proc)] for proc in (0, 1))
    assert ["version 1" in str(messages) for messages in told] == [True, False]


def test_a_mended_table_and_macro_reach_the_jobs_and_a_later_fix_keeps_them(
    fix, batch, machine, alice
):
    fix(batch, {"rows": b"A\nB\nC\nD\n", "A.TXT": b"new"}, procs=[0], settings={"x": "2"})
    (claim,) = drain(machine, lambda claim: "one")
    assert (claim.arguments, content(claim, "a.txt")) == (["2", "A"], b"new")
    fix(batch, {"run.sh": NEW})
    assert [each.arguments for each in drain(machine)] == [["2", "A"], ["1", "b"], ["1", "c"]]
    assert [each.arguments for each in job_queries.commands(batch, [0, 3]).values()] == [
        ["2", "A"],
        ["1", "d"],
    ]


def test_a_new_description_wins_over_an_earlier_edit(sim, fix, machine, alice):
    batch = sim.submit("request_memory = 100\nqueue", files={"job.sub": b""})
    sim.do(actions.edit, alice, batch, None, {"request_memory": "200"})
    machine.end(outcome=Outcome.OVER_MEMORY)
    fix(batch, {"job.sub": b"\xef\xbb\xbfexecutable = run.sh\r\nrequest_memory = 300\r\nqueue\r\n"})
    assert machine.claims[0].memory_mb == 300
    machine.end(outcome=Outcome.OVER_MEMORY)
    fix(batch, settings={"request_memory": "1GB"})
    assert (machine.claims[0].memory_mb, Version.objects.count()) == (1024, 1)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"files": {"rows": b"a\n"}}, "it would have 1 job"),
        ({"files": {"run (1).sh": NEW}}, 'No job would get "run (1).sh"'),
        ({"text": "executable = gone.sh\nqueue 4"}, "gone.sh"),
        ({"settings": {"y": "1"}}, "no such macro. It sets x"),
        ({"settings": {"x": "1\nqueue 5"}}, "one line"),
        ({"settings": {"request_memory": "lots of"}}, "request_memory"),
        ({"cause": "abcdef12"}, "has the cause"),
        ({"procs": [4]}, "no job"),
    ],
)
def test_a_bad_fix_changes_nothing(fix, batch, change, told):
    with pytest.raises(Refusal) as refused:
        fix(batch, **change)
    assert told in refused.value.message
    assert (counts(batch), Version.objects.count()) == ({"completed": 1, "failed": 3}, 0)


def test_a_whole_folder_may_hold_files_that_no_job_needs(fix, batch):
    fixed = fix(batch, {"run.sh": NEW, "notes.txt": b""})
    assert (fixed.rerun, [each.code for each in fixed.findings]) == (3, ["unused-file"])


def test_an_unsaved_file_is_pointed_out(fix, batch):
    assert [each.code for each in fix(batch, {"run.sh": OLD}).findings] == ["unchanged-file"]


def test_a_fix_of_a_failed_trial_tries_again_and_then_frees_the_rest(sim, fix, machine, alice):
    batch = sim.submit("trial_jobs = 2\nqueue 600")
    sim.do(actions.hold, alice, batch, [3])
    drain(machine, lambda claim: "boom" if claim.proc else None)
    assert fix(batch, {"run.sh": b"#!/bin/sh\n# no better"}, rest=True).released == 597
    assert [claim.proc for claim in drain(machine, lambda claim: "boom")] == [1]
    fix(batch, {"run.sh": NEW}, rest=True)
    for proc in (1, 2, 4):
        assert (machine.claims[0].proc, content(machine.claims[0])) == (proc, NEW)
        machine.end()
    assert [script_of(batch, proc, None) for proc in (0, 3, 599)] == [OLD, NEW, NEW]
    assert (counts(batch)["held"], batch.trial) == (1, "passed")


def test_a_running_job_keeps_its_version_through_a_fix_and_a_restart(sim, fix, machine):
    batch = sim.submit("output = old.txt\nqueue 3")
    machine.end(exit_code=1)
    fix(batch, settings={"output": "new.txt"}, rest=True)
    sim.restart()
    machine.connect()
    drain(machine)
    places = [attempts(batch, proc)[-1].stdout_destination for proc in range(3)]
    assert places == ["new.txt", "old.txt", "new.txt"]


def test_a_policy_that_a_fix_adds_applies_to_those_jobs_alone(sim, fix, machine):
    batch = sim.submit("queue 2")
    for _ in range(2):
        machine.end(outcome=Outcome.START_FAILED)
    text = "executable = run.sh\nperiodic_remove = JobStatus == 5\nqueue 2"
    fix(batch, text=text, procs=[1])
    machine.end(outcome=Outcome.START_FAILED)
    sim.restart()
    sim.wait(3)
    assert [job(batch, proc).state for proc in range(2)] == ["held", "removed"]


def test_a_fix_that_works_elsewhere_first_blames_no_machine(sim, fix):
    slow, quick = sim.machine("slow"), sim.machine("quick")
    batch = sim.submit("queue 8")
    while slow.claims or quick.claims:
        for each in (slow, quick):
            if each.claims:
                each.end(exit_code=1)
    fix(batch, {"run.sh": NEW})
    drain(quick)
    sim.wait(2)
    assert (counts(batch), Bar.objects.count()) == ({"completed": 7, "running": 1}, 0)


def test_an_attempt_is_reproduced_with_its_machines_values_and_its_checkpoint(sim):
    machine = sim.machine(ad={"Flavour": '"old"'})
    batch = sim.submit("arguments = $$(Flavour)\nenvironment = A=$$([1 + 1])\nqueue")
    saved = output_files({"state": b"42"})
    machine.report(protocol.Checkpoint(attempt=machine.attempts[0], number=1, files=saved))
    machine.advertise(Flavour='"new"')
    machine.end(outcome=Outcome.EVICTED)
    sim.wait(2)
    first, second = (reproducing.reproduction(batch, 0, number) for number in (1, None))
    assert (first.arguments, first.environment, first.restored) == (["old"], {"A": "2"}, [])
    claim = machine.claims[0]
    assert (second.arguments, second.files, second.restored) == (
        ["new"],
        claim.inputs,
        claim.restored,
    )
    assert [file.path for file in second.restored] == ["state"]


def test_a_resubmission_starts_from_the_last_fix_and_its_settings_win(
    sim, fix, batch, machine, alice
):
    fix(batch, {"run.sh": NEW})
    drain(machine)
    asked = Resubmission(settings={"X": "7", "RequestMemory": "1GB"})
    again = sim.do(resubmitting.resubmit, alice, batch, asked, "key")
    claim = machine.claims[0]
    assert (claim.batch, claim.arguments, claim.memory_mb) == (again.pk, ["7", "a"], 1024)
    assert content(claim) == NEW
    assert resubmitting.resubmit(alice, batch, asked, "key") == again


def test_an_option_and_a_count_can_be_changed_though_they_are_no_macros(sim, machine, alice):
    batch = sim.submit('arguments = "--alpha 0.5 --output=a.txt --fast"\nqueue 1')
    drain(machine)
    asked = Resubmission(settings={"alpha": "2", "arg_output": "b.txt", "jobs": "3"})
    assert sim.do(resubmitting.resubmit, alice, batch, asked).total == 3
    assert machine.claims[0].arguments == ["--alpha", "2", "--output=b.txt", "--fast"]


def test_a_queue_variable_is_set_for_the_chosen_jobs_until_its_rows_are_mended(
    sim, api, client, fix, batch, machine, alice
):
    def run_again(files=None, **order):
        fix(batch, files, procs=[0], **order)
        return drain(machine, lambda claim: "one")[0].arguments[1]

    assert run_again(settings={"ROW": "z"}) == "z"
    table = api.get(f"batches/{batch.pk}/table/")
    place = [column["name"] for column in table["columns"]].index("row")
    assert [row["values"][place] for row in table["rows"]] == ["z", "b", "c", "d"]
    client.force_login(alice)
    assert client.get(f"/batches/{batch.pk}/fix/").context["form"]["set-row"].value() == "z"
    assert run_again({"run.sh": NEW}) == "z"
    sim.do(resubmitting.resubmit, alice, batch, Resubmission())
    assert [claim.arguments[1] for claim in drain(machine)] == ["a", "b", "c", "d"]
    assert run_again({"rows": b"A\nb\nc\nd\n"}) == "A"
    with pytest.raises(Refusal, match="Each job has its own row"):
        fix(batch, settings={"row": "z"}, rest=True)


def test_a_resubmission_sets_a_column_of_any_name_and_a_macro_like_it(sim, client, machine, alice):
    text = "arguments = $(Température_C) $(n)\nn = 7\nqueue\nqueue from table t.csv"
    batch = sim.submit(text, files={"t.csv": "Température (C),n\n20,1\n30,2\n".encode()})
    drain(machine)
    asked = Resubmission(settings={"Température_C": "25", "n": "9"})
    again = sim.do(resubmitting.resubmit, alice, batch, asked)
    assert [claim.arguments for claim in drain(machine)] == [["9"], ["25", "9"], ["25", "9"]]
    client.force_login(alice)
    assert "température_c=25" in client.get(f"/batches/{again.pk}/?tab=description").text


def test_a_variable_that_is_named_like_a_command_reaches_the_arguments(sim, fix, machine):
    batch = sim.submit("arguments = $(rank)\nqueue rank in (0)")
    drain(machine, lambda claim: "no")
    fix(batch, settings={"rank": "8"})
    assert machine.claims[0].arguments == ["8"]

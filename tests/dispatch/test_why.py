from pathlib import Path

import pytest

from portal.accounts.models import User
from portal.dispatch import questions
from portal.jobs import actions, job_queries, submission
from portal.matchmaking import effort
from portal.pool.models import Limit
from roost.protocol import Progress
from roost.reasons import Reason
from roost.submit.source import Source
from tests.dispatch.simulation import counts, slot, upload


def test_an_empty_pool_is_a_reason_of_its_own(sim):
    assert sim.why(sim.submit()).code == "no_machines"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("request_cpus = 64", "No machine has 64 cores; the largest has 16."),
        ("request_memory = 1TB", "No machine has 1 TB of memory; the largest has 32 GB."),
        (
            'requirements = OpSys == "LINXU"',
            'No machine meets OpSys == "LINXU". They have "LINUX".',
        ),
        ("requirements = Speed > 9 && Cpus > 0", "meets Speed > 9. The largest value is 7."),
        ("requirements = 2 >= TARGET.Speed", "The smallest value is 3."),
        ('requirements = Machine == "bgi"', 'They have "big", "small".'),
        ('requirements = MachineGroup == "lab"', "None has a MachineGroup."),
        (
            "requirements = HasDataset_G",
            "On big, a job's account cannot read the path of DATASET_G.",
        ),
        ("requirements = Machine == Big", 'Text needs double quotes: Machine == "big".'),
        ("requirements = HasMatlb", "None has the attribute HasMatlb. Did you mean HasMatlab?"),
        (
            "request_cpus = 8\nrequirements = HasMatlab",
            "No machine that suits it otherwise has 8 cores; the largest has 4.",
        ),
    ],
)
def test_a_job_that_never_fits_is_told_the_nearest_value_and_the_fix_works(sim, line, message):
    sim.machine("small", cpus=4, ad={"Speed": "3", "HasMatlab": "true"})
    sim.machine("big", cpus=16, memory=32768, ad={"Speed": "7", "HasDataset_g": "false"})
    batch = sim.submit(f"{line}\nqueue")
    why = sim.why(batch)
    assert why.code == "never_fits"
    assert message in why.message
    assert [each["message"] for each in batch.findings if each["code"] == why.code] == [why.message]
    sim.do(actions.edit, sim.user, batch, None, why.fixes[0].settings)
    assert counts(batch) == {"running": 1}


def test_text_that_a_machine_advertises_without_quotes_is_pointed_out(sim):
    sim.machine("m", ad={"Room": "B12"})
    why = sim.why(sim.submit('requirements = TARGET.Room == "B12"\nqueue'))
    assert why.message.endswith('On m, Room lacks its quotes: it should be "B12".')


def test_a_suspended_job_says_so_until_it_goes_on(sim):
    machine = sim.machine("desk")
    batch = sim.submit()
    machine.start()
    machine.report(Progress(attempt=machine.attempts[0], state="suspended"))
    sim.wait(5)
    row = job_queries.job_row(sim.user, batch, 0)
    assert (row.state, row.reason_code) == ("running", "suspended")
    assert job_queries.why(sim.user, batch, 0).message.startswith("desk has suspended it")
    machine.start()
    sim.wait(5)
    assert job_queries.job_row(sim.user, batch, 0).reason == ""
    assert job_queries.why(sim.user, batch, 0).code == "running"


def test_submit_warns_of_a_job_that_needs_more_than_a_whole_limit(sim):
    Limit.objects.create(name="db", max_running=2)
    sim.restart()
    sim.machine()
    assert sim.submit("concurrency_limits = DB:2\nqueue").findings == []
    [found] = sim.submit("concurrency_limits = DB:3\nqueue").findings
    assert (found["level"], found["line"]) == ("warning", 2)
    assert 'needs 3 of the limit "db", which allows 2' in found["message"]


def test_each_clause_says_how_many_machines_it_removes(sim):
    for n in range(5):
        sim.machine(f"m{n}", cpus=n + 1, ad={"Speed": str(-n)})
    why = sim.why(sim.submit("request_cpus = 4\nrequirements = Speed > -2 && Cpus > 0\nqueue"))
    assert [(each.text, each.removes) for each in why.clauses] == [
        ("request_cpus = 4", 3),
        ("Speed > -2", 3),
        ("Cpus > 0", 0),
    ]


def test_a_busy_pool_says_what_a_smaller_request_would_gain(sim):
    sim.machine("big", memory=32768)
    for n in range(12):
        sim.machine(f"m{n}", memory=15400 + n)
    why = sim.why(sim.submit("request_memory = 16GB\nqueue 2"), 1)
    assert why.code == "machines_busy"
    assert why.message.endswith("At 15 GB, 12 more machines would fit.")
    assert why.fixes[0].settings == {"request_memory": "15360MB"}


@pytest.mark.parametrize("line", ["request_memory = 3000", "request_tapes = 1"])
def test_a_busy_machine_with_free_cores_says_what_it_has_run_out_of(sim, line):
    sim.machine(slots=[slot(8, resources={"Tapes": 1})])
    why = sim.why(sim.submit(f"{line}\nqueue 2"), 1)
    assert why.code == "machines_busy"
    assert why.message.endswith(f"leave too little for its {line.split()[0]}.")


def test_thousands_of_sizes_share_a_few_true_answers(sim):
    sim.machine(memory=1500)
    batch = sim.submit("m = 1 + $(Process)\nrequest_memory = $INT(m)\nqueue 2000")
    answers = questions.explain_jobs(sim.dispatcher.state, batch.pk, range(1, 2000))
    assert [why.code for why in answers.values()] == ["machines_busy"] * 1499 + ["never_fits"] * 500
    assert answers[1999].message == "No machine has that much memory; the largest has 1.4 GB."
    assert len(set(map(id, answers.values()))) < 200


def test_others_ahead_are_named(sim, bob):
    sim.machine()
    flood = sim.submit("queue 10")
    assert sim.why(flood, 5).code == "machines_busy"
    urgent = sim.submit("priority = 5\nqueue 2")
    assert f"2 jobs of batch {urgent.pk}, at a higher priority" in sim.why(flood, 5).message
    single = sim.submit(user=bob)
    assert (sim.why(urgent).code, sim.why(single).code) == ("others_ahead", "machines_busy")
    assert "bob" in sim.why(urgent).message


@pytest.mark.parametrize(
    ("machine", "code", "words"),
    [
        (
            {"ad": {"Start": "Away && true", "Away": "KeyboardIdle > 900", "KeyboardIdle": "3"}},
            "owner_active",
            "at the desk of m",
        ),
        ({"ad": {"Start": "true && TARGET.Vip"}}, "machine_policy", "START needs TARGET.Vip"),
        ({"ad": {"Start": "false"}}, "machine_policy", "its START lets no job start"),
        ({"ad": {"Start": "ClockDay == 0", "ClockDay": "4"}}, "machine_policy", "not the hour"),
        ({"ad": {"Start": "LoadAvg <= 1", "LoadAvg": "4"}}, "throttled", "MAX_LOAD or START"),
        ({"max_jobs": 0}, "throttled", "MAX_JOBS allows 0 jobs"),
        ({"paused": "its disk is full"}, "machines_offline", "its disk is full"),
        ({"row": {"standing": "draining"}}, "machines_offline", "draining"),
        ({"runs_anyone": False}, "not_trusted", "TRUST_ALL_USERS"),
    ],
)
def test_a_machine_that_fits_but_declines_gives_its_reason(sim, bob, machine, code, words):
    sim.machine(**machine)
    why = sim.why(sim.submit(user=bob))
    assert why.code == code
    assert words in why.message


def test_machines_that_take_no_jobs_each_give_their_own_reason(sim):
    sim.machine("a", row={"standing": "retired"})
    sim.machine("b", row={"standing": "paused"})
    assert sim.why(sim.submit()).message.endswith("a: retired. b: paused.")


def test_a_check_counts_the_machines_that_fit_and_points_at_the_line(sim):
    for cpus in (2, 4, 8):
        sim.machine(f"m{cpus}", cpus=cpus)

    def check(text):
        return submission.check(sim.user, upload(sim.user), Source(f"executable = run.sh\n{text}"))

    assert check("request_cpus = $(c)\nqueue c in 1 4").machines == (2, 3, [])
    (finding,) = check("\nrequest_cpus = $(c)\nqueue c in " + "1 2 " * 50 + "9").findings
    assert (finding.level, finding.line) == ("warning", 3)
    assert finding.message.startswith("Job 100: No machine has 9 cores")


def test_slow_expressions_use_up_only_their_owners_ration(sim, monkeypatch):
    greedy = User.objects.create(username="greedy")
    machines = [sim.machine(f"m{n}") for n in range(3)]
    monkeypatch.setattr(effort, "SHARE", 0)
    effort.effort_of("greedy")._left = 0
    slow = sim.submit('requirements = Machine != "x"\nqueue', user=greedy)
    sim.submit()
    assert [claim.owner for each in machines for claim in each.claims] == ["alice"]
    assert "expressions are slow" in sim.why(slow).message
    effort.effort_of("greedy")._left = 1
    sim.wait(1)
    assert counts(slow) == {"running": 1}


def test_the_docs_list_every_reason():
    page = (Path(__file__).parents[2] / "docs" / "jobs.md").read_text()
    for reason in Reason:
        assert (
            f"| `{reason}` | {reason.state} | {reason.hold_code or ''} | {reason.meaning} |" in page
        )

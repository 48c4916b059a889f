import msgspec
import pytest

from roost.classad import Ad, evaluate
from roost.submit.edits import attribute_edits
from roost.submit.findings import DescriptionError
from roost.submit.step import Step, StepFacts
from tests.submit.descriptions import job, planned, refusal


def step_of(text):
    [step] = planned(text).steps
    return step


def test_a_large_count_is_stored_and_asked_like_a_small_one():
    step = step_of("arguments = $(Process)\noutput = $(JobId).out\nqueue 10000000")
    assert len(step.to_bytes()) < 1000
    last = Step.from_bytes(step.to_bytes()).job(7, 9_999_999)
    assert (last.arguments, last.output) == (("9999999",), "7.9999999.out")
    assert (last.ad["ClusterId"], last.ad["ProcId"]) == ("7", "9999999")
    assert len(list(step.distinct(7, ["executable", "input"]))) == 1
    assert step.held() is False


def test_a_job_outside_its_step_is_an_error():
    with pytest.raises(IndexError):
        step_of("queue 2").job(1, 2)


def test_a_step_of_the_first_format_still_loads_and_one_of_a_later_does_not():
    record = {
        "format": 1,
        "first": 3,
        "per_row": 2,
        "macros": [["executable", "a.sh", "job.sub", 1], ["Args", "$(x) $(Step)", "job.sub", 2]],
        "items": {"names": ["x"], "columns": [["p", "q"]], "rows": 2},
        "seed": 0,
        "file": "job.sub",
        "line": 3,
        "answers": {},
    }
    assert Step.from_bytes(msgspec.msgpack.encode(record)).job(1, 6).arguments == ("q", "1")
    with pytest.raises(ValueError, match="newer release"):
        Step.from_bytes(msgspec.msgpack.encode(record | {"format": 2}))


@pytest.mark.parametrize(
    ("text", "varying"),
    [
        ("request_cpus = $(Cluster)\nqueue 9", set()),
        ("+A = $(Step)\n+B = $(Row)\nqueue 9", {"a"}),
        ("+A = $(Step)\n+B = $(Row)\nqueue x in (1 2)", {"b"}),
        ("n = $(Process)\npriority = $INT(n)\nqueue 9", {"jobprio"}),
        ("rank = $RANDOM_CHOICE(1, 2)\nqueue 9", {"rank"}),
        ("queue request_cpus in (1 2)", {"requestcpus"}),
        ("+A = $(Process)\nqueue", set()),
    ],
)
def test_varying_names_just_the_attributes_that_can_differ(text, varying):
    assert step_of(text).varying == {"procid", *varying}


def test_one_attribute_equals_that_of_the_whole_job():
    step = step_of(
        "request_memory = $(m)\npriority = $(Step)\n+jobprio = 9\n+Tag = $(Process)\n"
        "request_seats = 1\nqueue 2 m, n from (\n1GB a\n, b\n)"
    ).with_facts(StepFacts(5, clauses=["a"]))
    for proc in range(4):
        ad = step.job(3, proc).ad
        assert {name: step.attribute(3, proc, name.lower()) for name in ad} == ad
        assert ad["JobPrio"] == "9"
    assert [step.attribute(3, proc, "requestmemory") for proc in (0, 2)] == ["1024", None]


@pytest.mark.parametrize(
    ("value", "procs"),
    [
        ("$(x)", [0, 3]),
        ("$(Step)", [0, 1, 2]),
        ("$(x)$(Step)", [0, 1, 2, 3, 4, 5]),
        ("$(only$(Step):same)", [0, 2, 5]),
    ],
)
def test_distinct_gives_the_first_job_of_each_value(value, procs):
    step = step_of(f"only2 = $(x)\nstdin = {value}\nqueue 3 x in (a b a)")
    assert [each.proc for each in step.distinct(1, ["input"])] == procs


@pytest.mark.parametrize(
    ("value", "held"), [("true", True), ("$(Process) > 1", [2, 3]), ("$(Step) >= 0", True)]
)
def test_held_tells_which_jobs_start_on_hold(value, held):
    assert step_of(f"hold = {value}\nqueue 4").held() == held


def test_facts_show_in_the_ad_and_are_stored():
    facts = StepFacts(12, {"a.sh": "Linux"}, ["A || B"])
    step = Step.from_bytes(step_of("queue executable in (a.sh b.py)").with_facts(facts).to_bytes())
    ads = [step.job(1, proc).ad for proc in (0, 1)]
    assert [ad["PlatformRequirements"] for ad in ads] == ["(Linux) && (A || B)", "A || B"]
    assert ads[0]["DiskUsage"] == "12"
    assert "platformrequirements" in step.varying


def test_a_command_is_found_on_its_line_under_any_spelling():
    step = step_of("STDOUT = o\n\nqueue")
    assert (step.line_of("output"), step.line_of("error")) == (("job.sub", 2), ("job.sub", 4))


def test_a_bad_value_is_found_in_any_row_and_in_the_last_job():
    rows = "1GB\n" * 700 + "1 gig\n" + "1GB\n"
    error = refusal("request_memory = $(m)\nqueue m from rows", {"rows": rows})
    assert error.line == 2
    assert '(Job 700, "1 gig".)' in error.message
    assert "(Job 999.)" in refusal("n = 1 / (999 - $(Process))\nrank = $INT(n)\nqueue 1000").message


def test_a_bad_value_that_the_sample_misses_spoils_only_its_job():
    step = step_of("n = 1 / (500 - $(Process))\nrank = $INT(n)\nqueue 1000")
    with pytest.raises(DescriptionError, match=r"job\.sub:3: rank: .*Job 500"):
        step.job(1, 500)
    assert step.job(1, 501).ad["Rank"] == "-1"


def test_the_batch_name_may_hold_the_batch_number():
    assert planned('batch_name = "run $(Cluster)"').name_as(7) == "run 7"


@pytest.mark.parametrize(
    ("text", "attribute", "value"),
    [
        ("", "RequestMemory", None),
        ("", "Requirements", None),
        ("", "JobMaxRetries", None),
        ("requirements = A // why", "Requirements", "A"),
        ("max_retries = 1 + 2", "JobMaxRetries", "3"),
        ("success_exit_code = 3", "JobMaxRetries", "2"),
        ("retry_until = 7", "RetryUntil", "ExitCode =?= 7"),
        ("retry_until = ExitCode > 2", "RetryUntil", "ExitCode > 2"),
        ("checkpoint_exit_code = 85", "SuccessCheckpointExitCode", "85"),
        ("kill_sig = 2", "KillSig", '"SIGINT"'),
        ("kill_sig = sigusr1", "KillSig", '"SIGUSR1"'),
        ("kill_sig_timeout = 5\njob_max_vacate_time = 9", "JobMaxVacateTime", "9"),
        ("deferral_time = time() + 60", "DeferralTime", "time() + 60"),
        ("when_to_transfer_output = on_success", "WhenToTransferOutput", '"ON_SUCCESS"'),
        ("max_idle = 5", "JobMaterializeMaxIdle", "5"),
        ("max_materialize = 0", "JobMaterializeLimit", None),
        ("rerun = Never", "Rerun", '"never"'),
        ("max_running = 4", "MaxRunningJobs", "4"),
        ("max_jobs_per_machine = 4", "MaxJobsPerMachine", "4"),
        ("max_starts_per_second = 0.5", "MaxStartsPerSecond", "0.5"),
        ("concurrency_limits = DB:2 matlab", "ConcurrencyLimits", '"db:2,matlab"'),
        ("accounting_group = physics", "AcctGroup", '"physics"'),
        ("nice_user = True", "NiceUser", "true"),
        ("universe = local", "JobUniverse", "12"),
        ("universe = Scheduler", "JobUniverse", "7"),
        ("request_seats = 2", "RequestSeats", "2"),
        ("request_Seats = 2\nrequest_gpus = 1\n+RequestTime = 9", "CustomResources", '"seats"'),
        ('+Owner = "bob"', "Owner", None),
    ],
)
def test_a_command_sets_its_attribute(text, attribute, value):
    assert job(text).ad.get(attribute) == value


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("retry_request_memory = 2GB, 4096", [2048, 4096]),
        ("retry_request_memory = RequestMemory * 2", [2048]),
        ("retry_request_memory_max = 3GB", [3072]),
        ("retry_request_memory_increase = 1GB", [2048]),
        (
            "retry_request_memory_increase = 1GB\nretry_request_memory_max = 3500",
            [2048, 3072, 3500],
        ),
        (
            "retry_request_memory_increase = RequestMemory*4\nretry_request_memory_max = 16G",
            [4096, 16384],
        ),
        ("request_memory = 1GB, 3GB", [3072]),
    ],
)
def test_memory_retries_become_a_list_of_sizes(text, sizes):
    assert evaluate(job(f"request_memory = 1GB\n{text}").ad["RetryRequestMemory"]) == sizes


def test_disk_retries_are_in_kilobytes():
    assert evaluate(job("retry_request_disk = 1GB").ad["RetryRequestDisk"]) == [1024 * 1024]


def test_gpu_bounds_join_the_condition_on_each_gpu():
    ad = job(
        "request_gpus = 2\nrequire_gpus = A || B\ngpus_minimum_capability = 7.5\n"
        "gpus_maximum_capability = 9\ngpus_minimum_memory = 8GB\ngpus_minimum_runtime = 11.2"
    ).ad
    least = {
        "A": "true",
        "Capability": "7.5",
        "GlobalMemoryMb": "8192",
        "MaxSupportedVersion": "11020",
    }
    assert Ad.from_text(ad).evaluate("RequestGpus") == 2
    assert evaluate(ad["RequireGpus"], least) is True
    for less in (
        {"Capability": "7"},
        {"Capability": "10"},
        {"GlobalMemoryMb": "8191"},
        {"MaxSupportedVersion": "11010"},
    ):
        assert evaluate(ad["RequireGpus"], least | less) is False


def test_edits_are_read_like_commands():
    changes = {"request_memory": "4GB", "RequestDisk": "1MB", "prio": "2+3", "+Tag": '"a"'}
    assert attribute_edits(changes | {"JobMaxRetries": "1", "requirements": "A && B"}) == {
        "RequestMemory": "4096",
        "RequestDisk": "1024",
        "JobPrio": "5",
        "Tag": '"a"',
        "JobMaxRetries": "1",
        "Requirements": "A && B",
    }


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("request_memory", "a lot of it", "not a size"),
        ("request_memory", "lots", "not a number"),
        ("request_cpus", "-1", "below zero"),
        ("requirements", "", "missing"),
        ("executable", "x", "cannot be changed"),
        ("+Owner", '"bob"', "cannot be changed"),
        ("+Cmd", '"x"', "cannot be changed"),
        ("request_memroy", "4096", "Did you mean request_memory"),
        ("request_cpu", "4", "Did you mean request_cpus"),
        ("requirments", "true", "Did you mean requirements"),
    ],
)
def test_a_bad_edit_is_refused(name, value, message):
    with pytest.raises(DescriptionError, match=message):
        attribute_edits({name: value})

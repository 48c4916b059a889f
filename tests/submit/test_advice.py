"""Each finding has its line, and says what to do."""

from pathlib import Path

import pytest

from roost.classad import evaluate
from roost.submit import limits, reference
from roost.submit.commands import COMMANDS, SPELLINGS
from roost.submit.findings import DescriptionError
from roost.submit.planning import plan
from tests.submit.descriptions import finding, folder, job, planned, refusal, source

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("text", "fix"),
    [
        ("request_CPUS>3", 'To ask for 4 cores, write "request_cpus = 4".'),
        ("request_memory 1024", 'Write "request_memory = 1024".'),
        ("output: o.txt", 'Write "output = o.txt".'),
        ("request memory = 1GB", 'Did you mean "request_memory"?'),
        ("qeue 3", 'Did you mean "queue 3"?'),
        ("queue3", 'Did you mean "queue 3"?'),
        ("(Memory > 1) && x", "end that line with a backslash"),
        ("include a.inc", 'Write "include : a.inc".'),
        ('requirements = OpSys = "LINUX"', 'write "=="'),
        ("requirements = Memory >= 4GB", "no units"),
        ("allowed_job_duration = 2h", "in seconds"),
        ("+Note = some words", "double quotes"),
        ("request_memory = 2GB # ample", "line of its own"),
        ("request_memory = 1,5GB", "like 1.5GB"),
        ('arguments = -m "a b"', "single ones around the words"),
        ("arguments = $INT($(Process)+1)", "n = $(Process)+1"),
        ("arguments = $INT(seed)", "no macro has that name"),
        ("queue from table", "Name the table"),
        ("allowed_job_duration = 01:30:00", "like 2 * 3600"),
        ("deferral_time = 2027-01-01 08:00", "$(SUBMIT_TIME) + 60"),
        ("if 1 < 2", "$INT(big)"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(text, fix):
    error = refusal(text)
    assert error.line == 2
    assert fix in error.message


@pytest.mark.parametrize(
    ("value", "topic"),
    [('OpSys = "A"', "compare"), ("Memory > 4GB", "unit"), ("A and B", "&&"), ("“A”", "quotes")],
)
def test_a_fix_for_an_expression_is_given_once(value, topic):
    assert refusal(f"requirements = {value}").message.count(topic) == 1


def test_all_bad_values_are_reported_at_once():
    with pytest.raises(DescriptionError) as raised:
        planned("priority = high\nhold = maybe\nrank = a b")
    assert [each.line for each in raised.value.findings] == [2, 3, 4]


@pytest.mark.parametrize(
    ("text", "level", "code", "says"),
    [
        ("requirments = true", "warning", "unknown-command", "Did you mean requirements?"),
        ("request_cpu = 4", "warning", "unknown-command", "Did you mean request_cpus?"),
        ("request_memroy = 4", "warning", "unknown-command", "Did you mean request_memory?"),
        ("walltime = 60", "warning", "unknown-command", "allowed_execute_duration"),
        ('Project = "x"', "warning", "unknown-command", "+Project"),
        ("request_memory = 2", "warning", "suspicious-unit", '"request_memory = 2GB"'),
        ("request_disk = 500", "warning", "suspicious-unit", '"request_disk = 500MB"'),
        ("request_memory = $(m)\nqueue m in (1GB 4)", "warning", "suspicious-unit", "4 MB"),
        ("output = $(Proccess).out", "warning", "undefined-macro", "Did you mean $(process)?"),
        ("output = slurm-%j.out", "warning", "other-system", "$(Cluster)"),
        ("arguments = -v # loud", "warning", "inline-comment", "its own line"),
        ("output = C:\\data\\\nerror = e", "warning", "continued-line", '"error = e"'),
        ("gpus_minimum_memory = 8GB", "warning", "no-effect", "request_gpus"),
        ('+Owner = "bob"', "warning", "no-effect", "ignored"),
        ("queue a, b from (\na, b\n1, 2\n)", "warning", "header-row", "from table"),
        ("stream_output = true", "note", "no-effect", "stream_output has no effect"),
        ('request_memory = "2GB"', "error", "bad-value", "without quotes"),
        ("max_running = 0", "error", "bad-value", "at least 1"),
        ("rerun = no", "error", "bad-value", "never, allowed"),
        ("request_cpus = four", "error", "bad-value", "not a number"),
        ("docker_network_type = lab", "error", "refused-command", "network"),
        ("ec2_tag_owner = me", "error", "refused-command", "ec2_tag_owner"),
        ("queue x matching *.none", "error", "no-jobs", 'no jobs: nothing matches "*.none"'),
        (
            "output = $(Run ID)\nqueue from table (\nRun ID\n1\n)",
            "warning",
            "undefined-macro",
            "_ID",
        ),
        ("arguments = $ARG(sitte)\nqueue site in (a)", "warning", "undefined-macro", "mean site?"),
        ("output = $Fn(fiel).out\nqueue file in (a)", "warning", "undefined-macro", "mean file?"),
        ("output = a$SUBSTR(nope,1)", "warning", "undefined-macro", "is not defined"),
        ("arguments = $(Process+1)", "warning", "undefined-macro", '"n = $(Process)+1"'),
        ("output = o.$(Process.txt", "warning", "undefined-macro", "never closed"),
        ("output = $(Cluster.$(Process).txt", "warning", "undefined-macro", "Write $(Cluster)."),
        ("queue from table (\nProcess\nmill\n)", "warning", "variable-is-command", "hides"),
        ('queue x matching "my dir/*"', "error", "no-jobs", "? for a space"),
        ("queue x matching {a,b}.txt", "error", "no-jobs", "Braces"),
        ("queue x matching files data", "error", "no-jobs", "FOLDER/*"),
        ("queue x matching **.sh", "warning", "queue-form", "no deeper"),
        ("queue x in data/*.txt", "warning", "queue-form", '"matching"'),
        ("queue a, b in (1 2, 3 4)", "warning", "queue-form", "b stays empty"),
        ("periodic_remove = 2 * 3600", "warning", "bad-value", "7200 is always true"),
        ("on_exit_hold = 3", "warning", "bad-value", "ExitCode == 3"),
        ('periodic_release = JobStatus == "Held"', "warning", "bad-value", "5 held"),
        ("deferral_time = 3600", "warning", "bad-value", "long past"),
        ("deferral_time = 2027-12-25", "warning", "bad-value", "long past"),
        ("queue 0", "error", "no-jobs", "the count is 0"),
        ("on_exit_hold = ExitCod != 0", "warning", "unknown-attribute", "Did you mean ExitCode?"),
        ("retry_until = ExitStatus == 2", "warning", "unknown-attribute", "mean ExitCode?"),
        ("periodic_remove = MY.TotalSuspensions > 2", "warning", "unknown-attribute", "+TotalSus"),
        ("periodic_hold = ProcId > n\nqueue n in (1)", "warning", "unknown-attribute", "$(n)?"),
        ('requirements = "Memory > 5"', "warning", "quotes", "Leave out the outer quotes"),
        ('periodic_release = "true"', "warning", "quotes", "Leave out the outer quotes"),
        ("output = ${Process}.out", "warning", "shell-syntax", "Write $(Process)."),
        ("arguments = --seed $Cluster", "warning", "shell-syntax", "Write $(Cluster)."),
        ('environment = "A=1 PATH=/opt/x:$PATH"', "warning", "shell-syntax", "PATH is replaced"),
        ("environment = PATH=%PATH%", "warning", "shell-syntax", "PATH is replaced"),
    ],
)
def test_a_doubtful_line_gets_one_finding(text, level, code, says):
    found = finding(text)
    assert (found.level, found.code, found.line) == (level, code, 2)
    assert says in found.message


def test_a_line_after_the_last_queue_is_pointed_out():
    found = finding("queue\nrequest_cpus = 2")
    assert (found.code, found.line) == ("after-queue", 3)


@pytest.mark.parametrize(
    "text",
    [
        "notification = never\nuse_x509userproxy = false\nuniverse = vanilla",
        "request_memory = 512\nrequest_disk = 1000000\nrequest_seats = 1",
        "request_memory = 500 * RequestCpus",
        "+need = 900\nrequest_memory = need\nrequest_cpus = cpus",
        "n = 1\nk = a,b\narguments = $INT(n) $CHOICE(n, k) $(unset:)",
        "arg0 = a\narg1 = b\narguments = $(arg$(Process))\nqueue 3",
        "debug = 1\nif defined debug\nendif",
        "x = 1\nif false\narguments = $(x)\nendif",
        "e =\narguments = $Fn(a.txt) $ARG(e) $(date +%s) $(x:$(Step)) $(e$(Step):)",
        "queue sign in (+ * / **)",
        "on_exit_remove = 1\ndeferral_time = time() + 60",
        "extra =\narguments = $(extra)",
        "manifest = list.txt\narguments = $(manifest)",
        "rerun = 3\narguments = $(rerun)",
        "+Limit = 9\nperiodic_hold = time() - JobStartDate > Limit || DiskUsage > RequestDisk",
        "max_retries = 2\nretry_until = 7\non_exit_hold = NumJobCompletions > JobMaxRetries",
        "arguments = -c $HOME\nenvironment = PATH=/bin;PS1=$USER",
    ],
)
def test_a_sound_description_gets_no_finding(text):
    assert planned(text).findings == []


@pytest.mark.parametrize(
    "command", [each for each in COMMANDS if each.status != "honoured"], ids=lambda each: each.name
)
def test_a_command_that_is_not_honoured_says_so_by_name(command):
    name = command.name.replace("<", "").replace(">", "")
    found = finding(f"{name} = 1")
    assert found.level == ("error" if command.status == "refused" else "note")
    assert name.lower() in found.message
    assert command.text in found.message


@pytest.mark.parametrize(
    "name",
    [
        each.name
        for each in COMMANDS
        if each.status == "honoured" and "<" not in each.name and each.name != "queue"
    ],
)
def test_an_honoured_command_changes_the_job(name):
    values = {
        "universe": "local", "rerun": "never", "should_transfer_files": "YES",
        "when_to_transfer_output": "ON_SUCCESS", "notification": "Error",
        "transfer_executable": "false", "transfer_input": "false",
        "environment": "A=1", "transfer_output_remaps": "a=b", "concurrency_limits": "db",
        "container_image": "a.sif", "transfer_container": "false", "docker_pull_policy": "always",
    }  # fmt: skip
    value = values.get(name, "2")
    if name == "getenv":
        assert refusal("getenv = A").code == "needs-command-line"
    else:
        images = {"transfer_container": "container_image = /a.sif"}
        images |= dict.fromkeys(
            ("docker_override_entrypoint", "docker_pull_policy"), "docker_image = a"
        )
        rest = images.get(name, "request_gpus = 1")
        before, after = (planned(f"{rest}\n{line}") for line in ("", f"{name} = {value}"))
        assert list(after.jobs(1)) != list(before.jobs(1))


def test_no_spelling_belongs_to_two_commands():
    for command in COMMANDS:
        for name in (command.name, *command.aliases):
            assert "<" in name or SPELLINGS[name.lower()] is command


def test_the_page_of_commands_is_current():
    assert (DOCS / "commands.md").read_text(encoding="utf-8") == reference.markdown()


DOUBLING = "".join(f"a{n} = $(a{n - 1})$(a{n - 1})\n" for n in range(1, 41))
TOO_LARGE = {
    "size": ("#" * (limits.DESCRIPTION_BYTES + 1), "8 MB"),
    "doubling text": (f"a0 = x\n{DOUBLING}arguments = $(a40)", "expand to too much"),
    "doubling nothing": (f"a0 =\n{DOUBLING}arguments = $(a40)", "expand to too much"),
    "doubling itself": ("a = x\n" + "a = $(a)$(a)\n" * 40, "1 MB"),
    "heavy rows": (f"a0 = $(x)\n{DOUBLING}output = $(a12)\nqueue x from rows", "too much work"),
    "nested macros": ("arguments = " + "$(a:" * 5000 + ")" * 5000, "50 deep"),
    "nested functions": ("arguments = " + "$Fn(" * 5000 + ")" * 5000, "50 deep"),
    "chained macros": (
        "".join(f"a{n} = $(a{n + 1})\n" for n in range(99)) + "output = $(a0)",
        "50 deep",
    ),
    "macros": ("".join(f"a{n} = 1\n" for n in range(limits.MACROS)), "10,000 different"),
    "include loop": ("include : loop", "include itself"),
    "include fan": ("include : rows0\n" * 1001, "1,000 files"),
    "jobs": ("queue 10000001", "10,000,000 jobs"),
    "jobs of rows": ("queue 100000 from rows", "10,000,000 jobs"),
    "rows": ("queue from many", "1,000,000 rows"),
    "queue statements": ("queue 0\n" * 20_001, "20,000 queue"),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_past_a_limit_comes_a_refusal_that_names_it(name):
    text, says = TOO_LARGE[name]
    files = {"loop": "include : loop", "rows0": "", "rows": "1\n" * 1000, "many": "1\n" * 1_000_001}
    error = refusal(text, files)
    assert error.code == "too-large"
    assert says in error.message


def test_findings_are_capped_and_errors_survive_the_cap():
    findings = planned("".join(f"x{n} = 1\n" for n in range(120)) + "vm_type = kvm").findings
    assert len(findings) == limits.FINDINGS
    assert findings[-1].level == "error"


@pytest.mark.parametrize(("typed", "sizes"), [("256,512", [256, 512]), ("512,1GB", [512, 1024])])
def test_retry_sizes_need_no_space_after_the_comma(typed, sizes):
    assert evaluate(job(f"retry_request_memory = {typed}").ad["RetryRequestMemory"]) == sizes
    assert "comma in a number" in refusal("retry_request_memory = 1,5GB").message


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("max_retries = -1", "is not retried"),
        ("max_materialize = -5", "no limit"),
        ("max_retries = true", "not a number"),
        ("request_memory = True", "not a number"),
        ("priority = -2.5", "taken as -2"),
        ("max_running = 5 / 2.0", "taken as 2"),
        ("success_exit_code = 0.5", "taken as 0"),
        ("request_cpus = 2.5", "taken as 3"),
        ("request_licence = 0.5", "taken as 1"),
        ("request_licence = -1", "asks for none"),
        ("hold = -1", "taken as true"),
        ("transfer_executable = 10", "taken as true"),
        ("on_exit_hold = -1", "always true"),
        ("retry_until = 2.5", "always true"),
        ("leave_in_queue = ture", "reads ture"),
        ("allowed_job_duration = never", "reads never"),
        ("queue max_retries in (1, 2, -1)\n", "is not retried"),
        ("request_x = 1", "two characters"),
        ("queue request_x in (1, 2)\n", "two characters"),
    ],
)
def test_a_mistyped_value_that_htcondor_takes_gets_a_warning(text, told):
    [found] = [each for each in planned(text).findings if each.code != "variable-is-command"]
    assert (found.level, found.line) == ("warning", 2)
    assert told in found.message


@pytest.mark.parametrize(
    "text",
    [
        "priority = -3\nmax_retries = 2.0\nmax_materialize = 0\nhold = 1 > 2\nnice_user = 1",
        "request_cpus = TARGET.Cpus / 2.0\nrequest_memory = 1.5GB\nsuccess_exit_code = -1",
        "request_n = 5\narguments = $(request_n)",
    ],
)
def test_sound_numbers_and_switches_pass_without_a_word(text):
    assert planned(text).findings == []


@pytest.mark.parametrize(("value", "warnings"), [("ture", 1), ("on", 1), ("SET, UNSET", 0)])
def test_a_getenv_that_copies_nothing_gets_a_warning(value, warnings, monkeypatch):
    monkeypatch.setattr("os.environ", {"SET": "1"})
    found = plan(source(f"getenv = {value}"), folder(), local=True).findings
    assert [(each.line, "getenv = true" in each.message) for each in found] == [
        (2, True)
    ] * warnings

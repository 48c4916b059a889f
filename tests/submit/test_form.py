import csv
import io

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.classad import Ad
from roost.submit.findings import DescriptionError
from roost.submit.form import Form, write_description
from roost.submit.planning import plan
from roost.submit.review import review
from roost.submit.source import Source
from roost.submit.staging import bind, stage
from tests.submit.descriptions import folder


def planned(files=None, **fields):
    view = folder(files)
    return plan(Source(write_description(Form(**{"program": "run.sh", **fields}), view)), view)


def argv(files=None, **fields):
    """What the program gets, after the machine's values are filled in."""
    jobs = planned(files, **fields).jobs(1)
    return [list(bind(job, Ad.from_text(job.ad), Ad({"Cpus": 4})).arguments) for job in jobs]


def test_every_field_reaches_the_jobs():
    made = planned(
        cpus=2, memory="1.5 GB", name="a run", count=3, max_jobs_per_machine=4,
        requirements='OpSys == "LINUX" &&\r\n Memory > 1',
    )  # fmt: skip
    ad = next(made.jobs(1)).ad
    assert (made.count, made.batch_name, made.findings) == (3, "a run", [])
    assert (ad["RequestCpus"], ad["RequestMemory"], ad["MaxJobsPerMachine"]) == ("2", "1536", "4")
    assert ad["Requirements"] == 'OpSys == "LINUX" && Memory > 1'


def test_a_job_gets_the_whole_folder_and_brings_back_all_that_is_new():
    files = {"data/a.txt": "a", "lib.py": ""}
    checked = review(planned(files, count=2), folder(files))
    assert checked.findings == []
    staging = stage(checked.steps[0].job(1, 1), folder(files))
    assert sorted(each.path for each in staging.inputs) == ["data/a.txt", "lib.py", "run.sh"]
    assert staging.new_folders


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("", []),
        ("-n $(Process)  --to=\"my dir\" 'a \"b\"' ''", ["-n", "0", "--to=my dir", 'a "b"', ""]),
        ("C:\\data\\ it's Привет & D:\\", ["C:\\data\\", "it's", "Привет", "&", "D:\\"]),
        ("$INT(Process,%03d) $$(Cpus) $HOME 5$", ["000", "4", "$HOME", "5$"]),
        ('\'{"a": 1}\' {x} "echo $(date +%s)"', ['{"a": 1}', "{x}", "echo $(date +%s)"]),
        ("a\nqueue 99", ["a", "queue", "99"]),
    ],
)
def test_arguments_are_typed_as_in_a_shell(typed, words):
    assert argv(arguments=typed) == [words]


def test_each_file_is_one_argument_whatever_its_name():
    files = {"my data/it's $(a).csv": "", "my data/b.csv": "", "my-data/c.csv": ""}
    assert argv(files, each_file="my data\\*.csv", arguments="-v") == [
        ["-v", "my data/b.csv"],
        ["-v", "my data/it's $(a).csv"],
    ]
    named = argv(files, each_file="*/b.* */c.*", arguments="{file} -o $Fn(file).out")
    assert named == [["my data/b.csv", "-o", "b.out"], ["my-data/c.csv", "-o", "c.out"]]


def test_columns_named_like_commands_set_none():
    files = {"t.csv": "output,Process,queue,Learning rate\na b,p,q,0.1\n"}
    fields = {"table": "t.csv", "arguments": "$(output) {Process} --lr=$(Learning rate)"}
    made = planned(files, **fields)
    [job] = made.jobs(1)
    assert (job.output, job.arguments, made.findings) == (
        "logs/0.out",
        ("a b", "p", "--lr=0.1"),
        [],
    )
    assert job.variables["output"] == "a b"


CELL = st.lists(
    st.sampled_from(
        ["a", " ", "'", '"', "\\", "$", "(", ")", "$(Step)", "$$(Cpus)", ",", ";", "\n", "#", "я"]
    ),
    max_size=6,
)


@settings(derandomize=True, max_examples=150, database=None, deadline=None)
@given(CELL.map("".join).map(str.strip), CELL.map("".join).map(str.strip))
def test_a_cell_arrives_as_one_argument_with_exactly_its_text(first, second):
    csv.writer(table := io.StringIO()).writerows([["n", "a", "b"], [1, first, second]])
    words = argv({"t.csv": table.getvalue()}, table="t.csv", arguments="$(a) --b=$(b)")
    assert words == [[first, f"--b={second}"]]


def test_text_in_a_field_cannot_become_a_command():
    name = '"x"\nqueue 9 $ENV(HOME) \\'
    made = planned(name=name)
    assert (made.count, made.batch_name) == (1, name.replace("\n", " "))


def test_a_program_that_is_not_in_the_folder_is_looked_for_on_the_machine():
    assert not next(planned(program="python3.12").jobs(1)).transfer_executable
    assert next(planned({"bin/Go.py": ""}, program="bin\\go.py").jobs(1)).executable == "bin/Go.py"


@pytest.mark.parametrize(
    "fields",
    [
        {"program": ""},
        {"program": "absent.sh"},
        {"arguments": "'open"},
        {"arguments": "$(typo)"},
        {"cpus": 0},
        {"count": -1},
        {"memory": "lots"},
        {"requirements": "OpSys = 1"},
        {"max_jobs_per_machine": 0},
        {"table": "absent.csv"},
    ],
)
def test_a_bad_field_is_named(fields):
    with pytest.raises(DescriptionError) as raised:
        planned(**fields)
    assert [each.file for each in raised.value.findings] == list(fields)


@pytest.mark.parametrize("heading", ["Learning rate", "Größe (mm)", "Dose [mg/kg]"])
def test_a_column_may_be_named_by_its_heading(heading):
    files = {"t.csv": f"id,{heading}\n1,a b\n"}
    typed = f"$({heading}) -x={{{heading}}} {{no column}}"
    assert argv(files, table="t.csv", arguments=typed) == [["a b", "-x=a b", "{no", "column}"]]


def test_a_mistyped_field_is_refused():
    with pytest.raises(msgspec.ValidationError, match="cores"):
        msgspec.convert({"program": "run.sh", "cores": 4}, Form)

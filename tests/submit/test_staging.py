import pytest

from roost.classad import Ad
from roost.submit.staging import StagingError, UnfilledPlaceholder, bind, stage

from .folders import SCRIPT, JobFolder

TREE = ["data/a.txt", "data/sub/b.txt", "data/empty/", "other/x.txt", "other/sub/y.txt"]
PRESERVE = "\npreserve_relative_paths = true"
A, B = "data/a.txt", "data/sub/b.txt"


@pytest.fixture
def folder(tmp_path):
    return JobFolder(tmp_path / "job")


@pytest.mark.parametrize(
    ("listed", "sandbox"),
    [
        ("data", {A: A, B: B, "data/empty/": None}),
        ("data/", {"a.txt": A, "sub/b.txt": B, "empty/": None}),
        ("data/.", {"a.txt": A, "sub/b.txt": B, "empty/": None}),
        ("data/sub/b.txt", {"b.txt": B}),
        ("data/sub", {"sub/b.txt": B}),
        ("data/empty", {"empty/": None}),
        ("data/empty/", {}),
        ("./data//sub/../a.txt", {"a.txt": A}),
        ("data/sub, other/sub", {"sub/b.txt": B, "sub/y.txt": "other/sub/y.txt"}),
        ("run.sh, data/a.txt, data/a.txt", {"a.txt": A}),
        ("data/sub/b.txt" + PRESERVE, {B: B}),
        ("data/sub/" + PRESERVE, {B: B}),
        ("./data/a.txt" + PRESERVE, {A: A}),
        ("sub\ninitialdir = data", {"sub/b.txt": B}),
        ("sub/b.txt\ninitialdir = data" + PRESERVE, {"sub/b.txt": B}),
        ("../other/x.txt\ninitialdir = data" + PRESERVE, {"x.txt": "other/x.txt"}),
        (".\ninitialdir = data", {"a.txt": A, "sub/b.txt": B, "empty/": None}),
    ],
)
def test_inputs_arrive_where_htcondor_puts_them(folder, listed, sandbox):
    submitted = folder.submit(f"transfer_input_files = {listed}", TREE)
    assert submitted.sandbox() == sandbox
    assert submitted.review.findings == []


def test_only_what_is_named_is_uploaded(folder):
    review = folder.check("transfer_input_files = data\ninput = other/x.txt", TREE)
    assert review.needed == [A, "data/empty", B, "other/x.txt", "run.sh"]


def test_the_executable_and_standard_input_land_at_the_top(folder):
    files = {"bin/go.sh": SCRIPT, "data/sub/in.txt": "in"}
    description = "executable = bin/go.sh\ninitialdir = data\ninput = sub/in.txt"
    staging = folder.submit(description, files).staging()
    assert (staging.executable, staging.stdin) == ("go.sh", "in.txt")
    assert {each.path: each.executable for each in staging.inputs} == {
        "go.sh": True,
        "in.txt": False,
    }


def test_the_executable_stays_executable_when_it_is_listed_again(folder):
    for listed in ("run.sh", "."):
        (only,) = folder.submit(f"transfer_input_files = {listed}").staging().inputs
        assert only.executable


def test_an_initialdir_without_inputs_is_uploaded_empty(folder):
    submitted = folder.submit("initialdir = run$(Process)\nqueue 2", ["run0/old.txt", "run1/"])
    assert submitted.review.needed == ["run.sh", "run0", "run1"]


def test_inputs_outside_the_folder_are_uploaded_too(folder, tmp_path):
    files = {"../common/c.txt": "c", "../d.txt": "d"}
    description = f"transfer_input_files = ../common, {tmp_path}/d.txt, {folder.root}/run.sh"
    assert folder.submit(description, files).sandbox() == {"common/c.txt": "c", "d.txt": "d"}


def test_the_whole_folder_does_not_include_what_came_from_outside(folder):
    submitted = folder.submit("transfer_input_files = ./, ../c.txt", {"../c.txt": "c"})
    assert submitted.sandbox() == {"c.txt": "c"}


def test_an_initialdir_may_lie_outside(folder):
    submitted = folder.submit("initialdir = ../runs/1\ninput = in", {"../runs/1/in": "1"})
    assert submitted.sandbox() == {"in": "1"}


def test_links_are_followed(folder):
    folder.root.joinpath("file").symlink_to("data/a.txt")
    folder.root.joinpath("dir").symlink_to("data/sub")
    sandbox = folder.submit("transfer_input_files = file, dir", TREE).sandbox()
    assert sandbox == {"file": A, "dir/b.txt": B}


@pytest.mark.parametrize(
    ("listed", "sandbox"),
    [
        (r"data\a.txt", {"a.txt": A}),
        (r".\DATA\Sub", {"sub/b.txt": B}),
        ("Data\\sub\\, data/a.txt", {"b.txt": B, "a.txt": A}),
        (r"Data\Sub\B.TXT" + PRESERVE, {B: B}),
        ("A.txt\ninitialdir = DATA", {"a.txt": A}),
        ("Data/A.TXT\narguments = --in=A.TXT", {"A.TXT": A}),
        ("Data/A.TXT\narguments = a.txt", {"a.txt": A}),
    ],
)
def test_names_written_on_windows_are_resolved_with_a_notice(folder, listed, sandbox):
    submitted = folder.submit(f"transfer_input_files = {listed}", TREE)
    assert submitted.sandbox() == sandbox
    assert {finding.code for finding in submitted.review.findings} == {"loose-name"}


def test_an_exact_name_wins_over_other_spellings(folder):
    submitted = folder.submit("input = A.txt", ["A.txt", "a.txt"])
    assert submitted.sandbox() == {"A.txt": "A.txt"}


def test_a_name_that_macos_decomposed_is_found(folder):
    submitted = folder.submit("input = caf\u00e9.txt", {"cafe\u0301.txt": "x"})
    assert list(submitted.sandbox().values()) == ["x"]


def test_urls_are_left_to_machines_that_fetch_them(folder):
    url = "https://data.example/sets/big.tar?version=2"
    submitted = folder.submit(f"transfer_input_files = {url}")
    assert [(each.path, each.url) for each in submitted.staging().urls] == [("big.tar", url)]
    assert submitted.review.needed == ["run.sh"]
    assert submitted.machines() == {"arm"}


def test_a_program_on_the_machines_is_not_uploaded(folder):
    description = "executable = /opt/sim\ntransfer_executable = false\narguments = /share/in"
    submitted = folder.submit(description)
    staging = submitted.staging()
    assert (staging.executable, staging.executable_transferred) == ("/opt/sim", False)
    assert submitted.review.needed == staging.inputs == []


def test_without_file_transfer_the_job_runs_in_its_folder(folder):
    folder.root.joinpath("run.sh").chmod(0o755)
    description = "should_transfer_files = NO\ninitialdir = data\ninput = a.txt\noutput = ../out"
    submitted = folder.submit(description, TREE)
    staging = submitted.staging()
    assert submitted.review.needed == staging.inputs == staging.outputs == []
    assert (staging.executable, staging.stdin) == (f"{folder.root}/run.sh", f"{folder.root}/{A}")
    assert staging.in_place.directory == f"{folder.root}/data"
    assert (staging.in_place.stdout, staging.in_place.stderr) == (f"{folder.root}/out", None)
    clause = "TARGET.FileSystemDomain == MY.FileSystemDomain"
    assert clause in submitted.job().ad["PlatformRequirements"]


@pytest.mark.parametrize(
    ("description", "outputs"),
    [
        ("", None),
        ('transfer_output_files = ""', []),
        (r"transfer_output_files = res/, ./o.txt, a\b.txt, res", ["res", "o.txt", "a/b.txt"]),
        ("transfer_output_files = ./", ["."]),
    ],
)
def test_listed_outputs_become_sandbox_paths(folder, description, outputs):
    assert folder.submit(description).staging().outputs == outputs


@pytest.mark.parametrize(
    ("description", "merged"),
    [("output = o\nerror = ./o", True), ("output = o\nerror = e", False), ("", False)],
)
def test_one_file_for_output_and_error_is_one_stream(folder, description, merged):
    assert folder.submit(description).staging().merge_stderr is merged


@pytest.mark.parametrize(
    ("arguments", "argv"),
    [
        ("$$(Cpus) $$(opsys) $$(X:fallback) $$([Cpus * 2])", ["4", "LINUX", "fallback", "8"]),
        ("n=$$([ProcId + 1])x $$([Cpus * 1.5]) $$(HasPython)", ["n=1x", "6.0", "true"]),
        ("a $$(X:) b $$(X:c d)", ["a", "b", "c", "d"]),
        ("$$([Words])", ["f", "o"]),
        ('"\'x $$([Words])\' \'\' $$([strcat(""a"", Cpus)])"', ["x f o", "", "a4"]),
        ("$$(DOLLARDOLLAR) $$ $$(", ["$$", "$$", "$$("]),
    ],
)
def test_placeholders_in_arguments_are_filled_from_the_slot(folder, arguments, argv):
    submitted = folder.submit(f'arguments = {arguments}\n+Words = "f o"')
    assert list(submitted.job().arguments) == argv


def test_placeholders_are_filled_in_names_and_the_environment(folder):
    description = """
        environment = "OS=$$(OpSys)"
        output = out.$$(Arch)
        transfer_input_files = data/$$(Set:a).txt, $$([ifThenElse(Arch == "X86_64", "x", "y")])
        transfer_output_files = r.$$(Cpus)
        transfer_output_remaps = "r.$$(Cpus) = $$(OpSys)/r"
    """
    submitted = folder.submit(description, [*TREE, "x", "y", "z"])
    job = submitted.job()
    assert (job.environment, job.output) == ({"OS": "LINUX"}, "out.X86_64")
    assert (job.transfer_output_files, job.transfer_output_remaps) == (("r.4",), {"r.4": "LINUX/r"})
    assert submitted.sandbox() == {"a.txt": A, "x": "x"}
    assert submitted.sandbox(on="arm") == {"a.txt": A, "y": "y"}
    assert "z" not in submitted.review.needed


def test_placeholders_are_filled_in_the_job_s_own_attributes(folder):
    job = folder.submit('+Site = "at $$(Site:home)"').review.steps[0].job(1, 0)
    for machine, site in (({}, "at home"), ({"Site": 'the "lab"'}, 'at the "lab"')):
        assert Ad.from_text(bind(job, Ad(), Ad(machine)).ad).evaluate("Site") == site


def test_inputs_may_be_listed_as_an_attribute(folder):
    submitted = folder.submit('+TransferInput = "$(f)"\nqueue f in (x, y)', ["x", "y"])
    assert submitted.sandbox(1) == {"y": "y"}


@pytest.mark.parametrize("placeholder", ["$$(Nowhere)", "$$([Nowhere])", "$$([1/0])"])
def test_a_placeholder_without_a_value_names_itself(folder, placeholder):
    with pytest.raises(UnfilledPlaceholder) as raised:
        folder.submit(f"arguments = {placeholder}").job()
    assert placeholder in str(raised.value)


def test_an_open_placeholder_uploads_every_file_that_fits(folder):
    files = ["in.1", "in.2", "in.3", "out.1"]
    submitted = folder.submit("input = in.$$([ProcId + 1])\nqueue 2", files)
    assert submitted.review.needed == ["in.1", "in.2", "in.3", "run.sh"]
    assert submitted.sandbox(1) == {"in.2": "in.2"}


def test_a_machine_cannot_name_a_file_that_was_not_uploaded(folder):
    submitted = folder.submit("input = $$(Data:a.txt)", {"a.txt": "a", "../secret": "s"})
    job = submitted.review.steps[0].job(1, 0)
    for path in ("../secret", f"{folder.root}/a.txt"):
        with pytest.raises(StagingError, match="not in the uploaded folder"):
            stage(bind(job, Ad(), Ad({"Data": path})), submitted.files)

import os
from collections import Counter

import pytest

from roost.manifest import Entry, Manifest
from roost.submit.planning import plan
from roost.submit.review import Missing, review, steps, uploads, variants
from roost.submit.step import Step
from roost.submit.views import DiskView, ManifestView

from .folders import JobFolder, source, upload, write

TREE = ["data/input.csv", "data/sub/b.txt", "other/input.csv", "a.txt", "b.txt"]


@pytest.fixture
def folder(tmp_path):
    return JobFolder(tmp_path / "job")


@pytest.mark.parametrize(
    ("description", "code", "line", "words"),
    [
        ("executable = rnu.sh", "missing-executable", 1, 'Did you mean "run.sh"?'),
        ("executable = run.sh --fast", "missing-executable", 1, "put the rest in arguments"),
        ('executable = "run.sh"', "missing-executable", 1, "Quotes"),
        ("executable = matlab", "missing-executable", 1, "transfer_executable = false"),
        ("executable = data", "not-a-file", 1, "is a folder"),
        ("input = data", "not-a-file", 2, "is a folder"),
        ("input = dta/imput.csv", "missing-input", 2, 'Did you mean "data/input.csv"?'),
        (r"input = C:\Users\me\job\a.txt", "missing-input", 2, 'Did you mean "a.txt"?'),
        ("input = a.txt\ninitialdir = data", "missing-input", 2, 'Did you mean "../a.txt"?'),
        ("input = ~/x.txt", "missing-input", 2, "$ENV(HOME)"),
        ("input = ${DATA}/x.txt", "missing-input", 2, "$ENV(DATA)"),
        ("initialdir = dat\ninput = x", "missing-initialdir", 2, 'Did you mean "data"?'),
        ("initialdir = a.txt", "not-a-folder", 2, "is a file"),
        ("transfer_input_files = data/*.csv", "missing-input", 2, "Wildcards"),
        ("transfer_input_files = a.txt b.txt", "missing-input", 2, "commas"),
        ("transfer_input_files = a.txt; b.txt", "missing-input", 2, "commas"),
        ("transfer_input_files = a.txt/", "not-a-folder", 2, "slash"),
        ("transfer_input_files = data/, other/", "name-clash", 2, 'arrive as "input.csv"'),
        ("transfer_input_files = b.txt, data/sub/b.txt", "name-clash", 2, "preserve_relative"),
        ("input = b.txt\ntransfer_input_files = data/sub/", "name-clash", 3, '"data/sub/b.txt"'),
        ("transfer_input_files = data, http://a.example/data", "name-clash", 2, "Rename"),
        ("transfer_input_files = osdf:///set/x", "bad-url", 2, "http and https"),
        ("transfer_input_files = https://a.example/", "bad-url", 2, "name of a file"),
        ("transfer_input_files = https://[a/x", "bad-url", 2, "not a valid address"),
        ("transfer_output_files = ../x", "output-outside", 2, "transfer_output_remaps"),
        ("transfer_output_files = /tmp/x", "output-outside", 2, "transfer_output_remaps"),
        ('transfer_output_remaps = "a = s3://b/a"', "bad-url", 2, "s3://b/a"),
        ("arguments = $$([Cpus *])", "bad-placeholder", 2, "$$([Cpus *])"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_fix(folder, description, code, line, words):
    finding = folder.finding(description, TREE)
    assert (finding.level, finding.code, finding.line) == ("error", code, line)
    assert words in finding.message


@pytest.mark.parametrize(
    ("description", "code", "words"),
    [
        ("output = out.txt\nqueue 100", "shared-output", "$(Process)"),
        ("transfer_output_files = r/out.txt\nqueue 2", "shared-output", '"out.txt"'),
        ("output = $(x).out\nqueue 2 x in (a)", "shared-output", '"a.out"'),
        ("output = data", "misplaced-log", '"output = data/$(Process).out"'),
        ("error = logs/", "misplaced-log", '"error = logs/$(Process).err"'),
        ("output = ./run.sh", "misplaced-log", "would replace the executable"),
        ("output = out\nqueue\nqueue", "shared-output", '"out"'),
        ('transfer_output_remaps = "a = b"\nqueue 2', "shared-output", '"b"'),
        ("transfer_output_files = a/w.h5, b/w.h5", "shared-output", "each keeps its folder"),
        ("transfer_output_files = x.txt y.txt", "separator", "commas"),
        ("transfer_output_files = x; y", "separator", "commas"),
        ('transfer_output_remaps = "x = r/x, y = r/y"', "separator", "semicolons"),
        ('transfer_output_remaps = "x = r/x y = r/y"', "separator", "semicolons"),
        ("environment = A=1 B=2", "separator", '"A=... B=..."'),
        ('environment = "A=1;B=2"', "separator", '"A=... B=..."'),
        ('environment = "A=1, B=2"', "separator", '"A=... B=..."'),
        ("arguments = -v > out.txt", "shell-syntax", "output = out.txt"),
        ("arguments = 1 | sort", "shell-syntax", "in a script"),
        ("transfer_output_files = *.txt", "wildcard-output", "List a folder"),
        (
            'transfer_output_remaps = "r/x = y"\ntransfer_output_files = r/x',
            "unused-remap",
            "x = y",
        ),
        ("arguments = data/sub\ntransfer_input_files = data/sub", "moved-input", 'as "sub"'),
        ("arguments = $$(Size)\n+Size = 3", "bad-placeholder", "$$([Size])"),
    ],
)
def test_a_likely_mistake_gets_a_warning(folder, description, code, words):
    finding = folder.finding(description, TREE)
    assert (finding.level, finding.code, finding.line) == ("warning", code, 2)
    assert words in finding.message


@pytest.mark.parametrize(
    "description",
    [
        "output = o.$(Process)\nerror = o.$(Process)\nqueue 100",
        "initialdir = $(d)\noutput = out\ninput = input.csv\nqueue d in (data, other)",
        'transfer_output_files = r\ntransfer_output_remaps = "r = r.$(Process)"\nqueue 5',
        'transfer_output_files = r\ntransfer_output_remaps = "r/x = $(Process)/"\nqueue 1',
        "transfer_input_files = $(d)/input.csv\nqueue d in (data, other)",
        "transfer_input_files = data/input.csv, other/input.csv\npreserve_relative_paths = true",
        'transfer_output_files = my file.txt\ntransfer_output_remaps = "my file.txt = a b/n=1"',
        "environment = A=two words;OPTS=X=1,Y=2\narguments = --keep > 5",
        "environment = \"A='1;B=2' C=x,y D=1\"\narguments = \"-c 'a > b'\"",
        "transfer_input_files = ./\narguments = a.txt data/input.csv",
        "transfer_output_files = a.txt\narguments = -o a.txt /share/b.txt run.sh",
        "transfer_input_files = data, data/input.csv\narguments = data/input.csv",
    ],
)
def test_a_sound_description_has_no_findings(folder, description):
    assert folder.submit(description, TREE).review.findings == []


@pytest.mark.parametrize(
    ("description", "level", "line"),
    [
        ("arguments = --in=a.txt", "note", 2),
        ("arguments = a.txt\ntransfer_input_files = data/", "note", 2),
        ("transfer_executable = false", "warning", 2),
    ],
)
def test_a_file_that_is_used_but_not_sent_is_pointed_out(folder, description, level, line):
    finding = folder.finding(description, TREE)
    assert (finding.level, finding.code, finding.line) == (level, "not-sent", line)


def test_each_queue_statement_is_checked_at_its_own_lines(folder):
    findings = folder.check(
        "input = x\nqueue\ninput = a.txt\nqueue\ninput = y\nqueue", TREE
    ).findings
    assert [(each.code, each.line) for each in findings] == [("missing-input", n) for n in (2, 6)]


def test_a_search_for_variants_that_would_stall_is_refused(folder, monkeypatch):
    monkeypatch.setattr(variants, "_MAX_COMPARISONS", 500)
    files = [name for n in range(50) for name in (f"x.{n}.in", f"{n}.x.in")]
    assert folder.check("input = $(Process).$$(Site).in\nqueue 50", files).ok
    findings = folder.check("input = $$(Site).$(Process).in\nqueue 50").findings
    assert "too long" in findings[0].message


def test_a_clash_in_only_one_job_is_found(folder):
    description = "transfer_input_files = b.txt, $(f)\nqueue f in (a.txt, data, data/sub/b.txt)"
    assert folder.finding(description, TREE).code == "name-clash"


def test_a_name_with_two_possible_spellings_is_refused(folder):
    finding = folder.finding("input = IN.txt", ["In.txt", "in.txt"])
    assert (finding.level, finding.code) == ("error", "ambiguous-name")
    assert '"In.txt" or "in.txt"' in finding.message


def test_scripts_with_windows_line_ends_get_a_notice_and_data_does_not(folder):
    script = "#!/bin/sh\r\ntrue\r\n"
    files = {"run.sh": script, "lib/helper.sh": script, "lib/table": "a,b\r\n"}
    findings = folder.submit("transfer_input_files = lib", files).review.findings
    assert [(each.code, each.line) for each in findings] == [("crlf-script", 1), ("crlf-script", 2)]


def test_the_default_disk_is_the_largest_job_s_inputs(folder):
    files = {"common": "x" * 10_000, "small": "x", "large": "x" * 50_000}
    submitted = folder.submit(
        "transfer_input_files = common, $(f)\nqueue f in (large small)", files
    )
    assert submitted.review.steps[0].facts.default_disk_kb == 59


def test_files_that_the_description_reads_are_uploaded(folder):
    files = {"more.inc": "input = $(f)\n", "list.txt": "a.txt\n", "a.txt": ""}
    submitted = folder.submit("include : more.inc\nqueue f from list.txt", files)
    assert submitted.review.needed == ["a.txt", "list.txt", "more.inc", "run.sh"]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: path.symlink_to("gone.txt"), 'link to "gone.txt", which does not exist'),
        (lambda path: path.symlink_to(path.name), "leads back to itself"),
        (lambda path: path.symlink_to("."), "folder that holds it"),
        (lambda path: path.symlink_to(".."), "folder that holds it"),
        (os.mkfifo, "pipe, socket or device"),
    ],
)
@pytest.mark.parametrize("listed", ["data", "data/odd"])
def test_what_cannot_be_uploaded_is_named(folder, make, words, listed):
    write(folder.root, TREE)
    make(folder.root / "data/odd")
    finding = folder.finding(f"transfer_input_files = {listed}")
    assert (finding.level, finding.code, finding.line) == ("error", "unusable-file", 2)
    assert finding.message.startswith('"data/odd" ')
    assert words in finding.message


def test_two_folders_that_link_to_each_other_end_the_walk(folder):
    write(folder.root, ["a/", "b/"])
    folder.root.joinpath("a/to-b").symlink_to("../b")
    folder.root.joinpath("b/to-a").symlink_to("../a")
    assert '"a/to-b/to-a" is a link' in folder.finding("transfer_input_files = a").message


@pytest.mark.parametrize("locked", ["run.sh", "data/sub", "data/input.csv"])
def test_an_unreadable_file_is_named(folder, monkeypatch, locked):
    # Modes do not stop root, which may be running the tests.
    monkeypatch.setattr(os, "access", lambda path, mode: not path.endswith(locked))
    finding = folder.finding("transfer_input_files = data", TREE)
    assert finding.message.startswith(f'"{locked}" cannot be read')


def test_a_name_that_is_no_text_is_shown_escaped(folder):
    finding = folder.finding("transfer_input_files = d", {"d/\udce9\x1b[2J": "x"})
    assert r'"d/\udce9\x1b[2J" has a name that is not valid UTF-8' in finding.message


def test_a_folder_with_too_many_files_is_refused(folder, monkeypatch):
    monkeypatch.setattr(uploads, "MAX_FILES", 3)
    finding = folder.finding("transfer_input_files = d", [f"d/{n}" for n in range(4)])
    assert finding.code == "too-many-files"


def test_the_browser_is_told_where_a_further_drop_goes(folder, tmp_path):
    write(folder.root, ["../common/c.txt", "../abs.txt"])
    description = source(f"transfer_input_files = ..\\common, {tmp_path}/abs.txt")
    dropped, _ = upload(DiskView(folder.root), ["run.sh"])
    first = review(plan(description, dropped), dropped)
    assert [finding.code for finding in first.findings] == ["missing-input"] * 2
    assert "Drop it in as well" in first.findings[0].message
    assert first.missing[0] == Missing("..\\common", ".roost-outside/up-1/common")

    common, absolute = (each.manifest_path for each in first.missing)
    entries = [Entry(path, "0" * 64, 1) for path in ("run.sh", f"{common}/c.txt", absolute)]
    extended = ManifestView(Manifest(entries), lambda sha256, limit: b"#!/bin/sh\n")
    assert review(plan(description, extended), extended).ok


def test_without_file_transfer_names_are_checked_on_the_share(folder):
    findings = folder.check("should_transfer_files = NO\ninput = A.txt", TREE).findings
    assert [each.code for each in findings] == ["missing-input", "not-a-program"]
    assert "chmod +x" in findings[1].message


def test_one_mistake_in_a_million_jobs_gives_a_few_lines(folder):
    result = folder.check("input = in.$(Process)\nqueue 1000000", ["in.0"])
    assert len(result.findings) == 6
    assert "at least 995 more" in result.findings[-1].message


def test_a_million_alike_jobs_are_not_each_looked_at(folder, monkeypatch):
    made, job = [], Step.job
    monkeypatch.setattr(Step, "job", lambda *arguments: made.append(1) or job(*arguments))
    description = "arguments = $(Process)\noutput = o.$(Process)\ninput = a.txt\nqueue 1000000"
    assert folder.check(description, TREE).ok
    assert 0 < len(made) < 1000


def test_millions_of_urls_are_not_each_looked_at_but_every_row_is(folder, monkeypatch):
    monkeypatch.setattr(steps, "_QUIET_JOBS", 10)
    listed = "http://a.example/$(Process), $(f)"
    description = f"transfer_input_files = {listed}\nqueue 5000000 f in (a.txt, b.txt)"
    assert folder.check(description, TREE).needed == ["a.txt", "b.txt", "run.sh"]


def test_a_file_per_job_is_checked_even_if_its_folder_is_sent_whole(folder, monkeypatch):
    monkeypatch.setattr(steps, "_QUIET_JOBS", 10)
    files = [f"d/{n}" for n in range(100) if n != 50]
    finding = folder.finding("transfer_input_files = d\ninput = d/$(Process)\nqueue 100", files)
    assert '"d/50" does not exist' in finding.message


def test_a_folder_that_all_jobs_share_is_walked_once():
    class Counting(ManifestView):
        def kind(self, path):
            asked[path] += 1
            return super().kind(path)

    asked = Counter()
    names = ["run.sh", *(f"d/{n}.dat" for n in range(2000)), *(f"in.{n}" for n in range(200))]
    files = Counting(Manifest([Entry(name, "", 1) for name in names]), lambda *_: b"#!/bin/sh\n")
    description = source("transfer_input_files = d/, IN.$(Process)\n" + "queue 10\n" * 20)
    assert review(plan(description, files), files).ok
    assert asked["d/7.dat"] < 5


def test_a_name_with_a_comma_is_not_suggested_for_a_list(folder):
    findings = folder.check("transfer_input_files = a,long.txt", ["a,long.txt"]).findings
    assert "list its folder" in findings[-1].message

"""What the recorded cases cannot show: chance, other encodings, and Roost's own leniency."""

import codecs
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.submit.findings import DescriptionError
from roost.submit.macros import Macros, Scope
from roost.submit.planning import plan
from roost.submit.quoting import join_arguments, split_arguments
from roost.submit.reader import Reader
from roost.submit.source import Source, decode
from tests.submit.descriptions import arguments, finding, folder, job, planned, refusal

TEXT = "# größe\nexecutable = run.sh\narguments = Zürich \\\n  $(Process)\nqueue 2\n"


@pytest.mark.parametrize(
    "data",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.replace("\n", "\r\n").encode("utf-16"),
        codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
        TEXT.encode("utf-16-le"),
        TEXT.replace("\n", "\r").encode(),
        "# größe\n".encode("cp1252") + TEXT.encode(),
    ],
)
def test_the_way_a_description_is_saved_makes_no_difference(data):
    jobs = plan(Source(decode(data)), folder()).jobs(1)
    assert [each.arguments for each in jobs] == [("Zürich", "0"), ("Zürich", "1")]


def test_a_value_in_a_legacy_encoding_is_refused_with_its_line():
    error = refusal(decode("arguments = Zürich".encode("cp1252")))
    assert (error.code, error.line) == ("encoding", 2)
    assert refusal("", overrides=["x = Z\udcfcrich"]).code == "encoding"


def test_includes_and_items_may_be_saved_by_windows_and_named_its_way():
    files = {"Conf/Site.inc": "x = é\r\n".encode("utf-16"), "In/List.txt": "\ufeffa\r\n\r\nb\r\n"}
    made = planned(
        "include : conf\\site.INC\narguments = $(x) $(f)\nqueue f from in\\list.txt", files
    )
    assert [each.arguments for each in made.jobs(1)] == [("é", "a"), ("é", "b")]
    assert made.files_read == ["Conf/Site.inc", "In/List.txt"]
    assert [each.code for each in made.findings] == ["path-mended", "path-mended"]


def test_matching_takes_another_letter_case_only_if_nothing_else_matches():
    text = "arguments = $(f)\nqueue f matching data\\*.csv"
    assert arguments(text, {"Data/A.CSV": ""}) == [["Data/A.CSV"]]
    mixed = {"data/A.CSV": "", "data/b.csv": ""}
    assert arguments(text, mixed) == [["data/b.csv"]]
    assert '"data/A.CSV" matches only in another letter case' in finding(text, mixed).message


def test_a_matched_name_is_not_expanded():
    assert arguments("arguments = $(f)\nqueue f matching *.x", {"$(Step).x": ""}) == [["$(Step).x"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("arguments = $(n:-3) $(m:a=b)", ["-3", "a=b"]),
        ("f = a/b.c\narguments = $Fn($(f))", ["b"]),
        ("arguments = $(a)|$(b)\nqueue a, b from (1 , 2)", ["1|2"]),
        ("n = 1 + 1\nn = $INT(n)\narguments = $(n)", ["2"]),
        ("arguments = old\nqueue 0\narguments =\nqueue", []),
        ('v = it\'s "x"\narguments = "\'$ARG(v)\'"', ['it\'s "x"']),
    ],
)
def test_what_htcondor_misreads_has_its_evident_meaning(text, expected):
    assert arguments(text) == [expected]


def test_sizes_may_have_binary_units():
    ad = job("request_memory = 2GiB\nrequest_disk = 1.5 mib").ad
    assert (ad["RequestMemory"], ad["RequestDisk"]) == ("2048", "1536")


def test_windows_null_device_is_no_file():
    assert job("output = NUL").output is None


def test_random_values_follow_the_seed_and_cover_their_range():
    text = "arguments = $RANDOM_INTEGER(2, 8, 3) $RANDOM_CHOICE(a, b) $RANDOM_CHOICE(l)\nl = x,y"
    drawn = arguments(text + "\nqueue 300", seed=1)
    assert drawn == arguments(text + "\nqueue 300", seed=1)
    assert drawn != arguments(text + "\nqueue 300", seed=2)
    counts = Counter(map(tuple, drawn))
    assert set(counts) == {(n, c, d) for n in "258" for c in "ab" for d in "xy"}
    assert min(counts.values()) > 10


def test_the_command_line_defines_macros_before_the_first_line():
    text = "n = $(n:1)\nif defined fast\narguments = $(n) fast\nendif"
    assert arguments(text, overrides=["n=5", "fast = yes"]) == [["5", "fast"]]
    assert finding("request_cpus = 1", overrides=["request_cpus=2"]).code == "override-lost"
    assert refusal("", overrides=["oops"]).file == "command line"


def test_a_mistake_in_an_include_names_that_file_and_line():
    error = refusal("include : a.inc", {"a.inc": "# sizes\nrequest_memory = lots of it\n"})
    assert (error.file, error.line) == ("a.inc", 2)


def test_macros_that_define_each_other_are_named():
    assert "a -> b -> a" in refusal("a = $(b)\nb = $(a)\narguments = $(a)").message


def test_the_reader_serves_a_configuration_file_too():
    class Configuration(Reader):
        def file_text(self, path):
            return {"local": "NUM_CPUS = $(NUM_CPUS) * 2"}.get(path)

        def command_output(self, command, cache):
            return f"PRINTED = {command}"

    macros = Macros()
    scope = Scope(macros.texts)
    text = "NUM_CPUS = 4\ninclude : local\ninclude : hi |\n"
    text += "if defined PRINTED\nN = $INT(NUM_CPUS)\nendif"
    Configuration(macros, scope).read(text, "agent.conf")
    assert (scope.value("n"), scope.value("printed")) == ("8", "hi")


@settings(derandomize=True, max_examples=200, database=None, deadline=None)
@given(st.lists(st.text("ab '\"\\\t\n")))
def test_joined_arguments_split_into_the_same_words(words):
    assert split_arguments('"' + join_arguments(words).replace('"', '""') + '"') == words


FRAGMENTS = (
    "queue,in,from,matching,table,if,else,endif,defined,include,arguments,environment,+A,x,x,"
    "request_memory,retry_request_memory,retry_request_memory_increase,hold,$(,$(x),$INT(,$Fdb(,"
    "$CHOICE(,$SUBSTR(,$REAL(,$EVAL(,$ENV(,$RANDOM_CHOICE(,$(Step),%d,(,),),[,],:,|,\",',\\,*,@=,@,#,"
    "0,2,-1,1e400,2GB,é,²,run.sh, , , = , = ,\n,\n,\n"
)


@settings(derandomize=True, max_examples=400, database=None, deadline=None)
@given(st.lists(st.sampled_from([*FRAGMENTS.split(","), ","]), max_size=14), st.integers(0, 3))
def test_any_text_gives_jobs_or_an_error_with_a_line(fragments, start):
    text = ("", "arguments = ", "request_memory = ", "queue ")[start] + "".join(fragments)
    try:
        made = planned(text)
        first, findings = next(made.jobs(1), None), made.findings
    except DescriptionError as error:
        first, findings = None, error.findings
    lines = [each.line for each in findings if each.level == "error"]
    assert first or lines
    assert all(lines)

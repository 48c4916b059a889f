import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from portal.answers import readers
from portal.answers.cells import exported, typed
from portal.answers.readers import Gap, Unreadable


def values(name, content):
    found = readers.read(name, content.encode() if isinstance(content, str) else content)
    return {key: each if isinstance(each, Gap) else exported(*each) for key, each in found.items()}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.json", '{"loss": 0.25, "steps": 12}'),
        ("R.JSON", '\ufeff{\r\n "loss": 2.5e-1,\r\n "steps": 12\r\n}\r\n'),
        ("r.json", '{"loss": 0.25, "steps": 12}'.encode("utf-16")),
        ("r.json", '[{"loss": 9, "steps": 1}, {"loss": 0.25, "steps": 12}]'),
        ("r.jsonl", '{"loss": 9, "steps": 1}\n\n{"loss": 0.25, "steps": 12}\n'),
        ("r.csv", "loss,steps\n0.25,12"),
        ("r.csv", "\ufeffloss;steps\r\n0,25;12\r\n\r\n"),
        ("r.csv", 'sep=;\n"loss";"steps"\n"0.25";"12"\n'),
        ("r.csv", ",loss,steps\n0,9,1\n1,0.25,12\n"),
        ("r.csv", "# made by run.py, v2\nloss, steps\n0.25, 12\n"),
        ("r.csv", "# loss,steps\n2.500000000000000000e-01,1.200000000000000000e+01\n"),
        ("r.csv", "metric,value\nloss,0.25\nsteps,12\n"),
        ("r.csv", "loss,0.25\nsteps,12\n"),
        ("r.csv", "loss;0,25\nsteps;12\n"),
        ("r.csv", "loss,steps\n9,1\nloss,steps\n0.25,12\n"),
        ("r.tsv", "loss\tsteps\n0.25\t12\n"),
        ("r.txt", "loss=0.25\r\nsteps=12\r\n"),
        ("r.txt", "# units=none\n loss = 0,25\nsteps =12"),
        ("r.txt", "loss=0.25\r\nsteps=12\r\n".encode("utf-16")),
        ("stdout", "Starting: step one\nloss=9 steps=1\n[INFO] loss=0.25, steps=12\nDone."),
        ("stdout", "loss=0.25,steps=12"),
        ("stdout", "\x1b[32mloss=9\x1b[0m\rloss=0.25\nsteps: 12"),
        ("stdout", "loss: 0.25 - steps: 12"),
        ("stdout", 'warming up\n{"loss": 0.25, "steps": 12}\n'),
        ("stdout", "{'loss': 0.25, 'steps': 12}\n"),
        ("stdout", "{'loss': np.float64(0.25), 'steps': np.int64(12)}\n"),
        ("stdout", "loss,steps\n0.25,12\n"),
    ],
)
def test_each_way_to_write_two_values_gives_those_values(name, content):
    assert values(name, content) == {"loss": 0.25, "steps": 12}


def test_nested_json_is_flattened_and_keeps_its_types():
    text = """{"test": {"top": [0.5, 1]}, "ok": true, "id": "12", "bad": NaN, "far": -Infinity,
        "seed": 12345678901234567890, "none": null, "curve": [1,2,3,4,5,6,7,8,9,10,11]}"""
    assert values("r.json", text) == {
        "test.top.0": 0.5,
        "test.top.1": 1,
        "ok": "true",
        "id": "12",
        "bad": "NaN",
        "far": "-Infinity",
        "seed": "12345678901234567890",
        "none": Gap("It is null."),
        "curve": Gap("It is a list of 11 values."),
    }


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("42\n", {"value": 42}),
        ("best model = random forest", {"best model": "random forest"}),
        ('label="a b" code=007', {"label": "a b", "code": "007"}),
        ("count=1,234", {"count": "1,234"}),
        ("ville=Orléans".encode("cp1252"), {"ville": "Orl\ufffdans"}),
    ],
)
def test_lines_keep_what_is_not_plainly_a_number_as_text(content, expected):
    assert values("stdout", content) == expected


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("r.json", '{"loss": 0.2,\n "ste', "not valid JSON at line 2"),
        ("r.json", "[" * 100_000, "nested too deeply"),
        ("r.json", " \n", "is empty"),
        ("r.json", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "is binary"),
        ("r.csv", "a,b\n", "no rows"),
        ("r.csv", "a,b\n1,2,3\n", "Row 2 has 3 cells"),
        ("r.csv", "1,2\n3,4\n", "first row holds numbers"),
        ("stdout", "Hello, world\nif a == b: stop\n", "holds no values"),
    ],
)
def test_a_file_without_values_says_why(name, content, reason):
    with pytest.raises(Unreadable, match=reason):
        values(name, content)


@pytest.mark.parametrize(
    "text",
    ["1234567890123456", "3.14159265358979323846264", "1e999", "1e-999", "1_000", "１２", "0x1f"],
)
def test_what_a_number_would_spoil_stays_text(text):
    assert exported(*typed(text)) == text


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.sampled_from(["r.json", "r.csv", "stdout"]),
    st.lists(st.sampled_from([*"{}[]\"',;=:# \n\r\ta1.-", '"\\ud800"', '"\\u0000"', "\\d", "é"])),
)
def test_any_text_gives_storable_values_or_a_reason(name, pieces):
    try:
        found = readers.read(name, "".join(pieces).encode())
    except Unreadable:
        return
    assert b"\0" not in "".join([*found, *(each[0] or "" for each in found.values())]).encode()

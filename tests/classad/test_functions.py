"""What no comparison with HTCondor covers: the clock, chance and the intended differences."""

import getpass
import re
import time
from pathlib import Path

import pytest

from roost.classad import ERROR, UNDEFINED, evaluate
from roost.classad.functions import FUNCTIONS


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("pow(-2, 3)", -8),
        ("0.0 / 0.0", ERROR),
        ("-1.0 / 0", ERROR),
        ("quantize(-4, 2)", -4),
        ('stringListMax("-1, -2")', -1),
        ('regexp("A", "a", "I")', True),
        ('regexps("a", "banana", "o", "FG")', "bonono"),
        ("Missing ?: !false", True),
        ("interval(10000000000)", "115740+17:46:40"),
        ('string(relTime(strcat("1d ", "5s")))', "1+00:00:05"),
        ('string(absTime("2024-02-29 12:30 -05:00"))', "2024-02-29T12:30:00-05:00"),
        ('absTime("soon")', ERROR),
        ('substr("é", 0, 1)', "\ufffd"),
        ("[l = {1, {2}}; text = unparse(l)].text", "{ 1,{ 2 } }"),
        ("evalInEachContext(a, Cards)", [1, 4]),
        ("sum(TARGET.Sizes)", 20),
        ('{1} is split("1")', ERROR),
        ("random(0)", ERROR),
    ],
)
def test_htcondors_accidents_are_not_copied(expression, expected):
    my = {"Cards": "{[a = 1], [a = 4]}", "N": "1"}
    value = evaluate(expression, my, {"Sizes": "{N, N}", "N": "10"})
    assert (type(value), value) == (type(expected), expected)


def test_no_function_knows_this_machines_users():
    user = getpass.getuser()
    assert evaluate(f'userHome("{user}")') is UNDEFINED
    assert evaluate(f'userHome("{user}", "/none")') == "/none"
    assert evaluate(f'userMap("Groups", "{user}")') is UNDEFINED
    assert evaluate(f'userMap("Groups", "{user}", "a", "b")') == "b"


def test_the_clock_is_read_at_each_evaluation(monkeypatch):
    for now in (1_700_000_000, 1_800_000_000):
        monkeypatch.setattr(time, "time", lambda now=now: now + 0.5)
        assert evaluate("{time(), CurrentTime, absTime(), currentTime()}") == [now] * 4
        assert evaluate("(time() + int(timeZoneOffset())) % 86400 == int(dayTime())") is True


def test_random_covers_its_range_and_is_drawn_at_each_use():
    draws = evaluate("{" + ",".join(["Die"] * 500) + "}", {"Die": "random(3)"})
    assert set(draws) == {0, 1, 2}
    assert 0 <= evaluate("random()") < 1
    assert type(evaluate("random(2.5)")) is float


def test_a_list_or_record_that_holds_itself_ends():
    assert evaluate("L", {"L": "{1, L}"}) == [1, UNDEFINED]
    assert evaluate("[a = 1; me = self]") == {"a": 1, "me": UNDEFINED}


AWKWARD = [
    *("undefined", "error", "true", "-9223372036854775808", "9223372036854775807", "1e308"),
    *('real("nan")', 'real("-inf")', '""', '"\0\ud800%\\("', "{}", '{"", {}}', "[a = b]", "MY"),
    *("relTime(1e308)", 'relTime(real("nan"))', "absTime(9e18, 9e18)"),
]


def test_no_argument_makes_a_function_or_an_operator_raise():
    calls = [f"{a} {symbol} {b}" for symbol in "+-*/%<&" for a in AWKWARD for b in AWKWARD]
    for function in FUNCTIONS.values():
        for count in set(function.counts[:2]) - {0}:
            pairs = {(a, b if count > 1 else a) for a in AWKWARD for b in AWKWARD}
            calls += [f"{function.name}({', '.join([a] + [b] * (count - 1))})" for a, b in pairs]
    kinds = {type(evaluate(call)) for call in calls}
    assert kinds == {bool, int, float, str, list, dict, type(ERROR)}


def test_the_reference_names_every_function():
    page = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text("utf-8")
    named = set(re.findall(r"`(\w+)[(`]", page))
    assert {function.name for function in FUNCTIONS.values()} - named == set()

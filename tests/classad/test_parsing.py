import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roost.classad import ERROR, UNDEFINED, ParseError, evaluate, literal, parse


@pytest.mark.parametrize(
    ("text", "position", "reason"),
    [
        ("Memory >", 8, "expected a value but found the end"),
        ('OpSys = "LINUX"', 6, 'to compare, write "=="'),
        ("a > 1 and b > 1", 6, 'write "&&"'),
        ("Memory >= 2 GB", 12, "a number has no unit here"),
        ('Name == "pc1', 8, "no closing quote"),
        ("OpSys == “LINUX”", 9, "a typographic quote"),
        ("(1 + 2", 6, 'expected ")"'),
        ("{1 2}", 3, 'expected "," or "}"'),
        ("Load < 1.", 7, 'a digit must follow the "."'),
        ("Hour > 08", 7, "cannot start with 0"),
        ("$(Memory) > 1", 0, "a macro cannot be used here"),
        ("9223372036854775808", 0, "too large"),
    ],
)
def test_an_error_says_what_is_wrong_and_where(text, position, reason):
    with pytest.raises(ParseError) as caught:
        parse(text)
    assert reason in caught.value.reason
    assert caught.value.position == position
    assert f"at character {position + 1} of: {text}" in str(caught.value)


def test_an_error_shows_a_short_excerpt_without_control_characters():
    with pytest.raises(ParseError) as caught:
        parse("a + " * 500 + "\x1b[2J" + " + a" * 500)
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 150


def test_bad_syntax_in_an_ad_names_the_attribute():
    with pytest.raises(ParseError, match="in Rank: expected a value"):
        evaluate("1", {}, {"Cpus": "1", "Rank": "1 +"})


SCALARS = (
    st.sampled_from([True, False, UNDEFINED, ERROR])
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False)
    | st.text('ab\\" \né')
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["a", "is", "b c"]), inner),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(VALUES)
def test_a_literal_evaluates_to_its_value(value):
    assert repr(evaluate(literal(value))) == repr(value)
    assert repr(evaluate(f"{{{literal(value)}, 0}}")) == repr([value, 0])


PIECES = [*"()[]{},;.?:=!<-+*/\"'\\ \n1a", "?:", "&&", "size(", "MY", "1.5", "is"]


@settings(derandomize=True, deadline=None, max_examples=500, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_has_a_value_or_a_place_where_it_is_wrong(text):
    try:
        value = evaluate(text)
    except ParseError as error:
        assert 0 <= error.position <= len(text)  # noqa: PT017
    else:
        assert type(value) in (bool, int, float, str, list, dict, type(ERROR))


def test_the_regex_package_is_imported_only_for_a_pattern():
    script = (
        "import sys; from roost.classad import evaluate\n"
        "evaluate('1 + 1'); print('regex' in sys.modules)\n"
        """evaluate('regexp("a", "a")'); print('regex' in sys.modules)"""
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"False", b"True"]

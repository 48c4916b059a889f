"""Expressions that would stall a naive evaluator end as `error`; large honest ones work."""

import pytest

from roost.classad import ERROR, ParseError, evaluate, limits, parse


def doubling(first, step, levels):
    """Attributes A0, A1, ... in which each is `step` with `@` standing for the one before."""
    return {"A0": first} | {f"A{n + 1}": step.replace("@", f"A{n}") for n in range(levels)}


def many(text, count=2000):
    return "{" + ",".join([text] * count) + "}"


def in_a_loop(text, **more):
    """`text` is evaluated four million times."""
    return f"countMatches(countMatches(isError({text}), Loop) > 0, Loop)", TEXTS | more


TEXTS = {"Loop": many("[]"), "Long": f'"{"a" * 90_000}"', "Same": f'"{"A" * 90_000}"'}

COSTLY = {
    "doubling string": ("size(A60)", doubling('"ab"', "strcat(@, @)", 60)),
    "doubling list": ("A60", doubling("{1}", "{@, @}", 60)),
    "doubling record": ("A60", doubling("[]", "[a = @; b = @]", 60)),
    "doubling selection": ("size(A60.x)", doubling("{[]}", "{@, @}", 60)),
    "doubling circle": ("A60", doubling("A60", "@ + @", 60)),
    "doubling random": ("A60", doubling("random(5)", "@ + @", 60)),
    "doubling escapes": ("size(A60)", doubling(r'"\"x"', "string(splitUserName(@))", 60)),
    "long chain": ("A5000", doubling("1", "@ + 1", 5000)),
    "endless eval": ("eval(Again)", {"Again": '"eval(Again)"'}),
    "endless records": ("Again", {"Again": "[a = eval(Text)]", "Text": '"[a = eval(Text)]"'}),
    "wide join": (f"join(Long, {many('1')})", TEXTS),
    "wide result": (many("Long"), TEXTS),
    "wide replacement": ('replaceAll("a", Long, Long)', TEXTS),
    "wide time": ('formatTime(0, "%999999999Y")', {}),
    "backtracking": (f'regexp("^(a|aa)+$", "{"a" * 80}b")', {}),
    "quadratic search": (r'regexp("a*a*\d", Long)', TEXTS),
    "quadratic look-ahead": (r'regexp("(?=a*+$)\d|(?=.*+$)\s", Long)', TEXTS),
    "back reference": (r'regexp("(a*)\1\1\1\d", Long)', TEXTS),
    "counted repeats": ('regexp("((a{999}){999}){999}", "a")', {}),
    "spaced repeats": ('regexp("((a{999}) {999}) #c\n {999}", "a", "x")', {}),
    "commented repeats": ('regexp("((a{99} #)\n){99} #(\n){99}", "a", "x")', {}),
    "nested plus": (f'regexp("{"(" * 40}a{")+" * 40}", "a")', {}),
    "endless recursion": ('regexp("(?R)", "a")', {}),
    "long literal": (f'regexp("{"a" * 4000}[b]{"a" * 4000}", Long, "i")', TEXTS),
    "long pattern": ('regexp(Long, "a")', TEXTS),
    "long subject": ('regexp("b", strcat(Long, Long))', TEXTS),
    "new patterns": in_a_loop('regexp(strcat("[a-z]+", random(999999)), "a", "i")'),
    "new expressions": in_a_loop('eval(strcat("1+1+1+1+1+1+1+1+", random(999999)))'),
    "loop": in_a_loop("1"),
    **{
        f"repeated {text}": in_a_loop(text, Wide=many('"a"'), Items=f'"{"1," * 2000}"')
        for text in [
            "Long == Same",
            "Long < Same",
            "toUpper(Long)",
            "real(Long)",
            "relTime(Long)",
            "absTime(Long)",
            "versioncmp(Long, strcat(Long, 1))",
            'split(Long, "a")',
            "split(Items, Long)",
            "stringListSum(Items)",
            "stringListISubsetMatch(Items, Items)",
            'regexp("b", Long)',
            'regexpMember("b", Wide)',
            "member(1, Wide)",
            'allCompare("!=", Wide, Long)',
            "string(Wide)",
            "string(parent)",
            "argsToList(Long)",
            "splitTime(1)",
            "Loop.x",
        ]
    },
}


@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_evaluation_is_abandoned(name):
    expression, my = COSTLY[name]
    # An ordinary error would stay inside the list.
    assert evaluate(f"{{{expression}}}", my) is ERROR


def test_a_limit_cannot_be_caught_by_the_expression():
    expression, my = COSTLY["doubling string"]
    assert evaluate(f"isError({expression}) || true", my) is ERROR


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("(" * 101 + "1" + ")" * 101, "nested more than 100"),
        ("!" * 101 + "a", "nested more than 100"),
        ("{" * 5000, "nested more than 100"),
        ("a" + ".a" * 101, "nested more than 100"),
        ("a" + " ?: a" * 101, "nested more than 100"),
        ("1" + "+1" * limits.MAX_TOKENS, "more than 30,000"),
        (" " * limits.MAX_LENGTH + "1", "longer than 1,000,000"),
        ("a" * 1001, "longer than 1,000"),
        ("9" * 5000, "too large"),
    ],
    ids=lambda text: text[:20],
)
def test_text_past_a_limit_is_refused(text, reason):
    with pytest.raises(ParseError, match=reason):
        parse(text)


@pytest.mark.parametrize(
    ("opening", "closing"), [("(", ")"), ("int(", ")"), ("-(-", ")"), ("true ? ", " : 0")]
)
def test_deep_nesting_within_the_limit_evaluates(opening, closing):
    depth = limits.MAX_NESTING // (3 if "-" in opening else 1)
    assert evaluate(opening * depth + "7" + closing * depth) == 7


def test_thousands_of_machines_can_be_named():
    names = [f"node{number}" for number in range(4000)]
    quoted = [f'"{name}"' for name in names]
    for expression in (
        " || ".join(f"Machine == {name}" for name in quoted),
        f"member(Machine, {{{','.join(quoted)}}})",
        f'stringListMember(Machine, "{", ".join(names)}")',
        f'regexp("^({"|".join(names[-1000:])})$", Machine)',
    ):
        assert evaluate(expression, {}, {"Machine": '"node3999"'}) is True
        assert evaluate(expression, {}, {"Machine": '"node4000"'}) is False


def test_an_attribute_that_is_used_many_times_is_evaluated_once():
    assert evaluate("A60", doubling("1", "@ + @", 60)) == 2**60


def test_a_long_literal_in_a_pattern_still_matches_exactly():
    text = "abcdefghij" * 100
    assert evaluate(f'regexp("^{text}+$", "{text}jj")') is True
    assert evaluate(f'regexp("^{text}+$", "{text}ij")') is False

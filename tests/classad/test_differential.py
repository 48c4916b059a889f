"""Generated expressions have the same values here as in PyPI's htcondor.

EXPRESSION_CASES and EXPRESSION_SEED give a longer or a different run.
"""

import os
from importlib.util import find_spec

import pytest

from tests.classad.generator import Generator
from tests.classad.oracle import NO_ANSWER, htcondor_answers, roost_answer

pytestmark = pytest.mark.skipif(not find_spec("classad2"), reason="needs PyPI's htcondor")

CASES = int(os.environ.get("EXPRESSION_CASES", "4000"))
SEED = int(os.environ.get("EXPRESSION_SEED", "1"))


def assert_same_answers(cases):
    answered = [
        (case, expected)
        for case, expected in zip(cases, htcondor_answers(cases), strict=True)
        if expected != NO_ANSWER
    ]
    assert len(answered) > 0.99 * len(cases)
    assert sum(expected in ("ERROR", "syntax-error") for _, expected in answered) < len(cases) / 2
    different = [
        (case, expected, actual)
        for case, expected in answered
        if (actual := roost_answer(case)) != expected
    ]
    assert different == []


def test_generated_expressions_agree():
    generator = Generator(SEED)
    assert_same_answers([generator.case() for _ in range(CASES)])


def test_corners_of_the_syntax_agree():
    corners = r"""
        1. ;; 1.e3 ;; 00 ;; 09.5 ;; 1e999 ;; 'N' ;; "a" "b" ;; [;] ;; [a=1;;b=2] ;; [a=1;A=2].a
        {1,} ;; strcat("a";"b") ;; 1 /* c */ + 2 ;; true?.5:.2 ;; Missing ? : 3 + 1 ;; 1 ?: 2 + 3
        -9223372036854775808 / -1 ;; -8 >> 65 ;; -8 >>> 0 ;; 1 << 64 ;; 2--1 ;; "a\" ;; "a\\"b"
        [target = 1; a = target].a ;; [target = [N = 7]; a = target.N].a ;; [a = parent.N].a
        [l = {1, n}; n = size(l)].l ;; [l = {1, l[0]}].l ;; [a = (b ?: 1) + 1; b = (a ?: 2) * 10]
        string({-1, - 1, --1, -1.5, "é\x", a is b, 'a b'}) ;; string([b = 1; Ab = 2; a = 3])
        eval("\"a\tb\101\"") ;; int("0x1F") ;; real("-infinity") ;; int(1e30) ;; pow(0, -1)
        int(relTime("1+02:03:04")) ;; int(relTime("1d 2h 3m 4s")) ;; int(relTime("-2:03"))
        absTime("2024-02-29T12:30:00-05:00") ;; absTime("2020-13-45T00:00:00Z")
        splitTime(absTime(5, 60)) ;; unresolved(Missing) ;; [n = a; r = [a = unresolved(n)]].r
        stringListMember("a", "a	b")
        evalInEachContext(Prio, {[Prio = 3], [Prio = 1]}) ;; evalInEachContext(N, {[N = 7]})
        regexp("(?<n>a)\k<n>\N", "aab") ;; regexp("(?x) a b # c", "ab") ;; regexp("\ca", "a")
        regexp("(a)?(?(1)b|c)", "c") ;; regexp("(?(?=a)a|c)", "c") ;; regexp("^.$", "é")
        regexp("(?r)a", "a") ;; regexp("a{e<=1}", "b") ;; regexp("[[:digit:]\]]", "]")
    """
    texts = corners.replace(" ;; ", "\n").strip().splitlines()
    assert_same_answers([(text.strip(), {"N": "3"}, {"Cpus": "8"}) for text in texts])

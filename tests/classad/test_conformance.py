"""Every case in classad.jsonl is an answer that HTCondor gave."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from roost.classad import ERROR, UNDEFINED, ParseError, evaluate

TYPES = {bool: "bool", int: "int", float: "real", str: "string"}

TOPICS = defaultdict(list)
for line in Path(__file__).with_name("classad.jsonl").read_text("utf-8").split("\n")[:-1]:
    case = json.loads(line)
    TOPICS[case["id"].rpartition("-")[0]].append(case)


def described(value):
    if value is UNDEFINED or value is ERROR:
        return {"type": str(value), "value": None}
    if isinstance(value, list):
        return {"type": "list", "value": [described(member) for member in value]}
    if isinstance(value, dict):
        return {"type": "record", "value": {name: described(v) for name, v in value.items()}}
    return {"type": TYPES[type(value)], "value": value}


def answer(case):
    try:
        return described(evaluate(case["expr"], case["my"], case["target"]))
    except ParseError:
        return {"type": "syntax-error", "value": None}


@pytest.mark.parametrize("topic", TOPICS)
def test_gives_htcondors_answers(topic):
    wrong = [
        (case["expr"], answer(case), case["type"], case["value"])
        for case in TOPICS[topic]
        if answer(case) != {"type": case["type"], "value": case["value"]}
    ]
    assert wrong == []

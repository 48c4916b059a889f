import ast
import re
from pathlib import Path

TESTS = Path(__file__).parent
PAGE = (TESTS.parent / "docs" / "promises.md").read_text()
NAMED = re.compile(r"`([\w/]+\.py)::(\w+)`")


def defined_in(path):
    tree = ast.parse(path.read_text()) if path.exists() else ast.Module([])
    functions = (
        each for each in tree.body if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
    )
    return {each.name for each in functions if each.name.startswith("test_")}


def test_every_promise_names_a_test():
    rows = re.findall(r"^\| (?!Promise )(.*) \| (.*) \|$", PAGE, re.MULTILINE)
    assert rows
    assert [promise for promise, tests in rows if not tests or NAMED.sub("", tests).strip()] == []


def test_every_named_test_exists():
    named = NAMED.findall(PAGE)
    assert len(named) == PAGE.count("::")
    assert [f"{path}::{name}" for path, name in named if name not in defined_in(TESTS / path)] == []

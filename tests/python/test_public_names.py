"""What docs/python.md promises. released.txt has each release's promises, and only ever grows."""

import inspect
import re
import subprocess
import sys
from importlib import resources
from pathlib import Path

import pytest

import roost
from roost.client.answers import Answers
from roost.client.following import FollowingClient
from roost.client.templates import TemplateClient

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
RELEASED = Path(__file__).with_name("released.txt").read_text().splitlines()
OWNERS = {
    "roost": roost,
    "roost.classad": roost.classad,
    "roost.Client.answers": Answers,
    "roost.Client.following": FollowingClient,
    "roost.Client.templates": TemplateClient,
}


def documented():
    """Each as "roost.Client.wait(batch, timeout, *, watch)"."""
    _, *sections = re.split(r"^### ", PAGE.read_text(), flags=re.M)
    for section in sections:
        heading = section.partition("\n")[0]
        for first, second in re.findall(r"^\| (`.*?) \| (.*) \|$", section, re.M):
            is_module = heading.startswith("`")
            owner = heading.strip("`") if is_module else f"roost.{first.strip('`')}"
            for name in re.findall(r"`(.*?)`", first if is_module else second):
                yield f"{owner}.{name}"


def has(owner, name):
    set_in_init = inspect.isclass(owner) and inspect.isfunction(owner.__init__)
    return hasattr(owner, name) or (set_in_init and name in owner.__init__.__code__.co_names)


def broken(promise):
    path, name, listed = re.fullmatch(r"(.*)\.(\w+)(?:\((.*)\))?", promise).groups()
    owner = OWNERS.get(path) or getattr(roost, path.removeprefix("roost."), None)
    if not has(owner, name):
        return "is gone"
    if listed is None:
        return None
    found = inspect.signature(getattr(owner, name)).parameters.values()
    found = [each for each in found if each.name != "self"]
    words = listed.split(", ") if listed else []
    star = next((at for at, word in enumerate(words) if word[0] == "*"), len(words))
    if [each.name for each in found[:star] if each.kind is each.POSITIONAL_OR_KEYWORD] != words[
        :star
    ]:
        return "has other positional arguments"
    spelled = {"*" * (each.kind is each.VAR_POSITIONAL) + each.name: each for each in found}
    if lost := set(words) - {"*"} - spelled.keys():
        return f"has lost {sorted(lost)}"
    required = {name for name, each in spelled.items() if each.default is each.empty}
    return "needs a new argument" if required - set(words) else None


def test_every_promise_is_kept():
    promises = {*RELEASED, *documented()}
    assert {each: fault for each in promises if (fault := broken(each))} == {}


def test_the_page_and_the_record_name_the_same():
    def names(promises):
        return {each.partition("(")[0] for each in promises}

    assert names(documented()) == names(RELEASED)
    assert {each.split(".")[1] for each in names(RELEASED)} == set(dir(roost))


@pytest.mark.parametrize(
    "promise",
    [
        "roost.Client.vanish()",
        "roost.Submitted.colour",
        "roost.RoostError.colour",
        "roost.Client.wait(timeout, batch)",
        "roost.Client.wait(batch, timeout, watch)",
        "roost.Client.wait(batch, *, patience)",
        "roost.Client.read(job)",
    ],
)
def test_a_broken_promise_would_be_seen(promise):
    assert broken(promise)


def test_it_is_typed_and_loads_nothing_until_used():
    assert resources.files("roost").joinpath("py.typed").is_file()
    code = "import roost, sys; print([name for name in sys.modules if name.startswith('roost.')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"

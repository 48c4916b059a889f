"""What docs/pool.md tells an admin or a user to write is accepted."""

import re
from pathlib import Path

import pytest

from portal.pool.configuration_forms import PRESETS
from roost.config import templates
from roost.config.checking import check_layer

PAGE = (Path(__file__).parents[2] / "docs" / "pool.md").read_text()
RECIPES = PAGE[PAGE.index("## Recipes") : PAGE.index("## Configuration")]
WRITTEN = re.findall(r"^```\n(.*?)^```$", RECIPES, re.M | re.S) + re.findall(
    r"`([^`\n]+)`", RECIPES
)
SETTINGS = [each for each in WRITTEN if re.match(r"use |if .*\n|[A-Z_]{4}\w* = ", each)]
COMMANDS = [each for each in WRITTEN if re.match(r"[a-z_]+ = (?!local)", each)]


def test_every_setting_passes_the_check():
    assert len(SETTINGS) > 10
    for text in SETTINGS:
        findings = check_layer(text, ["HasGenome = true"])
        assert [each for each in findings if each.code not in ("guarded", "withheld")] == [], text


def test_every_line_of_a_description_is_known(sim):
    assert len(COMMANDS) > 10
    for text in COMMANDS:
        findings = sim.submit(f"request_gpus = 1\n{text}\nqueue").findings
        assert {each["code"] for each in findings} <= {"no_machines", "unknown_limit"}, text


@pytest.mark.parametrize("preset", templates.PRESETS)
def test_every_preset_is_offered_and_explained(preset):
    assert preset in PRESETS
    assert f"| `{preset}`" in RECIPES

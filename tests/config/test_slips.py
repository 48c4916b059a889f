"""A value that is read as something else than it says brings a warning, and still applies."""

import pytest

from roost.config.checking import check_layer


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("MAX_JOBS = 2.5", "taken as 2"),
        ("MAX_JOBS = 1 / 2.0", "taken as 0"),
        ("NUM_CPUS = 0.5", "taken as 1"),
        ("NUM_SLOTS = 2.5", "taken as 2"),
        ("RESERVED_CPUS = 1.5", "taken as 1"),
        ("RESERVED_MEMORY = 1.5", "1.5GB"),
        ("MACHINE_RESOURCE_Seats = 2.5", "taken as 2"),
        ("SLOT_TYPE_1 = cpus=2.5", "taken as 2"),
        ("JOB_RENICE_INCREMENT = ture", "not a number"),
        ("REQUIRE_LOCAL_CONFIG_FILE = flase", "taken as false"),
        ("MACHINE_RESOURCE_x = 2", "two characters"),
    ],
)
def test_a_mistyped_setting_gets_a_warning(text, told):
    [found] = check_layer(text)
    assert (found.level, found.line) == ("warning", 1)
    assert told in found.message


@pytest.mark.parametrize(
    "text",
    ["MAX_JOBS = 2.0", "NUM_CPUS = $(DETECTED_CPUS) * 0.7", "MEMORY = 1.5GB", "MAX_LOAD = 2.5"],
)
def test_a_fraction_that_is_meant_passes(text):
    assert check_layer(text) == []

import pytest

from agent.settings import Configuration
from roost.protocol import Device

DETECTED = {"OpSys": "LINUX", "Arch": "X86_64", "DetectedCpus": 8, "DetectedMemory": 16000}
GPUS = [Device(id="GPU-a", ad={"Capability": "7.5"}), Device(id="GPU-b", ad={"Capability": "9.0"})]
REST = "\nSLOT_TYPE_2 = auto\nNUM_SLOTS_TYPE_2 = 1\nSLOT_TYPE_2_PARTITIONABLE = True"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "local").write_text(text)
        configuration = Configuration(tmp_path / "local", "m", DETECTED)
        configuration.fit(2**40, GPUS)
        assert configuration.settings.problems == []
        return configuration.settings

    return read


@pytest.mark.parametrize(
    ("text", "slots"),
    [
        ("use FEATURE : GPUs, PartitionableSlot", [(8, 16000, False)]),
        ("RESERVED_CPUS = 2\nRESERVED_MEMORY = 4GB", [(6, 11904, False)]),
        ("SLOT_TYPE_1 = mem=$(MEMORY)/4, cpus=$(NUM_CPUS) - 1", [(7, 4000, True)]),
        ("NUM_SLOTS = 2", [(4, 8000, True)] * 2),
        ("use feature:StaticSlots", [(1, 2000, True)] * 8),
        ("NUM_CPUS = $(DETECTED_CPUS) / 4\nuse FEATURE : StaticSlots", [(1, 8000, True)] * 2),
        ("SLOT_TYPE_1 = 1/4\nNUM_SLOTS_TYPE_1 = 2", [(2, 4000, True)] * 2),
        ("SLOT_TYPE_1 = c=1 ram=1GB swap=auto\nNUM_SLOTS_TYPE_1 = 1", [(1, 1024, True)]),
        ("SLOT_TYPE_1 = cpus=3, 50%\nNUM_SLOTS_TYPE_1 = 1", [(3, 8000, True)]),
        (
            "SLOT_TYPE_1 = cpus=2, memory=25%\nNUM_SLOTS_TYPE_1 = 2" + REST,
            [(2, 4000, True), (2, 4000, True), (4, 8000, False)],
        ),
        (
            "use FEATURE : StaticSlots(1, 1, cpus=1, memory=100), PartitionableSlot(2, auto)",
            [(1, 100, True), (7, 15900, False)],
        ),
        (
            "NUM_SLOTS = 1\nNUM_SLOTS_TYPE_1 = 1\nSLOT_TYPE_1=100%\nSLOT_TYPE_1_PARTITIONABLE=true",
            [(8, 16000, False)],
        ),
    ],
)
def test_a_machine_is_divided_as_in_htcondor(read, text, slots):
    assert [(each.cpus, each.memory_mb, each.static) for each in read(text).slots] == slots


def test_a_machine_with_nothing_to_spare_offers_nothing_and_says_so(tmp_path):
    (tmp_path / "local").write_text("RESERVED_CPUS = 8")
    configuration = Configuration(tmp_path / "local", "m", DETECTED)
    configuration.fit(2**40, [])
    assert [slot.cpus for slot in configuration.settings.slots] == [0]
    assert "leaves none of the 8 cores to jobs" in configuration.settings.problems[0]


def test_a_slots_own_line_beats_its_types_and_the_machines(read):
    text = "NUM_SLOTS_TYPE_1 = 2\nSTART = A\nSLOT_TYPE_1_START = $(START) && B\nSLOT2_START = C\n"
    text += "X = 1\nSLOT3_X = 2\nY = 3\nSTARTD_ATTRS = X\nSLOT1_STARTD_ATTRS = Y"
    assert [each.ad for each in read(text + REST).slots] == [
        {"SlotTypeID": "1", "Start": "A && B", "Y": "3"},
        {"SlotTypeID": "1", "Start": "C"},
        {"SlotTypeID": "2", "X": "2"},
    ]


def test_resources_are_divided_by_count_by_id_and_by_constraint(read):
    text = "MACHINE_RESOURCE_Seats = 5\nMACHINE_RESOURCE_Cameras = left, right\n"
    text += "SLOT_TYPE_1 = seats=2, cameras=0, GPUs=1 : Capability > 8\nNUM_SLOTS_TYPE_1 = 1"
    first, second = read(text + REST).slots
    assert (first.resources, second.resources) == ({"Seats": 2}, {"Seats": 3})
    assert first.devices == {"GPUs": GPUS[1:], "Cameras": []}
    assert second.devices == {"GPUs": GPUS[:1], "Cameras": [Device(id="left"), Device(id="right")]}


@pytest.mark.parametrize(
    ("line", "ids"),
    [
        ("MACHINE_RESOURCE_GPUs = 0", []),
        ("MACHINE_RESOURCE_GPUS = 3", ["GPU-a", "GPU-b", "CUDA2"]),
        ("MACHINE_RESOURCE_GPUs = GPU-b", ["GPU-b"]),
        ("OFFLINE_MACHINE_RESOURCE_GPUs = GPU-a", ["GPU-b"]),
    ],
)
def test_the_owner_chooses_which_gpus_are_offered(read, line, ids):
    assert [each.id for each in read(line).slots[0].devices.get("GPUs", [])] == ids


def test_both_ways_to_limit_starts_hold_together(read):
    text = "JOB_START_COUNT = 5\nJOB_START_DELAY = 1\nMAX_STARTS_PER_SECOND = 0.5"
    assert read(text).start_limits == [(1, 2), (5, 1)]

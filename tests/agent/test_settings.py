import re
from pathlib import Path

import pytest

from agent.errors import AgentError
from agent.settings import read_settings
from roost.config.catalogue import DEFAULTS

DETECTED = {"OpSys": "LINUX", "Arch": "X86_64", "DetectedCpus": 8, "DetectedMemory": 16000}
TEXT = """# Leave some to the owner.
num_cpus = $(DETECTED_CPUS) - 2
Memory=2GB
Room = "lab $(MACHINE_NAME)"
STARTD_ATTRS = Room
HasData = True
STARTD_ATTRS = $(STARTD_ATTRS), HasData
START = Owner == "alice" || \\
        Owner == "bob"
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "agent.conf"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_settings(path, "m", DETECTED)

    return read


def test_with_no_file_the_whole_machine_is_dedicated():
    settings = read_settings(None, "m", DETECTED)
    assert (settings.cpus, settings.memory_mb, settings.policy["Start"]) == (8, 16000, "true")
    assert (settings.trust_all_users, settings.allow_url_inputs) == (False, False)
    assert (settings.isolation.switch_accounts, settings.problems) == (True, [])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_reads_the_same_however_it_was_saved(read, encoding, line_end):
    settings = read(TEXT.replace("\n", line_end).encode(encoding))
    assert (settings.cpus, settings.memory_mb, settings.problems) == (6, 2048, [])
    assert settings.attributes == {"Room": '"lab m"', "HasData": "True"}
    assert settings.policy["Start"] == 'Owner == "alice" || Owner == "bob"'


def test_an_include_is_found_beside_the_file(read, tmp_path):
    (tmp_path / "LINUX.conf").write_text("NUM_CPUS = 3")
    settings = read("if defined OPSYS\ninclude : $(OPSYS).conf\nendif")
    assert (settings.cpus, settings.origin("NUM_CPUS")) == (3, f"{tmp_path}/LINUX.conf:1")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("NUM_CPUS 4", "is not an assignment"),
        ("NUM_CPUS = -1", "must be a number"),
        ("NUM_CPUS = true", "must be a number"),
        ("MEMORY = lots", "4096 or 4GB"),
        ("DISK = 999999999999999TB", "must be a number"),
        ("START = Cpus >", "is not an expression"),
        ("TRUST_ALL_USERS = sure", "true or false"),
        ('START = "Cpus > 1"', "without the double quotes"),
        ("POLICY = desk", "one of dedicated, desktop"),
        ("use POLICY : Desktp", "Did you mean desktop?"),
        ("SLOT_TYPE_1 = cpus=two", "Write shares such as"),
        ("SLOT_TYPE_1 = 3/4\nNUM_SLOTS_TYPE_1 = 2", "does not fit"),
        ("NUM_SLOTS_TYPE_1 = 99999999999", "too many slots"),
        ("DATASET_x = data", "a full path"),
        ("LOCAL_CONFIG_FILE = absent.conf", "does not exist"),
        ("STARTD_ATTRS = a-b", "not a name"),
        ("Site = /data/x\nSTARTD_ATTRS = Site", "double quotes"),
        ("JOB_UID_RANGE = 0-100", "from 1000 up"),
        ("START = $(a)\na = $(b)\nb = $(a)", "defined by each other"),
        ("include : absent.conf", "does not exist"),
        ("include command : true", "no command"),
    ],
)
def test_a_bad_line_is_refused_with_its_place(read, line, words):
    with pytest.raises(AgentError, match=rf"agent\.conf:2: .*{re.escape(words)}"):
        read(f"# first\n{line}\n")


def test_a_file_that_cannot_be_read_is_named(tmp_path):
    with pytest.raises(AgentError, match=r"absent\.conf: No such file"):
        read_settings(tmp_path / "absent.conf", "m", DETECTED)


def test_a_name_that_nothing_reads_is_pointed_out(read):
    [problem] = read("NUM_CPU = 2\nhalf = 512\nMEMORY = $(half) * 2").problems
    assert problem.endswith("agent.conf:1: NUM_CPU has no effect. Did you mean NUM_CPUS?")


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    assert [name for name in DEFAULTS if f"| `{name}` |" not in manual] == []

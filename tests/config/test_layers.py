import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.errors import AgentError
from agent.settings import Configuration
from roost.config.catalogue import DEFAULTS, HELPERS
from roost.config.checking import check_layer
from roost.config.templates import PRESETS
from roost.protocol import Layer

DETECTED = {"OpSys": "LINUX", "Arch": "X86_64", "DetectedCpus": 8, "DetectedMemory": 16000}


@pytest.fixture
def start(tmp_path):
    def start(local=None, *layers):
        if local is not None:
            (tmp_path / "local").write_text(local)
        configuration = Configuration(tmp_path / "local", "m", DETECTED, tmp_path / "kept.json")
        configuration.fit(2**40, [])
        if layers:
            send(configuration, *layers)
        return configuration

    return start


def send(configuration, *texts):
    names = ("pool", "group lab", "machine m")
    layers = [Layer(name=name, text=text) for name, text in zip(names, texts, strict=False)]
    configuration.read("".join(texts), layers)


def test_later_layers_win_and_the_local_file_over_all(start, tmp_path):
    pool = "MAX_JOBS = 1\nNUM_CPUS = 2\nMEMORY = 1GB"
    settings = start("MEMORY = $(MEMORY)", pool, "\nMAX_JOBS = 3").settings
    found = {each.name: (each.value, each.origin) for each in settings.in_force}
    assert found["MAX_JOBS"] == ("3", "group lab:2")
    assert found["NUM_CPUS"] == ("2", "pool:2")
    assert found["MEMORY"] == ("1GB", f"{tmp_path}/local:1")
    assert found["RANK"] == ("0", "default")


def test_a_folder_is_read_in_order_and_extends_the_local_file_but_does_not_beat_it(start, tmp_path):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/10").write_text(
        "MAX_JOBS = 1\nNUM_CPUS = 2\nB = 2\nSTARTD_ATTRS = $(STARTD_ATTRS) B"
    )
    (tmp_path / "d/20").write_text("MAX_JOBS = 2")
    (tmp_path / "d/20~").write_text("MAX_JOBS = 3")
    settings = start("NUM_CPUS = 5\nA = 1\nSTARTD_ATTRS = A\nLOCAL_CONFIG_DIR = d").settings
    assert (settings.max_jobs, settings.cpus, settings.attributes) == (2, 5, {"A": "1", "B": "2"})


def test_a_hosts_own_file_comes_last(start, tmp_path):
    (tmp_path / "m.conf").write_text("NUM_CPUS = 3")
    assert start("LOCAL_CONFIG_FILE = $(MACHINE_NAME).conf\nNUM_CPUS = 5").settings.cpus == 3


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("$(IsLinux)", True),
        ("$(IsWindows)", False),
        ("$(OPSYS) == linux", True),
        ('"$(MACHINE_NAME)" != "m"', False),
        ('regexp("^m", "$(MACHINE_NAME)") && $(DETECTED_CPUS) > 4', True),
    ],
)
def test_conditionals_tell_systems_and_hosts_apart(start, condition, holds):
    settings = start("", f"if {condition}\nMAX_JOBS = 1\nendif").settings
    assert (settings.max_jobs == 1) is holds


@pytest.mark.parametrize(
    ("local", "layer"),
    [
        ("", "PYTHON = /evil"),
        ("", "STARTD.python = /evil"),
        ("", "ALLOW_PORTAL_SETTINGS = *\nPYTHON = /evil"),
        ("ALLOW_PORTAL_SETTINGS = $(OPEN)", "OPEN = *\nPYTHON = /evil"),
        ("ALLOW_PORTAL_SETTINGS = STARTD_CRON_*", "PYTHON = /evil"),
        ("PYTHON = $(WHERE)", "WHERE = /evil"),
        ("if defined GO\nPYTHON = /evil\nendif", "GO = 1"),
        ("", "use FEATURE : StartdCronPeriodic(x, 1, /evil)"),
        ("", "TRUST_ALL_USERS = true"),
        ("ALLOW_PORTAL_SETTINGS = *", "ALLOW_UPGRADES = true"),
        ("", "include : {folder}/other"),
        ("", "LOCAL_CONFIG_FILE = {folder}/other"),
        ("include ifexist : $(NAME:none)", "NAME = other"),
    ],
)
def test_the_portal_cannot_run_a_program_or_read_a_file_unasked(start, tmp_path, local, layer):
    (tmp_path / "other").write_text("MAX_JOBS = 1")
    settings = start(local, layer.format(folder=tmp_path) + "\nNUM_CPUS = 3").settings
    assert (settings.python, settings.probes, settings.max_jobs) == ("", [], None)
    assert (settings.trust_all_users, settings.allow_upgrades, settings.cpus) == (False, False, 3)
    assert "the portal" in " ".join(settings.problems)


def test_the_portal_cannot_read_the_agents_environment(start, monkeypatch):
    monkeypatch.setenv("SECRET", "1234")
    assert "1234" not in repr(start("", "RANK = 0 + 0$ENV(SECRET)").settings)


def test_the_local_file_can_open_guarded_settings(start, tmp_path):
    (tmp_path / "other").write_text("MAX_JOBS = 1")
    layer = f"use FEATURE : StartdCronPeriodic(x, 2m, /bin/x, a b)\ninclude : {tmp_path}/other"
    settings = start("ALLOW_PORTAL_SETTINGS = STARTD_CRON_*, include", layer).settings
    [probe] = settings.probes
    assert (probe.program, probe.arguments, probe.period) == ("/bin/x", ["a", "b"], 120)
    assert (settings.max_jobs, settings.problems) == (1, [])


def test_a_bad_layer_is_refused_and_the_last_good_one_outlives_a_restart(start):
    configuration = start("", "MAX_JOBS = 2")
    send(configuration, "NUM_CPUS = 1\nMAX_JOBS = lots")
    assert configuration.errors[0].startswith("pool:2: MAX_JOBS must be a number")
    assert configuration.layers_refused
    for kept in (configuration.settings, start().settings):
        assert (kept.max_jobs, kept.cpus) == (2, 8)


def test_a_bad_local_edit_keeps_the_last_good_file_and_still_takes_new_layers(start):
    start("NUM_CPUS = 2")
    configuration = start("NUM_CPUS = 3\nSTART = (", "MAX_JOBS = 1")
    assert (configuration.settings.cpus, configuration.settings.max_jobs) == (2, 1)
    assert "local:2: START" in configuration.errors[0]
    assert not configuration.layers_refused


def test_with_nothing_good_to_fall_back_on_the_agent_does_not_start(start):
    with pytest.raises(AgentError, match="local:1: "):
        start("SLOT_TYPE_1 = cpus=9")


def test_a_preset_replaces_a_lower_layers_policy_and_gives_way_to_its_own_layers(start):
    policy = start("POLICY = desktop", "START = false").settings.policy
    assert "KeyboardIdle" in policy["Start"]
    policy = start(
        "START = $(START) && Mine\nSUSPEND = false\nPOLICY = desktop", ""
    ).settings.policy
    assert "KeyboardIdle" in policy["Start"]
    assert (policy["Start"][-7:], policy["SUSPEND"]) == ("&& Mine", "false")


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_a_sound_layer(name):
    assert check_layer(f"POLICY = {name}\nMAX_LOAD = 2.5\nRESERVED_MEMORY = 4GB") == []


@pytest.mark.parametrize("name", HELPERS)
def test_every_predefined_macro_is_an_expression(name):
    assert check_layer(f"PREEMPT = $({name})") == []


def test_a_layers_check_names_every_bad_line():
    text = "START = a >\nMAX_JOB = 2\nif $(IsWindows)\nMEMORY = x\nendif\nRANK = 1 + $(Local)\n"
    found = check_layer(text + "include : /absent\nPYTHON = x\nSLOT_TYPE_1 = cpus=5000")
    assert [(each.line, each.level) for each in found] == [
        *((1, "error"), (2, "warning"), (4, "error")),
        *((6, "warning"), (7, "warning"), (8, "warning")),
    ]


def test_a_layer_that_breaks_one_below_is_blamed():
    [finding] = check_layer("\nLimit = 1 +", ["Limit = 1\nMAX_JOBS = $(Limit)"])
    assert (finding.level, finding.line) == ("error", 2)
    assert check_layer("MAX_JOBS = 1", ["START = ("]) == []


def test_a_layer_that_is_too_large_or_doubles_itself_is_refused():
    doubling = "".join(f"m{n + 1} = $(m{n})$(m{n})\n" for n in range(40)) + "START = $(m40)"
    for text in ("#" * 300_000, doubling):
        assert [each.code for each in check_layer(text)] == ["too-large"]


def test_an_ad_that_the_portal_would_turn_away_is_refused():
    names = " ".join(f"A{n}" for n in range(20))
    text = f'Long = "{"x" * 60_000}"\nSTARTD_ATTRS = {names}\n'
    [finding] = check_layer(text + "".join(f"{name} = $(Long)\n" for name in names.split()))
    assert "over 1 MB" in finding.message


NAMES = [*DEFAULTS, "SLOT_TYPE_1", "NUM_SLOTS_TYPE_1", "MACHINE_RESOURCE_x", "DATASET_x"]
NAMES += [f"STARTD_CRON_x_{part}" for part in ("EXECUTABLE", "ARGS", "ENV", "PERIOD", "SLOTS")]
PIECES = ["x", "1", "0", "-", "/", "%", "=", ",", " ", ":", "(", ")", '"', "1e400", "²", "$(START)"]
PIECES += ["cpus", "GB", "{", "StaticSlots(", "StartdCronPeriodic(", "Desktop_Hours("]
VALUES = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
STARTS = st.sampled_from([*(f"{name} =" for name in NAMES), "use FEATURE :", "use POLICY :", "if"])


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.tuples(STARTS, VALUES).map(" ".join), max_size=4))
def test_whatever_is_wrong_in_a_layer_has_a_line(lines):
    lines = ["STARTD_CRON_JOBLIST = x", "STARTD_CRON_x_EXECUTABLE = x", *lines]
    assert all(1 <= each.line <= len(lines) for each in check_layer("\n".join(lines)))


@pytest.mark.parametrize("name", ["MEMORY", "RESERVED_MEMORY"])
def test_memory_that_was_probably_meant_in_gigabytes_brings_a_warning(name):
    [found] = check_layer(f"{name} = 4")
    assert (found.level, found.line) == ("warning", 1)
    assert f'"{name} = 4GB"' in found.message
    assert check_layer(f"{name} = 4MB") == check_layer(f"{name} = 512") == []


@pytest.mark.parametrize("line", ["MAX_JOBS = 2", "START = true", "POLICY = desktop"])
def test_a_comment_after_a_value_is_named_as_the_cause(line):
    [found] = check_layer(f"{line}  # for now")
    assert "A comment needs a line of its own." in found.message


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("START = KeybordIdle > 600", "KeyboardIdle"),
        ("SLOT1_START = MY.LoadAv < 1", "LoadAvg"),
        ("START = Yes", "true"),
        ("SUSPEND = KeyboardBusy", "$(KeyboardBusy)"),
        ("START = IsBig && TARGET.Owners > 1 && TotalMemory > 1 && RequestGPUs > 0", None),
        ("Owners = 2\nSTARTD_ATTRS = Owners\nSTART = Owners > 1", None),
    ],
)
def test_a_likely_slip_in_a_policy_brings_a_warning(text, meant):
    found = [(each.level, each.message.partition("mean ")[2]) for each in check_layer(text)]
    assert found == ([("warning", f"{meant}?")] if meant else [])


@pytest.mark.parametrize(
    ("preset", "name", "value"),
    [("nights_and_weekends", "WorkdayBeginHour", "8:30"), ("desktop", "StartIdleTime", "15m")],
)
def test_a_bad_value_in_a_preset_is_blamed_on_the_line_that_has_it(preset, name, value):
    (found,) = check_layer(f"POLICY = {preset}\n{name} = {value}")
    assert (found.level, found.line) == ("error", 2)
    assert found.message.startswith(f"{name} must be a number, such as {HELPERS[name]}")


@pytest.mark.parametrize(
    ("line", "codes"),
    [
        ("START = Owner == bob", ["unquoted-text"]),
        ("PREEMPT = Activity =?= Suspended && TARGET.Owner != guest", ["unquoted-text"] * 2),
        ('START = Owner == "bob" || Owner == MachineOwner || Owner =?= undefined', []),
        ('Boss = "bob"\nSTARTD_ATTRS = Boss\nRANK = Owner == Boss', []),
        ("MAX_STARTS_PER_SECOND = 0", ["no-limit"]),
    ],
)
def test_a_value_that_does_not_mean_what_it_seems_to_brings_a_warning(line, codes):
    assert [each.code for each in check_layer(line)] == codes

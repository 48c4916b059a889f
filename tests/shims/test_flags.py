"""What needs no portal: reading flags, the launchers, and the docs' list of flags."""

import re
import subprocess
from importlib import import_module
from pathlib import Path

import pytest

from roost import shims
from roost.client.calls import ads
from roost.shims import console, launchers
from roost.shims.flags import Misuse

DOCS = Path(__file__).parents[2] / "docs" / "condor-commands.md"


def command(name):
    module, _, attribute = shims.COMMANDS[name].partition(".")
    return getattr(import_module(f"roost.shims.{module}"), attribute)


def spellings(name):
    """Each spelling, with the flag that it means."""
    declared = [
        re.sub("[|:]", "", each.split()[0]).split(",")
        for each in [*command(name).flags, "help", "version"]
    ]
    return {spelling: each[0] for each in declared for spelling in each}


@pytest.fixture(autouse=True)
def _no_follower(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))


@pytest.mark.parametrize("name", shims.COMMANDS)
def test_every_unique_prefix_means_its_flag(name):
    known = spellings(name)
    for spelling, flag in known.items():
        for end in range(1, len(spelling) + 1):
            meanings = {known[each] for each in known if each.startswith(spelling[:end])}
            if meanings == {flag} or end == len(spelling):
                assert command(name).read([f"-{spelling[:end]}", "1", "1"]).flags[0].name == flag


@pytest.mark.parametrize("name", shims.COMMANDS)
def test_an_unknown_flag_is_refused_by_name(name, capsys):
    assert shims.main(name, ["-frobnicate", "1"]) == 1
    assert "unrecognized argument -frobnicate" in capsys.readouterr().err
    assert shims.main(name, ["--help"]) == 0
    assert capsys.readouterr().out.startswith(f"Usage: {name} ")


def test_a_doubtful_prefix_is_refused_with_its_meanings():
    with pytest.raises(Misuse, match="-b could be -batch or -better-analyze"):
        command("condor_q").read(["-b"])


def test_the_docs_list_only_flags_that_exist():
    rows = re.findall(r"^\| (`condor_.*?|Those three) \| (.*) \|$", DOCS.read_text(), re.M)
    seen = set()
    for named, flags in rows:
        names = re.findall(r"condor_\w+", named) or ["condor_q"]
        seen.update(names)
        known = {spelling for name in names for spelling in spellings(name)} | {"N", "a"}
        assert set(re.findall(r"`-([\w-]+)", flags)) <= known
    assert seen == set(shims.COMMANDS)


def test_a_terminal_gets_no_control_characters_and_a_pipe_gets_the_text(capsys, monkeypatch):
    console.write("a\x1b[2J\tb\n")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    console.write("a\x1b[2J\tb\n")
    assert capsys.readouterr().out == "a\x1b[2J\tb\na\\x1b[2J\tb\n"


def test_many_ids_are_asked_for_in_parts_and_in_order():
    parts = list(ads._parts([*(f"{n}.1" for n in range(2000, 0, -1)), 7, "7.0"]))
    assert max(map(len, parts)) < 3100
    assert "".join(parts) == "".join("7," if n == 7 else f"{n}.1," for n in range(1, 2001))


def test_a_command_ignores_the_modules_of_the_folder_that_it_runs_in(tmp_path):
    folder = tmp_path / "it's a bin"
    assert len(launchers.write(folder)) == len(launchers.write(folder)) == 14
    (tmp_path / "json.py").write_text("raise SystemExit(9)")
    (tmp_path / "job.log").write_text("")
    done = subprocess.run([folder / "condor_wait", "job.log"], cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"All jobs done.\n")


def test_htcondors_own_programs_are_not_replaced(tmp_path):
    (tmp_path / "condor_q").write_bytes(b"\x7fELF")
    with pytest.raises(FileExistsError, match="condor_q"):
        launchers.write(tmp_path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"\x7fELF"]

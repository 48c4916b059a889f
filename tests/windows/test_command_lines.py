"""The parts of the Windows platform that are only text."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.platforms.windows import commands, environment, paths, programs
from agent.platforms.windows.controls import Controls
from roost import long_paths

SYSTEM = r"C:\Windows\System32"
WORDS = st.lists(st.text(alphabet="a я\"\\&|<>^%!(),;=\t'", max_size=8), max_size=5)
quick = settings(derandomize=True, max_examples=300, deadline=None)


def as_c_reads(line):
    """Microsoft's "Parsing C command-line arguments"."""
    words, word, quoted, at = [], None, False, 0
    while at < len(line):
        slashes = len(line[at:]) - len(line[at:].lstrip("\\"))
        if line[at + slashes : at + slashes + 1] == '"':
            word, at = (word or "") + "\\" * (slashes // 2), at + slashes + 1
            if slashes % 2:
                word += '"'
            elif quoted and line[at : at + 1] == '"':
                word, at = word + '"', at + 1
            else:
                quoted = not quoted
        elif line[at] in " \t" and not quoted:
            words, word, at = words if word is None else [*words, word], None, at + 1
        else:
            word, at = (word or "") + line[at], at + 1
    return words if word is None else [*words, word]


def batch_line(argv, directory=r"C:\job"):
    return commands.prepare(argv, directory, SYSTEM).variables[commands.LINE_VARIABLE]


@quick
@given(WORDS)
def test_a_program_reads_back_exactly_its_arguments(words):
    argv = [r"C:\a b\sim.exe", *words]
    assert as_c_reads(commands.prepare(argv, r"C:\job", SYSTEM).line) == argv


@quick
@given(WORDS)
def test_a_batch_file_can_pass_on_exactly_its_arguments(words):
    argv = [r"C:\a & b\run.bat", *words]
    assert as_c_reads(batch_line(argv)) == argv


@quick
@given(WORDS)
def test_cmd_sees_no_operator_or_separator_outside_quotes(words):
    parts = batch_line([r"C:\a & b\run.cmd", *words]).split('"')
    assert len(parts) % 2
    assert not set("".join(parts[::2])) & set("&|<>^%!(),;=\t")


def test_a_users_text_never_stands_on_cmds_own_line():
    command = commands.prepare([r"C:\job\run.bat", "%PATH%", "!x!"], r"C:\job", SYSTEM)
    assert command.application == rf"{SYSTEM}\cmd.exe"
    assert command.line == rf'"{SYSTEM}\cmd.exe" /d /e:on /v:off /s /c "%ROOST_COMMAND_LINE%"'


@pytest.mark.parametrize("name", ["x.bat", "X.CMD", "x.bat.", "x.bat . "])
def test_every_spelling_of_a_batch_file_is_quoted_for_cmd(name):
    assert batch_line([rf"C:\job\{name}", "a&b"]).endswith(' "a&b"')


def test_a_batch_file_enters_a_share_by_pushd():
    command = commands.prepare([r"\\nas\lab\run.bat"], "//nas/lab/a b", SYSTEM)
    assert command.directory == SYSTEM
    assert command.variables[commands.LINE_VARIABLE].startswith(r'pushd "\\nas\lab\a b" && "\\nas')


@pytest.mark.parametrize(
    ("argv", "directory", "reason"),
    [
        ([r"C:\x.bat", "a\nb"], "C:\\", "line break"),
        ([r"C:\x.bat", "a\rb"], "C:\\", "line break"),
        ([r"C:\x.bat", "a" * 8200], "C:\\", "cmd.exe takes 8,191"),
        ([r'C:\x" & calc & ".bat'], "C:\\", "quotation mark"),
        (["C:\\" + "d\\" * 130 + "x.bat"], "C:\\", "shorter name"),
        ([r"C:\x.exe", "a\0b"], "C:\\", "NUL"),
        ([r"C:\x.exe", "\U0001f426" * 16400], "C:\\", "Windows takes 32,766"),
        ([r"C:\x.exe"], "C:\\" + "d\\" * 130, "shorter path"),
    ],
)
def test_what_windows_cannot_pass_on_is_refused_with_the_reason(argv, directory, reason):
    with pytest.raises(commands.Refused, match=reason):
        commands.prepare(argv, directory, SYSTEM)


def test_scripts_get_their_interpreter():
    def argv(name):
        return commands.with_interpreter(f"C:/job/{name}", ["$x"], "python.exe", "pwsh.exe")

    assert argv("a.PY") == ["python.exe", r"C:\job\a.PY", "$x"]
    assert argv("a.ps1")[-3:] == ["-File", r"C:\job\a.ps1", "$x"]
    assert argv("sim.WINDOWS") == [r"C:\job\sim.WINDOWS", "$x"]


def test_a_jobs_own_variable_wins_in_any_letter_case():
    block = environment.block({"PATH": "usual", "b": "1"}, {"Path": "own", "A": ""})
    assert block == "A=\0b=1\0Path=own\0\0"


@pytest.mark.parametrize("variables", [{"A=B": "1"}, {"": "1"}, {"A": "x\0B=2"}])
def test_a_variable_cannot_smuggle_in_another(variables):
    with pytest.raises(commands.Refused):
        environment.block(variables)


def test_a_job_gets_the_machines_variables_and_none_of_the_agents_own():
    own = {"SYSTEMROOT": r"C:\Windows", "ROOST_JOIN_TOKEN": "secret", "APPDATA": r"C:\Users\x"}
    found = environment.defaults(own, r"D:\jobs\1", r"LAB\roost$")
    assert (found["SystemRoot"], found["APPDATA"]) == (r"C:\Windows", r"D:\jobs\1")
    assert found["USERNAME"] == "roost$"
    assert "secret" not in found.values()


def test_a_sandbox_path_has_no_length_limit():
    assert paths.within("C:/jobs/1", "a/con") == r"\\?\C:\jobs\1\a\con"
    assert paths.within(r"\\nas\lab\1", "") == r"\\?\UNC\nas\lab\1"
    assert long_paths.plain(long_paths.extended("//nas/lab/x")) == r"\\nas\lab\x"


@pytest.mark.parametrize("name", ["out.txt:hidden", "C:/secret", r"a\..\..\secret", "../x"])
def test_a_name_reaches_no_stream_and_nothing_outside(name):
    with pytest.raises(OSError, match="not a name"):
        paths.within(r"C:\jobs\1", name)


def test_a_neighbour_with_a_longer_name_is_not_inside():
    assert paths.is_inside(r"\\?\C:\Jobs\1\out", r"c:\jobs\1")
    assert not paths.is_inside(r"\\?\C:\jobs\12\out", r"C:\jobs\1")


def test_a_crash_code_is_put_into_words():
    assert "0xC0000135: a DLL that it needs is missing" in programs.meaning(-1073741515)
    assert programs.meaning(1) == ""


def test_a_stop_that_comes_before_the_agent_listens_is_kept():
    controls, heard = Controls(), []
    controls.request_stop()
    controls.on_stop(lambda: heard.append("early"))
    controls.on_stop(lambda: heard.append("later"))
    assert heard == ["early"]
    controls.request_stop()
    assert heard == ["early", "later"]

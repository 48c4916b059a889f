import pytest

from .folders import MACHINES, SCRIPT, JobFolder, elf, pe

LINUX = {"linux", "arm"}
WINDOWS = {"windows", "bare-windows"}
ON_WINDOWS = 'requirements = OpSys == "WINDOWS"'


@pytest.fixture
def folder(tmp_path):
    return JobFolder(tmp_path / "job")


def clause(submitted):
    return submitted.job().ad.get("PlatformRequirements")


@pytest.mark.parametrize(
    ("name", "content", "machines"),
    [
        ("sim", elf(), {"linux"}),
        ("sim.exe", elf(183), {"arm"}),
        ("sim", elf(3), {"linux"}),
        ("sim", pe(), WINDOWS),
        ("sim.exe", pe(0x14C), WINDOWS),
        ("sim.exe", pe(0xAA64), set()),
        ("go", SCRIPT, LINUX),
        ("go.bat", SCRIPT, LINUX),
        ("GO.BAT", "@echo off\r\n", WINDOWS),
        ("go.cmd", "", WINDOWS),
        ("go.ps1", "Write-Host 1", {"windows"}),
        ("go.py", "print(1)", {"linux", "windows"}),
        ("go.py", "#!/usr/bin/env python3\n", {"linux", "windows"}),
    ],
)
def test_jobs_go_where_their_executable_runs(folder, name, content, machines):
    submitted = folder.submit(f"executable = {name}", {name: content})
    assert submitted.machines() == machines
    assert submitted.review.findings == []


@pytest.mark.parametrize(
    ("path", "machines"),
    [
        ("/usr/bin/Rscript", LINUX),
        (r"C:\Program Files\R\Rscript.exe", WINDOWS),
        (r"\\server\tools\go.py", {"windows"}),
        ("cmd.exe", WINDOWS),
        ("python3", set(MACHINES)),
        ("run.sh\ntransfer_input_files = run.sh", LINUX),
        ("./run.sh\ntransfer_input_files = ./", LINUX),
    ],
)
def test_a_program_on_the_machines_is_placed_by_its_path(folder, path, machines):
    submitted = folder.submit(f"transfer_executable = false\nexecutable = {path}")
    assert submitted.machines() == machines


def test_each_executable_of_a_step_has_its_own_platform(folder):
    description = "executable = $(program)\nqueue program in (run.sh, go.bat)"
    submitted = folder.submit(description, ["go.bat"])
    assert (submitted.machines(0), submitted.machines(1)) == (LINUX, WINDOWS)


@pytest.mark.parametrize(
    ("requirements", "added"),
    [
        ("Memory > 1", 'TARGET.OpSys == "LINUX" && TARGET.Arch == "X86_64"'),
        ('OpSys == "linux" && Memory > 1', 'TARGET.Arch == "X86_64"'),
        ('TARGET.Arch == "X86_64"', 'TARGET.OpSys == "LINUX"'),
        ('(OpSys == "LINUX") && (Arch == "X86_64")', None),
        ('Arch == "X86_64" && (OpSys == "LINUX" || OpSys == "WINDOWS")', 'TARGET.OpSys == "LINUX"'),
    ],
)
def test_nothing_is_added_that_the_requirements_settle(folder, requirements, added):
    submitted = folder.submit(f"executable = sim\nrequirements = {requirements}", {"sim": elf()})
    assert clause(submitted) == added
    assert submitted.review.findings == []


@pytest.mark.parametrize(
    ("content", "requirements", "words"),
    [
        (elf(), ON_WINDOWS, 'Windows, but "sim" is a Linux program'),
        (pe(), 'requirements = OpSys != "WINDOWS"', 'Linux, but "sim" is a Windows program'),
        (elf(), 'requirements = Arch == "aarch64"', "only on Linux on X86_64"),
    ],
)
def test_a_program_for_the_wrong_system_is_pointed_out(folder, content, requirements, words):
    finding = folder.finding(f"executable = sim\n{requirements}", {"sim": content})
    assert (finding.level, finding.code, finding.line) == ("warning", "wrong-os", 2)
    assert words in finding.message
    assert clause(folder.submit(f"executable = sim\n{requirements}")) is None


def test_requirements_that_differ_between_jobs_are_each_checked(folder):
    description = 'requirements = OpSys == "$(os)"\nqueue os in (LINUX, WINDOWS)'
    assert folder.finding(description).code == "wrong-os"


def test_a_macos_program_is_refused(folder):
    finding = folder.finding("executable = sim", {"sim": b"\xcf\xfa\xed\xfe" + bytes(28)})
    assert (finding.level, finding.code) == ("error", "wrong-os")


def test_a_script_without_a_first_line_is_pointed_out(folder):
    finding = folder.finding("executable = go.sh", {"go.sh": "echo hello\n"})
    assert (finding.level, finding.code) == ("warning", "not-a-program")


def test_one_batch_serves_a_mixed_pool(folder):
    files = {"sim.LINUX": elf(), "sim.WINDOWS": pe(), "sim.c": "int main;"}
    submitted = folder.submit("executable = sim.$$(OpSys)", files)
    assert submitted.review.needed == ["sim.LINUX", "sim.WINDOWS"]
    assert submitted.review.findings == []
    assert submitted.machines() == {"linux"} | WINDOWS
    assert [each.path for each in submitted.staging(on="windows").inputs] == ["sim.WINDOWS"]
    assert submitted.staging(on="linux").executable == "sim.LINUX"


def test_jobs_go_only_where_every_input_has_a_variant(folder):
    files = [
        "go.py",
        "lib/LINUX-X86_64/a.so",
        "lib/LINUX-aarch64/a.so",
        "lib/WINDOWS-aarch64/a.dll",
    ]
    description = "executable = go.py\ntransfer_input_files = lib/$$(OpSys)-$$(Arch)/"
    submitted = folder.submit(description, files)
    assert submitted.machines() == {"linux"}
    assert submitted.sandbox()["a.so"] == "lib/LINUX-X86_64/a.so"
    assert submitted.review.findings == []


def test_an_expression_may_choose_the_executable(folder):
    description = 'executable = $$([ifThenElse(OpSys == "LINUX", "run.sh", "win/go.bat")])'
    submitted = folder.submit(description, ["win/go.bat", "notes.txt"])
    assert submitted.review.needed == ["run.sh", "win/go.bat"]
    assert submitted.machines() == set(MACHINES)


def test_a_system_without_a_variant_is_left_out_with_a_note(folder):
    submitted = folder.submit("executable = sim.$$(OpSys)", {"sim.LINUX": SCRIPT})
    (finding,) = submitted.review.findings
    assert (finding.level, finding.code) == ("note", "missing-variant")
    assert '"sim.WINDOWS"' in finding.message
    assert submitted.machines() == LINUX


def test_an_expression_s_strings_may_reach_into_folders(folder):
    description = 'executable = $$([ifThenElse(Cpus > 2, "big/sim", "small/sim")])'
    submitted = folder.submit(description, {"big/sim": SCRIPT + "#big", "small/sim": SCRIPT})
    assert submitted.sandbox() == {"sim": SCRIPT + "#big"}
    assert submitted.sandbox(on="arm") == {"sim": SCRIPT}


def test_variants_by_another_attribute_are_all_uploaded(folder):
    files = {"sim.avx2": elf(), "sim.sse": elf(), "sim.c": "int main;"}
    submitted = folder.submit("executable = sim.$$(Flavour:sse)", files)
    assert {"sim.avx2", "sim.sse"} <= set(submitted.review.needed)
    assert submitted.machines() == {"linux"}
    assert submitted.staging().executable == "sim.sse"


def test_a_variant_built_for_another_system_is_pointed_out(folder):
    finding = folder.finding("executable = s.$$(OpSys)", {"s.LINUX": elf(), "s.WINDOWS": elf()})
    assert finding.code == "wrong-os"
    assert '"s.WINDOWS" is meant for Windows' in finding.message


@pytest.mark.parametrize(
    ("description", "name"),
    [
        ("executable = none.$$(OpSys)", "none.LINUX"),
        (f"executable = sim.$$(OpSys)\n{ON_WINDOWS}", "sim.WINDOWS"),
        ("executable = none.$$(Flavour)", "none.$$(Flavour)"),
    ],
)
def test_a_name_with_no_usable_variant_is_refused(folder, description, name):
    finding = folder.finding(description, {"sim.LINUX": elf()})
    assert (finding.level, finding.code, finding.line) == ("error", "missing-executable", 1)
    assert name in finding.message


@pytest.mark.parametrize(
    ("files", "code", "words"),
    [
        (["d/12:30.log"], "windows-name", "no ':'"),
        (["d/what?"], "windows-name", "no '?'"),
        (["d/con.txt"], "windows-name", "CON"),
        (["d/LPT1/x"], "windows-name", "LPT1"),
        (["d/end."], "windows-name", "dot or space"),
        (["d/A.txt", "d/a.txt"], "case-clash", '"d/A.txt" and "d/a.txt"'),
        (["d/Sub/x", "d/sub/y"], "case-clash", '"d/Sub" and "d/sub"'),
        (["d/" + "long/" * 52 + "x"], "long-path", "260"),
    ],
)
def test_names_that_windows_cannot_hold_keep_jobs_off_it(folder, files, code, words):
    submitted = folder.submit("executable = go.py\ntransfer_input_files = d", ["go.py", *files])
    (finding,) = submitted.review.findings
    assert (finding.level, finding.code, finding.line) == ("warning", code, 2)
    assert words in finding.message
    assert submitted.machines() == {"linux"}
    assert set(submitted.sandbox()) == {"go.py", *files}


def test_names_that_only_resemble_forbidden_ones_are_fine(folder):
    files = ["go.py", "a:b/console.txt", "a:b/COM10", "a:b/.hidden", "a:b/données & 'x'.txt"]
    submitted = folder.submit("executable = go.py\ntransfer_input_files = a:b/", files)
    assert submitted.machines() == {"linux", "windows"}


def test_an_output_that_windows_cannot_hold_keeps_jobs_off_it(folder):
    submitted = folder.submit("executable = go.py\ntransfer_output_files = aux/x", ["go.py"])
    assert submitted.machines() == {"linux"}


def test_a_windows_program_with_such_a_name_is_refused(folder):
    finding = folder.finding("executable = go.bat\ninput = NUL.txt", ["go.bat", "NUL.txt"])
    assert (finding.level, finding.code) == ("error", "windows-name")


def test_such_a_name_is_only_mentioned_to_jobs_that_need_linux_anyway(folder):
    finding = folder.finding("input = CON", ["CON"])
    assert (finding.level, finding.code) == ("warning", "windows-name")
    assert "only on Linux" in finding.message


def test_such_a_name_in_the_linux_variant_leaves_windows_in(folder):
    files = ["go.py", "LINUX/a:b", "WINDOWS/ab"]
    submitted = folder.submit("executable = go.py\ntransfer_input_files = $$(OpSys)", files)
    assert submitted.machines() == {"linux", "windows"}

"""The logs are written after what those runtimes print."""

import pytest

from portal.jobs import causes

FRAMES = "".join(f"\tat org.lab.Fit.step{n}(Fit.java:{n})\n" for n in range(30))
NODE = """node:internal/fs/utils:347
    throw err;
    ^

Error: ENOENT: no such file or directory, open '/tmp/a 1.txt'
    at Object.openSync (node:fs:590:3)
    at Object.readFileSync (node:fs:458:35)
    at [eval]:1:15 {
  errno: -2,
  syscall: 'open',
  code: 'ENOENT',
  path: '/tmp/a 1.txt'
}

Node.js v18.19.0
"""
GO = """panic: runtime error: index out of range [7] with length 3

goroutine 1 [running]:
main.pick(...)
\t/src/main.go:9
main.(*Run).step(0xc000012345, 0x1)
\t/src/main.go:14 +0x1d
main.main()
\t/src/main.go:20 +0x1d
exit status 2
"""
RUST = """thread 'main' panicked at src/main.rs:2:5:
attempt to divide by zero
note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace
"""


def cause(stderr):
    reason = "\n".join(["It exited with code 1.", *causes.quote(stderr)])
    return causes.evened("exit_code", reason).split("\n")[1:]


@pytest.mark.parametrize(
    ("stderr", "expected"),
    [
        (f"java.io.IOException: bad row 7\n{FRAMES}", ["java.io.IOException: bad row N"]),
        (NODE, ["Error: ENOENT: no such file or directory, open 'PATH'"]),
        (GO, ["panic: runtime error: index out of range [N] with length N"]),
        (RUST, ["attempt to divide by zero"]),
        (
            "Error in f(x) :\n  no memory\nCalls: g\nExecution halted",
            ["Error in f(x) :", "no memory"],
        ),
        ("KeyError: 'a'\ncleaning up", ["KeyError: 'a'", "cleaning up"]),
        ("\x1b[31mdisk full\x1b[0m\r\n\r\n", ["disk full"]),
        ("No such file: 'my data.csv'", ["No such file: 'PATH'"]),
        ("could not convert string to float: 'n/a'", ["could not convert string to float: VALUE"]),
        ("Unable to allocate 7.45 GiB", ["Unable to allocate N B"]),
        ("Fri Dec 25 20:01:02 2026 gave up", ["N:N:N gave up"]),
        ("No module named 'numpy'", ["No module named 'numpy'"]),
        ("", []),
    ],
)
def test_a_cause_is_the_line_that_names_the_error(stderr, expected):
    assert cause(stderr) == expected


def test_a_hold_for_memory_has_one_cause_whatever_was_measured():
    one = causes.evened("over_memory", "It outgrew its request_memory of 1 GB. Set it to 2048MB.")
    other = causes.evened("over_memory", "It outgrew its request_memory of 64 MB, reaching 80 MB.")
    assert one == other != causes.evened("over_disk", "It outgrew its request_disk of 1 GB.")


def test_the_longest_cause_fits_postgresqls_index():
    line = "\U0001f600" * 5000
    longest = causes.evened("held_by_policy", f"{line}\nError: {line}\n{line}")
    assert len(longest.encode()) < 2600

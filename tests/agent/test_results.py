import os

import pytest

from roost.protocol import Checkpoint, Checkpointing, Outcome, Stop


def test_new_and_changed_files_at_the_top_come_back(machine):
    files = {"changed": "old", "same": "s", "deleted": "d", "sub/input": "i"}
    ended = machine.run("printf new >changed; touch .hidden empty; rm deleted", files)
    assert machine.outputs(ended) == {"changed": b"new", ".hidden": b"", "empty": b""}
    assert ended.notices == []


def test_folders_with_news_are_named_as_left_behind(machine):
    files = {"touched/a": "a", "untouched/a": "a"}
    ended = machine.run("mkdir res; echo r >res/r; echo b >touched/a", files)
    [notice] = ended.notices
    assert ("res/" in notice, " touched/" in notice, "untouched" in notice) == (True, True, False)
    assert ended.outputs == []


def test_everything_new_comes_back_when_the_claim_reaches_into_folders(machine):
    script = "mkdir -p a/b hollow; echo 1 >a/b/w; echo 2 >in/new"
    ended = machine.run(script, {"in/old": "o"}, directories=["given"], new_folders=True)
    assert machine.outputs(ended) == {"a/b/w": b"1\n", "in/new": b"2\n"}
    assert ended.directories == ["hollow"]


def test_a_crash_returns_what_exists_and_lists_what_is_missing(machine):
    script = "mkdir -p res/deep res/none; echo d >res/deep/d; touch other; echo why >&2; kill -9 $$"
    ended = machine.run(script, outputs=["res", "res/deep/d", "absent", "*.txt"])
    assert (ended.outcome, ended.signal, ended.stderr.data) == (Outcome.EXITED, 9, b"why\n")
    assert [file.path for file in ended.outputs] == ["res/deep/d"]
    assert (ended.directories, ended.missing) == (["res/none"], ["absent", "*.txt"])


def test_an_empty_list_returns_nothing_and_a_dot_everything(machine):
    assert machine.run("touch a", outputs=[]).outputs == []
    ended = machine.run("mkdir d; touch d/a", outputs=["."])
    assert machine.outputs(ended).keys() == {"job", "d/a"}


def test_an_output_keeps_its_exec_bit(machine):
    ended = machine.run("touch a b; chmod +x a")
    assert {file.path: file.executable for file in ended.outputs} == {"a": True, "b": False}


def test_large_results_are_uploaded_and_then_removed(machine):
    ended = machine.run("seq 700000 >big; cp big twin; seq 20000; echo s >small")
    big = "".join(f"{n}\n" for n in range(1, 700_001)).encode()
    assert machine.outputs(ended) == {"big": big, "twin": big, "small": b"s\n"}
    assert {file.path for file in ended.outputs if file.content.data} == {"small"}
    assert machine.stdout(ended).split() == [str(n) for n in range(1, 20_001)]
    machine.wait(lambda: not list(machine.execute.glob("*/private/results/*")))


def test_many_small_files_do_not_swell_the_report(machine):
    ended = machine.run("for n in $(seq 100); do seq $n 6000 >f$n; done")
    assert sum(len(file.content.data or b"") for file in ended.outputs) <= 2**20
    assert [text.split()[0] for text in machine.outputs(ended).values()] == [
        file.path[1:].encode() for file in ended.outputs
    ]
    assert len(ended.outputs) == 100


def test_results_that_the_portal_refuses_fail_the_attempt_with_its_words(rig):
    rig.start()
    rig.portal.refusing_uploads = True
    ended = rig.run("seq 20000 >big; echo s >small; echo out")
    assert (ended.outcome, "quota" in ended.message) == (Outcome.OUTPUT_FAILED, True)
    assert (rig.outputs(ended), rig.stdout(ended)) == ({"small": b"s\n"}, "out\n")


@pytest.mark.parametrize("listed", [None, ["out", "up/secret", "pipe", "inner", "../x", "/"]])
def test_links_and_devices_bring_back_nothing_from_outside(machine, listed):
    folder = machine.mailbox()
    (folder / "secret").write_text("secret")
    script = f"ln -s {folder}/secret out; ln -s {folder} up; mkfifo pipe; ln -s data inner"
    ended = machine.run(script, {"data": "fine"}, outputs=listed)
    assert machine.outputs(ended) == {"inner": b"fine"}
    assert ended.missing == [name for name in listed or [] if name != "inner"]
    assert "out (a link" in ended.notices[0]
    assert "pipe (not a plain file)" in ended.notices[0]
    assert (folder / "secret").exists()


def test_a_name_that_is_not_utf8_comes_back_escaped(machine):
    assert list(machine.outputs(machine.run(r"touch $(printf 'caf\351')"))) == ["caf%E9"]


def test_a_job_that_writes_to_its_input_harms_no_other(machine):
    files = {"small": "s", "large": os.urandom(400_000)}
    before = machine.stdout(machine.run("cksum small large", files))
    machine.run("echo more >>small; echo more >>large", files)
    assert machine.stdout(machine.run("cksum small large", files)) == before


def test_each_job_gets_a_fresh_sandbox_whatever_the_last_one_left(machine):
    deep = "import os\nfor _ in range(1500): os.mkdir('deep'); os.chdir('deep')"
    assert machine.run(files={"a.py": deep}, executable="a.py", new_folders=True).exit_code == 0
    machine.run("mkdir -p a/b; touch a/b/c; chmod 0 a/b a")
    machine.run('rm -rf "$PWD"', outputs=["absent"])
    machine.run("touch litter; chmod 777 .")
    ended = machine.run("stat -c %a .; ls -A")
    assert machine.stdout(ended).split() == ["700", ".job.ad", ".machine.ad", "job"]
    machine.wait(lambda: not list(machine.execute.glob("*/private/*/*")) + machine.sandboxes())


def checkpoints(machine, claim):
    found = [each for each in machine.portal.heard(Checkpoint) if each.attempt == claim.attempt]
    return {each.number: machine.outputs(each) for each in found}


def test_a_job_checkpoints_by_its_exit_code_and_goes_on_in_place(machine):
    script = (
        "n=$(($(cat n || echo 0) + 1)); echo $n | tee n; seq $n 20000 >big; [ $n = 3 ] || exit 85"
    )
    claim = machine.offer(script, checkpointing=Checkpointing(exit_code=85))
    ended = machine.end_of(claim)
    assert (ended.exit_code, machine.stdout(ended)) == (0, "1\n2\n3\n")
    last = checkpoints(machine, claim)[2]
    assert (last["n"], last["big"][:2]) == (b"2\n", b"2\n")


def test_a_restored_checkpoint_covers_the_inputs_and_comes_back(machine):
    ended = machine.run("cat n", {"n": "0"}, restored=[machine.file("n", "7")])
    assert (machine.stdout(ended), machine.outputs(ended)) == ("7", {"n": b"7"})


def test_a_missing_checkpoint_file_ends_the_attempt(machine):
    ended = machine.run("exit 85", checkpointing=Checkpointing(exit_code=85, files=["state"]))
    assert (ended.outcome, "state" in ended.message) == (Outcome.OUTPUT_FAILED, True)


def test_a_job_that_is_asked_to_leave_can_save_its_work(machine):
    script = "trap 'echo saved >state; exit' TERM; echo ready; sleep 60 & wait"
    claim = machine.begin(script, checkpointing=Checkpointing(on_evict=True))
    machine.portal.tell(Stop(attempts=[claim.attempt]))
    assert machine.end_of(claim).outputs == []
    assert checkpoints(machine, claim) == {1: {"state": b"saved\n", "_condor_stdout": b"ready\n"}}

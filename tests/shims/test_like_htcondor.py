"""The sitting in htcondor/session.txt gives what it gave on the real HTCondor."""

import difflib
import json
import re

from tests.shims.htcondor import record

# Roost says at once that no machine fits, where HTCondor lets the job wait in silence.
_NO_MACHINE_FITS = re.compile(r"WARNING: .*(No machine|None of).*\n")


def _shown(answer):
    return [f"{line}|" for part in answer for line in str(part).split("\n")]


def test_every_command_answers_as_htcondor_did(condor):
    files, lines = record.read_session()
    record.lay_out(files, condor.folder)
    expected = json.loads(record.RECORDED.read_text("utf-8"))["answers"]
    assert [row[0] for row in expected] == [line for line in lines if line[0] != "@"]
    differences, recorded = [], iter(expected)
    for line in lines:
        if answer := record.perform(line, condor.run, record.USER, condor.pool.wait_until):
            answer[2] = _NO_MACHINE_FITS.sub("", answer[2])
            ours, theirs = record.evened(line, answer, condor.folder), next(recorded)[1:]
            if ours != theirs:
                lines = difflib.unified_diff(_shown(theirs), _shown(ours), lineterm="", n=0)
                differences += [
                    f"$ {line}",
                    *list(lines)[2:],
                    *_shown(answer)[:4] * (line[0] == "~"),
                ]
    assert not differences, "\n".join(differences)

import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from roost import Client, login
from roost.cli import main, output, results
from roost.client import receipts, watching
from tests.cli.fake_portal import HANG_UP, Raw, batch, in_turn, page

COMMANDS = ["q", "q 7", "why 7.0", "status", "wait 7", "fetch 7", "tail 7.0", "tail -f 7.0"]
COMMANDS += ["hold 7", "release 7", "rm 7", "rerun 7", "edit 7 a=1", "submit job.sub"]
COMMANDS += ["check job.sub"]
ESCAPE = "\x1b]0;title\x07\x9b2J\r\u202e"


@pytest.fixture
def job(roost):
    Path("run.sh").write_text("#!/bin/sh\n")
    Path("unused.dat").write_text("large")
    Path("job.sub").write_text("executable = run.sh\narguments = $(word:none)\nqueue 2\n")


@pytest.fixture
def accepting(portal):
    queued = {"batch": 7, "jobs": 2, "findings": [], "created": batch()["created"]}
    portal.routes |= {"blobs/missing": {"sha256s": []}, "folders/": {"id": "f"}, "batches/": queued}
    return portal


def bodies(portal, route):
    return [json.loads(asked.body) for asked in portal.asked if asked.route == route]


def refusal(roost, command):
    done = roost(*command.split(), "--json", status=2)
    assert done.stdout == ""
    return done.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_a_refusal_exits_2_and_names_its_cause(roost, job, portal, monkeypatch, command):
    monkeypatch.setattr(watching, "FIRST_CONTACT_SECONDS", 0)
    answers = {
        "The token is revoked.": Raw(401, b'{"detail": "The token is revoked.", "code": "a"}'),
        "not a Roost portal": Raw(200, b"<html>"),
        "404": Raw(404, b"<html>"),
        "points to /login": Raw(302, headers={"Location": "/login"}),
        "Its log has the cause": Raw(500),
        "is down": Raw(502),
    }
    for cause, portal.routes["*"] in answers.items():
        assert cause in refusal(roost, command)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("ROOST_URL", url)
        assert f"{url}: Connection refused" in refusal(roost, command)
    monkeypatch.delenv("ROOST_URL")
    assert "roost login" in refusal(roost, command)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("rm 7.x", "not an ID"),
        ("rm", "Name a batch"),
        ("why ٧", "not an ID"),
        ("q 7.1.2", "not an ID"),
        ("wait 7.1", "Name its batch"),
        ("wait 7 --timeout nan", "number of seconds"),
        ("edit 7 memory", "NAME=VALUE"),
        ("submit absent.sub", "absent.sub"),
        ("submit ..", "no .sub or .dag file"),
        ("submit job.sub other.sub", "NAME=VALUE"),
        ("submit", "Standard input is empty"),
        ("submit run.sh", "run.sh"),
        ("login ftp://127.0.0.1 --token x", "not a portal's address"),
    ],
)
def test_a_mistake_is_refused_before_the_portal_is_asked(roost, job, portal, command, cause):
    assert cause in refusal(roost, command)
    assert portal.asked == []


def test_a_dry_run_needs_no_portal_and_reads_settings_and_standard_input(roost, job):
    def arguments(*words, **options):
        printed = roost("submit", *words, "--dry-run", "--json", **options).stdout
        return [each["arguments"] for each in json.loads(printed)["jobs"]]

    assert arguments("job.sub", "word=a") == arguments("word=a", "job.sub") == [["a"], ["a"]]
    assert arguments("-", input=Path("job.sub").read_text()) == [["none"], ["none"]]
    assert arguments("word=b", input=Path("job.sub").read_text()) == [["b"], ["b"]]


def test_submit_sends_only_what_is_named_and_repeats_its_key(roost, job, accepting):
    accepting.routes["batches/"] = in_turn(HANG_UP, accepting.routes["batches/"])
    assert json.loads(roost("submit", "job.sub", "--json").stdout) == {"batch": 7, "jobs": 2}
    assert [file["path"] for file in bodies(accepting, "folders/")[0]["files"]] == ["run.sh"]
    first, second = (each.headers["Idempotency-Key"] for each in accepting.asked[-2:])
    assert first == second


def test_any_text_serves_as_a_key(roost, job, accepting):
    roost("submit", "job.sub", "--key", "ключ 1")
    assert accepting.asked[-1].headers["Idempotency-Key"] == "%D0%BA%D0%BB%D1%8E%D1%87%201"


def test_submit_records_outside_places_under_the_batchs_own_number(job, accepting):
    with Client() as client:
        queued = client.submit(text="executable = run.sh\noutput = ../$(Cluster).out\nqueue")
    receipt = receipts.load(receipts.place(accepting.url, 7, queued.created))
    assert receipt.outside == [bytes(Path.cwd().parent / "7.out")]


def test_a_run_of_submits_offers_a_folder_again_only_when_it_changes(job, accepting):
    with Client() as client:
        client.submit("job.sub")
        client.submit("job.sub", {"word": 2})
        assert len(bodies(accepting, "folders/")) == 1
        Path("run.sh").write_text("#!/bin/SH\n")
        client.submit("job.sub")
    assert len(bodies(accepting, "folders/")) == 2


def test_check_gives_findings_as_json_and_exits_2_on_errors(roost, job, portal):
    portal.routes["fit/"] = {"findings": [], "machines": {"fit": 2, "total": 3}}
    assert "2 of 3 machines" in roost("check", "job.sub").stdout
    done = roost("check", "--json", input="executable = run.sh\nrequest_CPUS>3\nqueue", status=2)
    checked = json.loads(done.stdout)
    assert checked["machines"] == {"fit": 0, "total": 3}
    assert checked["findings"][0].items() >= {"level": "error", "line": 2}.items()
    assert "request_CPUS" in done.stderr


def test_a_stored_login_is_used_but_never_sent_to_another_portal(roost, portal, monkeypatch):
    portal.routes |= {"me/": {"username": "alice"}, "batches/": page([])}
    monkeypatch.delenv("ROOST_URL")
    monkeypatch.delenv("ROOST_TOKEN")
    assert "as alice" in roost("login", f"{portal.url}/queue/", input="secret\r\n").stdout
    assert roost("q", "--json").stdout == "[]\n"
    assert portal.asked[-1].headers["Authorization"] == "Bearer secret"
    login.save("http://127.0.0.1:1", "other")
    monkeypatch.setenv("ROOST_URL", portal.url)
    assert "no token" in refusal(roost, "q")
    roost("login", portal.url, "--same-token")
    assert login.load() == (portal.url, "other")
    roost("logout")
    assert login.load() is None


def test_logout_revokes_the_token_in_use_and_says_which(roost, portal, monkeypatch):
    portal.routes["tokens/current/"] = Raw(204)
    login.save(portal.url, "stored")
    assert "in ROOST_TOKEN is revoked" in roost("logout", "--revoke").stdout
    assert login.load() == (portal.url, "stored")
    monkeypatch.delenv("ROOST_TOKEN")
    assert "stored login's token is revoked" in roost("logout", "--revoke").stdout
    assert login.load() is None
    sent = [each.headers["Authorization"] for each in portal.asked]
    assert sent == ["Bearer token", "Bearer stored"]


def test_a_list_is_read_to_its_end_from_this_portal_alone(roost, portal):
    first = {"results": [batch(batch=9)], "next": "http://127.0.0.1:1/api/v1/batches/?after=9"}
    portal.routes["batches/"] = lambda asked: page([batch()]) if "after" in asked.query else first
    assert [row["batch"] for row in json.loads(roost("q", "--json").stdout)] == [7, 9]


@pytest.mark.parametrize("rows", [[], [("", None)]])
def test_a_table_with_nothing_in_it_is_its_headings(capsys, rows):
    output.table(("ID", "WHY"), rows)
    assert capsys.readouterr().out == "ID  WHY\n"


def test_no_webhooks_is_said_in_words(roost, portal):
    portal.routes["*"] = {"webhooks": [], "hosts": []}
    told = roost("webhook").stdout
    assert "no webhooks" in told
    assert "No host is allowed" in told


def test_users_text_cannot_steer_the_terminal(roost, portal, capsys):
    row = batch(name=ESCAPE, idle=1, reason=f"two\nlines{ESCAPE}", batches=2, latest=9)
    portal.routes["queue/"] = page([row])
    portal.routes["batches/7/jobs/"] = page([{"job": "7.0", "state": "held", "reason": ESCAPE}])
    portal.routes["batches/7/"] = batch(
        age_seconds=1, remarks=[{"kind": "barred", "message": ESCAPE}]
    )
    portal.routes["jobs/7.0/why/"] = {"code": "a", "message": ESCAPE}
    portal.routes["hold/"] = Raw(400, json.dumps({"detail": ESCAPE, "code": "a"}).encode())
    printed = [roost(*each.split()).output for each in ("q", "q 7", "why 7.0")]
    results._show([ESCAPE.replace("\r", "").encode()])
    for text in [*printed, refusal(roost, "hold 7"), capsys.readouterr().out]:
        assert "title" in text
        assert text.replace("\n", "").isprintable()
    assert printed[0].count("\n") == 2
    assert "7..9 (2)" in printed[0]


def test_columns_line_up_under_wide_characters(roost, portal):
    rows = [batch(name=name, batches=1, latest=7) for name in ("日本語", "abcdef")]
    portal.routes["queue/"] = page(rows)
    _, plain, wide = roost("q").stdout.splitlines()
    assert wide.replace("日本語", "abcdef") == plain


def test_a_reader_that_leaves_early_causes_no_traceback(portal):
    portal.routes["*"] = page([{"job": f"7.{n}", "state": "idle"} for n in range(20_000)])
    command = [sys.executable, "-c", "from roost.cli import main; main()", "q", "7"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_help_and_a_dry_run_import_nothing_heavy(job):
    program = (
        "import sys; from roost.cli import main\n"
        "for words in (['--help'], ['submit', 'job.sub', '--dry-run']):\n"
        "    main(words, standalone_mode=False)\n"
        "print(sorted({'django', 'portal', 'requests', 'rich'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("\n[]\n")


def test_the_manual_names_every_command_and_option():
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    for name, command in main.commands.items():
        assert f"roost {name}" in manual
        for option in [] if name == "up" else command.params:
            assert not option.opts[-1].startswith("--") or option.opts[-1] in manual

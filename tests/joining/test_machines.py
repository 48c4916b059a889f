"""Real agents that wait for approval, are cloned, are lent, or are examined."""

import json
import shutil
import signal
from contextlib import contextmanager

import msgspec
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from roost import protocol
from tests.joining import servers
from tests.joining.steps import (
    PLAIN,
    arrival,
    doctor,
    faults,
    finished,
    identity,
    join,
    join_token,
    joining_faults,
    says,
    start_agent,
    submit,
    works_through_a_proxy,
)


@pytest.fixture(scope="module")
def pool(shared_pool):
    return shared_pool


def refused(pool, name):
    return [each for each in pool.get("refused-joins/")["results"] if each["name"] == name]


def listed(pool):
    return {each["name"]: each for each in pool.get("machines/")["results"]}


def copy_state(pool, name, to):
    shutil.copytree(pool.root / f"{name}.state", pool.root / f"{to}.state")


def start_jobs_that_wait(pool, name, count=2):
    """Each start leaves a file in the mailbox. They end once it has a file named "go"."""
    box = pool.mailbox()
    script = f"mktemp -p {box} run.XXXXXX; until [ -e {box}/go ]; do sleep 0.05; done"
    batch = submit(pool, script, f'requirements = Machine == "{name}"\nqueue {count}')
    pool.wait_until(lambda: len(list(box.iterdir())) == min(count, 2), "the jobs' start")
    return batch, box


def test_an_admin_approves_and_denies_machines_on_a_live_page(pool, page):
    from playwright.sync_api import expect

    page.goto(pool.sign_in_link())
    page.goto(f"{pool.url}/machines/")
    token, invitation = join_token(pool, needs_approval=True), pool.root / "desk.state/join.json"
    invitation.parent.mkdir()
    invitation.write_text(json.dumps({"portal": pool.url, "token": token}))
    desk = start_agent(pool, "desk")
    stranger = start_agent(pool, "<i>stranger", "--portal", pool.url, "--token", token, state="s")
    expect(page.get_by_text("2 machines wait for approval")).to_be_visible()
    page.get_by_role("link", name="Review").click()
    code = page.get_by_role("row").filter(has_text="desk").locator("code").inner_text()
    says(pool, desk, f"waits for an admin's approval, with the code {code}")

    page.get_by_role("button", name="Deny <i>stranger").click()
    page.get_by_role("dialog").get_by_role("button", name="Deny").click()
    assert (stranger.wait(), "An admin denied" in stranger.output()) == (2, True)
    expect(page.locator("#refused")).to_contain_text("<i>stranger")
    page.get_by_role("button", name="Approve desk").click()
    arrival(pool, "desk")
    assert token not in invitation.read_text() + json.dumps(identity(pool, "desk"))

    page.get_by_role("button", name="Clear the list").click()
    expect(page.locator("#refused")).not_to_contain_text("stranger")
    page.goto(f"{pool.url}/machines/{listed(pool)['desk']['id']}/")
    expect(page.locator("#machine-facts")).to_contain_text("Passed")
    desk.stop()


@pytest.mark.parametrize("config", ["", PLAIN], ids=["confined", "plain"])
def test_a_machine_advertises_its_self_test(pool, config):
    name = f"tested{len(config)}"
    agent = pool.add_agent(name, config + "CONTAINER_RUNTIMES =")
    ad = listed(pool)[name]["ad"]
    results = [ad[f"SelfTest{name}"] for name in ("Transfer", "Start", "Suspend", "Kill")]
    assert (results, ad["SelfTestPassed"], ad["HasPython"]) == (["passed"] * 4, True, True)
    assert ad["SelfTestIdleSensing"] in ("passed", "unavailable")
    agent.stop()


@pytest.mark.postgres
def test_a_clone_is_refused_shares_no_job_and_can_join_as_itself(pool):
    original = join(pool, "imaged")
    batch, box = start_jobs_that_wait(pool, "imaged", 3)
    copy_state(pool, "imaged", "clone")
    clone = start_agent(pool, "imaged", state="clone")
    assert clone.wait() == 2
    assert "disk image is cloned" in clone.output()
    [told] = refused(pool, "imaged")
    assert (told["code"], "name of its own" in told["message"]) == ("clone", True)

    clone = join(pool, "second", state="clone")
    (box / "go").touch()
    assert [job["attempts"] for job in finished(pool, batch)] == [1, 1, 1]
    assert len(list(box.glob("run.*"))) == 3
    assert "No link" not in original.output()
    original.stop(), clone.stop()


def test_a_clone_is_found_though_the_original_is_off(pool):
    original = join(pool, "golden")
    original.kill()
    copy_state(pool, "golden", "late")
    original.start()
    says(pool, original, "Connected", 2)
    original.stop()
    assert refused(pool, "golden") == []
    assert start_agent(pool, "golden", state="late").wait() == 2
    assert [each["code"] for each in refused(pool, "golden")] == ["clone"]


def test_an_original_that_slept_takes_its_identity_back_from_a_copy(pool):
    credential = "c" * 32
    enrol = protocol.Enrol(token=pool.join_token, name="sleeper", credential=credential)
    assert pool.request("POST", protocol.ENROL_PATH, data=msgspec.json.encode(enrol)).ok

    @contextmanager
    def hello(host, starts):
        url = pool.url.replace("http", "ws") + protocol.SOCKET_PATH
        headers = {"Authorization": f"Bearer {credential}"}
        lineage = protocol.Lineage(host=host, hardware=host, starts=starts, count=len(starts))
        advert = protocol.Advert(ad={}, slots=[], runs_anyone=False)
        with connect(url, additional_headers=headers, proxy=None) as socket:
            said = protocol.Hello(advert=advert, attempts=[], lineage=lineage)
            socket.send(msgspec.json.encode(said))
            yield socket, socket.recv(30)

    with hello("copy", ["first", "second"]) as (copy, _):
        with hello("dead", ["other"]):  # it never answers, so it proves nothing
            pass
        with hello("original", ["first"]) as (original, roll_call):
            assert refused(pool, "sleeper") == []
            original.send(roll_call)
            assert json.loads(original.recv(30))["type"] == "welcome"
        with pytest.raises(ConnectionClosed) as closed:
            list(copy)
    assert closed.value.rcvd.code == protocol.CLOSE_REPLACED
    assert "on original keeps it" in refused(pool, "sleeper")[0]["message"]


def test_a_clone_that_looks_like_the_same_hardware_is_found_by_the_roll_call(pool):
    original = join(pool, "twin")
    (pool.root / "twin.state").rename(pool.root / "held.state")
    copy_state(pool, "held", "twin")
    assert start_agent(pool, "twin").wait() == 2
    assert [each["code"] for each in refused(pool, "twin")] == ["clone"]
    assert "No link" not in original.output()
    original.kill()


def test_a_restart_is_no_clone_though_the_old_socket_is_still_open(pool):
    """As after a power cut, on a disk that is also rolled back at each boot."""
    frozen = join(pool, "rebooted")
    frozen.send(signal.SIGSTOP)
    state = pool.root / "rebooted.state"
    state.rename(pool.root / "before.state")
    copy_state(pool, "before", "rebooted")
    again = start_agent(pool, "rebooted")
    says(pool, again, "Connected", 2)  # the two share a log
    frozen.kill()
    assert refused(pool, "rebooted") == []
    again.stop()


def test_a_lent_node_works_leaves_and_may_come_back(pool):
    token = join_token(pool, max_uses=1)
    box = pool.mailbox()
    script = f"touch {box}/$1; until [ -e {box}/go ]; do sleep 0.05; done; echo $1"
    batch = submit(pool, script, 'requirements = Machine == "lent"\nqueue 3')
    flags = ("--portal", pool.url, "--token", token, "--exit-when-idle", "1.5")
    node = start_agent(pool, "lent", *flags)
    pool.wait_until(lambda: len(list(box.iterdir())) == 2)
    idler = start_agent(pool, "idler", *flags[:2], "--token", pool.join_token, *flags[4:])
    assert idler.wait() == 0  # so more than the idle time has passed for the busy one too
    (box / "go").touch()
    assert node.wait() == 0
    jobs = pool.get(f"batches/{batch}/jobs/")["results"]
    assert {(job["state"], job["attempts"], job["machine"]) for job in jobs} == {
        ("completed", 1, "lent")
    }
    assert not {"lent", "idler"} & listed(pool).keys()

    batch = submit(pool, "true", 'requirements = Machine == "lent"\nqueue')
    node.start()
    assert node.wait() == 0
    assert finished(pool, batch)


def test_a_lent_node_that_is_killed_loses_no_job_and_is_forgotten(unstarted_pool):
    pool = unstarted_pool
    pool.start_portal(ROOST_LEASE_SECONDS="2")
    first = join(pool, "node", "--exit-when-idle", 600)
    batch, box = start_jobs_that_wait(pool, "node", 1)
    first.kill()
    (box / "go").touch()
    second = join(pool, "node", "--exit-when-idle", 600, state="next")
    finished(pool, batch)
    second.kill()
    pool.wait_until(lambda: not listed(pool), "an empty list of machines")


def test_the_doctor_passes_a_good_machine_and_uses_up_nothing(pool):
    token = join_token(pool, max_uses=1)
    found = doctor(pool, "--portal", pool.url, "--token", token, "--name", "checked")
    assert faults(found) == {}
    assert {"connection", "clock", "websocket", "token", "start", "suspend", "kill"} <= found.keys()
    assert not (pool.root / "doctor.state").exists()

    agent = start_agent(pool, "checked", "--portal", pool.url, "--token", token)
    arrival(pool, "checked")
    found = doctor(pool, state="checked")
    assert (found["enrolment"][0], found["transfer"][0], faults(found)) == (True, True, {})
    assert "an agent is running" in found["state folder"][1]
    assert "No link" not in agent.output()

    assert "used up" in joining_faults(pool, pool.url, token, name="other")["token"]
    assert "is taken" in joining_faults(pool, pool.url, pool.join_token, name="checked")["name"]
    agent.stop()


def test_a_machine_waits_for_approval_across_a_restart_and_the_doctor_says_so(pool):
    token = join_token(pool, needs_approval=True)
    agent = start_agent(pool, "patient", "--portal", pool.url, "--token", token)
    says(pool, agent, "waits for an admin")
    assert "approve_machine" in joining_faults(pool, None, None, state="patient")["approval"]
    agent.stop()
    agent = start_agent(pool, "patient")
    pool.manage("approve_machine", "patient")
    arrival(pool, "patient")
    agent.stop()


def test_polls_transfers_and_the_socket_go_through_the_environments_proxy(pool):
    routes = (protocol.POLL_PATH, f"{protocol.BLOBS_PATH}/missing")
    expected = {"CONNECT PORTAL", *(f"POST http://PORTAL{route}" for route in routes)}
    assert expected <= works_through_a_proxy(pool, by_flag=False)


def test_the_doctor_names_a_proxy_that_is_in_the_way(pool):
    port = int(pool.url.rpartition(":")[2])
    asked = (pool, f"http://{servers.PROXIED_HOST}:{port}", pool.join_token)
    with servers.proxy(port, "lab:right", tunnels=False) as proxy:
        wrong, right = (proxy.url.replace("//", f"//lab:{word}@") for word in ("wrong", "right"))
        words = joining_faults(*asked, proxy=wrong)["proxy"]
        assert ("407" in words, "wrong" in words) == (True, False)
        assert "CONNECT" in joining_faults(*asked, proxy=right)["websocket"]
    assert "refused" in joining_faults(*asked, proxy=right)["proxy"]


def about(protocols):
    said = protocol.About(protocols=protocols, version="9", time=0, pins=[])
    return 200, {}, msgspec.json.encode(said)


@pytest.mark.parametrize(
    ("answer", "check", "verdict", "words"),
    [
        ((200, {}, b"<html>"), "portal", False, "no Roost portal"),
        ((502, {}, b""), "connection", False, "502"),
        (about([protocol.VERSION + 1]), "protocol", False, "Upgrade the agent"),
        (about([protocol.VERSION]), "clock", None, "ahead of"),
        (None, "certificate", False, "token pins"),
    ],
    ids=["other site", "portal down", "protocol", "clock", "certificate"],
)
def test_the_doctor_names_what_is_wrong_at_the_address(pool, answer, check, verdict, words):
    context = None if answer else servers.Issuer(pool.root).context()
    with servers.site(lambda path: answer or (404, {}, b""), context) as server:
        assert words in joining_faults(pool, server.url, pool.join_token, verdict=verdict)[check]


def test_the_doctor_names_a_state_folder_that_cannot_be_used(pool):
    (pool.root / "file.state").touch()
    assert "Not a directory" in faults(doctor(pool, state="file"))["state folder"]

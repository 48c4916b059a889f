from collections import Counter

import pytest

from portal.pool.models import Limit, UserGroup, UserShare


def cores(machine):
    return Counter(claim.owner for claim in machine.claims)


def named(rows):
    return {row["name"]: row for row in rows}


def test_a_cap_holds_at_once_and_lifting_it_keeps_the_weight(sim, call):
    call("patch", "sharing/users/ALICE/", {"max_cores": 2, "weight": 3})
    machine = sim.machine(cpus=4)
    sim.submit("queue 10")
    assert len(machine.claims) == 2
    assert call("patch", "sharing/users/alice/", {"max_cores": None})["weight"] == 3
    assert len(machine.claims) == 4


def test_usage_cores_and_waiting_jobs_are_counted_for_users_groups_and_limits(sim, call, bob):
    call("patch", "sharing/groups/physics/", {"add": ["Alice"]})
    call("patch", "sharing/limits/DB/", {"max_running": 4})
    sim.machine(cpus=4)
    sim.submit("concurrency_limits = db:2, mail\nqueue 7")
    sim.submit("queue 3", user=bob)
    sim.wait(3600, step=3600)
    found = call("get", "sharing/")
    users, (physics,) = named(found["users"]), found["groups"]
    for row, waiting in ((users["alice"], 5), (physics, 5), (users["bob"], 1)):
        assert (row["cores"], row["waiting"], row["usage_fraction"]) == (2, waiting, 0.5)
        assert row["usage_core_hours"] == pytest.approx(1.97, abs=0.01)
    assert (users["alice"]["groups"], users["admin"]["cores"]) == (["physics"], 0)
    limits = [(r["name"], r["defined"], r["running"], r["waiting"]) for r in found["limits"]]
    assert limits == [("db", True, 4, 5), ("mail", False, 2, 5)]


def test_a_user_sees_only_their_own_share_and_groups(sim, call, visit, bob):
    call("patch", "sharing/groups/physics/", {"add": ["bob"]})
    call("patch", "sharing/groups/chemistry/", {"add": ["alice"]})
    sim.submit("concurrency_limits = private\nqueue")
    found = call("get", "sharing/", user=bob)
    assert [list(named(rows)) for rows in found.values()] == [["bob"], ["physics"], []]
    page = visit("/sharing/", user=bob)
    assert "physics" in page
    assert not any(word in page for word in ("alice", "chemistry", "private", "Edit"))


def test_joining_and_deleting_a_group_reach_jobs_that_already_wait(sim, call, bob):
    machine = sim.machine(cpus=4, ad={"Start": 'stringListMember("physics", TARGET.OwnerGroups)'})
    sim.submit("queue 9", user=bob)
    call("patch", "sharing/groups/physics/", {"add": ["bob"], "max_cores": 3})
    assert cores(machine) == {"bob": 3}
    call("delete", "sharing/groups/PHYSICS/", status=204)
    machine.end()
    assert cores(machine) == {"bob": 2}
    call("delete", "sharing/groups/physics/", status=404)


def test_removing_a_member_from_a_mistyped_group_makes_no_group(call):
    call("patch", "sharing/groups/phisics/", {"remove": ["alice"]}, 404)
    assert call("get", "sharing/")["groups"] == []


def test_deleting_a_limit_frees_its_jobs(sim, call):
    call("patch", "sharing/limits/db/", {"max_running": 0})
    machine = sim.machine(cpus=4)
    sim.submit("concurrency_limits = db\nqueue 3")
    assert not machine.claims
    call("delete", "sharing/limits/db/", status=204)
    assert len(machine.claims) == 3


@pytest.mark.parametrize(
    ("route", "body", "code"),
    [
        ("users/alice", {"weight": 0}, "invalid"),
        ("users/alice", {"max_cores": 10**30}, "invalid"),
        ("users/alice", {"usage": 0}, "invalid"),
        ("users/nobody", {"weight": 2}, "no_such_user"),
        ("groups/a,b", {}, "bad_name"),
        ("groups/new", {"weight": 2, "add": ["alice", "nobody"]}, "no_such_user"),
        ("groups/new", {"weight": 2, "add": ["alice", "no\0body"]}, "invalid"),
        ("limits/db:2", {}, "bad_name"),
        ("limits/db", {"max_running": -1}, "invalid"),
        ("limits/db", {"max_starts_per_second": 0}, "invalid"),
    ],
)
def test_a_bad_change_is_refused_whole(call, route, body, code):
    status = 404 if code == "no_such_user" else 400
    assert call("patch", f"sharing/{route}/", body, status)["code"] == code
    assert not any(model.objects.exists() for model in (Limit, UserGroup, UserShare))


def test_only_an_admin_changes_shares(call, visit, alice):
    for route in ("users/alice", "groups/g", "limits/db"):
        for method in ("patch", "delete"):
            call(method, f"sharing/{route}/", {}, 403, alice)
    for route in ("users/alice", "groups/g", "limits/db", "new-group", "new-limit"):
        visit(f"/sharing/{route}/", {"weight": 9, "name": "x"}, 403, alice)


def test_the_forms_set_what_the_api_sets(call, visit):
    visit("/sharing/users/alice/", {"weight": "0.5", "max_cores": "8", "may_run_local_jobs": "on"})
    visit("/sharing/new-group/", {"name": "physics", "weight": "2", "members": ["alice"]})
    visit("/sharing/new-limit/", {"name": "DB", "max_running": "5"})
    visit("/sharing/limits/db/", {"max_running": "", "max_starts_per_second": "0.1"})
    found = call("get", "sharing/")
    alice = {"weight": 0.5, "max_cores": 8, "may_run_local_jobs": True, "groups": ["physics"]}
    assert named(found["users"])["alice"].items() >= alice.items()
    limit = {"name": "db", "max_running": None, "max_starts_per_second": 0.1}
    assert found["limits"][0].items() >= limit.items()
    visit("/sharing/limits/db/", {"delete": ""})
    visit("/sharing/groups/physics/", {"delete": ""})
    assert not Limit.objects.exists()
    assert not UserGroup.objects.exists()


def test_a_groups_form_keeps_a_member_who_was_added_meanwhile(call, visit, bob):
    call("patch", "sharing/groups/physics/", {"add": ["alice"]})
    assert 'name="listed" value="alice"' in visit("/sharing/groups/physics/")
    call("patch", "sharing/groups/physics/", {"add": ["bob"]})
    visit("/sharing/groups/physics/", {"weight": "1", "listed": ["alice"], "members": ["admin"]})
    assert call("get", "sharing/")["groups"][0]["members"] == ["admin", "bob"]


@pytest.mark.parametrize("kind", ["group", "limit"])
def test_a_new_name_that_is_taken_overwrites_nothing(call, visit, kind):
    before = call("patch", f"sharing/{kind}s/lab/", {})
    form = {"name": "LAB", "weight": "77", "max_running": "77"}
    page = visit(f"/sharing/new-{kind}/", form, 200)
    assert f"already a {kind}" in page
    assert 'value="77"' in page
    assert call("get", "sharing/")[f"{kind}s"] == [before]

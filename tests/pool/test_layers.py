import pytest

from portal.pool import layers
from roost import protocol
from roost.protocol import Setting

POOL = "configuration/pool/"
EDITOR = "/machines/configuration/"


def put(call, route, text, status=200):
    return call("put", route, {"text": text, "version": call("get", route)["version"]}, status)


def sent(machine):
    return [(each.name, each.text) for each in machine.told(protocol.Configure)[-1].layers]


def test_a_machine_gets_its_three_layers_in_order_and_no_others(sim, call):
    machine, other = sim.machine(row={"group": "lab"}), sim.machine("other")
    put(call, f"configuration/machines/{machine.row.pk}/", "MAX_JOBS = $(N)")
    put(call, "configuration/groups/LAB/", "\ufeffN = 2\r\nRANK = 1\r\n")
    call("patch", POOL, {"settings": {"MAX_JOBS": "1"}})
    assert sent(machine) == [
        ("pool", "MAX_JOBS = 1\n"),
        ("group lab", "N = 2\nRANK = 1\n"),
        ("machine m", "MAX_JOBS = $(N)\n"),
    ]
    assert sent(other) == sent(machine)[:1]
    put(call, POOL, " \n")
    assert sent(other) == []
    assert [row["name"] for row in call("get", "configuration/")["results"]] == [
        "group lab",
        "machine m",
    ]


@pytest.mark.parametrize("line", ["MAX_JOBS = many", "START = (", "just words", "# \0", "if true"])
def test_a_bad_edit_is_refused_with_its_line_and_reaches_no_machine(sim, call, line):
    machine = sim.machine()
    put(call, POOL, "MAX_JOBS = 1")
    refusal = put(call, POOL, f"# Limits\n\n{line}\n", 400)
    assert (refusal["code"], refusal["findings"][0]["line"]) == ("bad_configuration", 3)
    assert "pool:3: " in refusal["detail"]
    assert sent(machine) == [("pool", "MAX_JOBS = 1\n")]


def test_a_layer_is_checked_with_the_macros_of_those_beneath_it(call):
    put(call, POOL, "N = many")
    assert (
        put(call, "configuration/groups/lab/", "MAX_JOBS = $(N)", 400)["findings"][0]["line"] == 1
    )


def test_a_mistyped_name_is_saved_with_a_warning(call):
    (finding,) = put(call, POOL, "MAX_JBOS = 4")["findings"]
    assert (finding["level"], finding["line"]) == ("warning", 1)
    assert "MAX_JOBS" in finding["message"]


def test_a_layer_past_the_limit_is_refused_and_the_page_keeps_it(call, visit):
    text = "# " + "x" * layers.MAX_CHARACTERS
    assert put(call, POOL, text, 413)["code"] == "too_large"
    assert text in visit(EDITOR, {"text": text}, 200)


def test_an_edit_of_an_old_version_is_refused_unless_it_changes_nothing(call):
    version = call("get", POOL)["version"]
    first = {"text": "MAX_JOBS = 1\n", "version": version}
    assert call("put", POOL, first) == call("put", POOL, first)
    assert call("put", POOL, first | {"text": "MAX_JOBS = 2"}, 409)["code"] == "edit_conflict"
    assert call("patch", POOL, {"settings": {"RANK": "1"}})["text"] == "MAX_JOBS = 1\nRANK = 1\n"


def test_only_admins_see_layers_and_only_they_and_the_owner_see_settings(
    sim, call, visit, alice, bob
):
    key = sim.machine().row.pk
    for route in ("", "pool/", "groups/lab/", f"machines/{key}/"):
        for method in ("get", "put", "patch"):
            call(method, f"configuration/{route}", None, 403, alice)
    for address in (EDITOR, f"{EDITOR}groups/lab/", f"/machines/{key}/configuration/"):
        visit(address, None, 403, alice)
        visit(address, {"text": "MAX_JOBS = 1", "draft": "1"}, 403, alice)
    call("get", f"machines/{key}/settings/", user=alice)
    call("get", f"machines/{key}/settings/", None, 403, bob)


def test_a_machine_shows_what_became_of_the_current_layers(sim, call, visit):
    machine = sim.machine()
    route, advert = f"machines/{machine.row.pk}/settings/", machine.advert
    put(call, POOL, "MAX_JOBS = 1")
    assert call("get", route)["state"] == "pending"
    assert "Applied on 0 of 1" in visit(EDITOR)

    advert.revision = machine.told(protocol.Configure)[-1].revision
    advert.settings = [Setting("MAX_JOBS", "1", "pool:1"), Setting("RANK", "<b>", "/etc/a:2")]
    machine.say(advert)
    assert call("get", route)["settings"][0] == {
        "name": "MAX_JOBS",
        "value": "1",
        "origin": "pool:1",
    }
    page = visit(f"/machines/{machine.row.pk}/")
    assert f'<a href="{EDITOR}#line-1">pool:1</a>' in page
    assert "<code>&lt;b&gt;</code>" in page
    assert "Applied on 1 of 1" in visit(EDITOR)

    advert.config_refused, advert.config_problems = True, ["pool:1: It does not suit here."]
    machine.say(advert)
    assert call("get", route)["state"] == "refused"
    for address in (EDITOR, f"/machines/{machine.row.pk}/"):
        assert "It does not suit here." in visit(address)

    machine.disconnect()
    put(call, POOL, "MAX_JOBS = 2")
    assert call("get", route)["state"] == "offline"


def test_a_changed_field_writes_its_line_and_an_untouched_one_yields_to_the_text(call, visit):
    version = put(call, POOL, "MAX_JOBS = 1\nMAX_LOAD = 3")["version"]
    form = {
        "version": version,
        "text": "MAX_JOBS = 7\r\nMAX_LOAD = 3",
        "MAX_JOBS": "1",
        "initial-MAX_JOBS": "1",
        "MAX_LOAD": "",
        "initial-MAX_LOAD": "3",
        "POLICY": "desktop",
        "RESERVED_CPUS": "2",
        "RESERVED_MEMORY": "4GB",
        "MAX_STARTS_PER_SECOND": "0.5",
    }
    visit(EDITOR, form)
    saved = call("get", POOL)["text"]
    assert saved.splitlines() == [
        *("MAX_JOBS = 7", "POLICY = desktop", "MAX_STARTS_PER_SECOND = 0.5"),
        *("RESERVED_CPUS = 2", "RESERVED_MEMORY = 4GB"),
    ]
    assert layers.check(layers.Scope(), saved) == []
    assert '<option value="desktop" selected>' in visit(EDITOR)
    assert 'placeholder="7 (pool)"' in visit(f"{EDITOR}groups/lab/")


def test_the_page_shows_a_rival_edit_before_it_lets_it_be_replaced(call, visit):
    form = {"text": "MAX_JOBS = 2", "version": call("get", POOL)["version"]}
    rival = put(call, POOL, "MAX_JOBS = 1")
    bad = visit(EDITOR, form | {"text": "MAX_JOBS = many"}, 200)
    assert form["version"] in bad
    page = visit(EDITOR, form, 200)
    assert all(text in page for text in ("MAX_JOBS = 1", "MAX_JOBS = 2", rival["version"]))
    assert call("get", POOL)["text"] == rival["text"]


def test_a_layer_for_a_group_without_machines_says_so(sim, call):
    sim.machine(row={"group": "desktops"})
    assert put(call, "configuration/groups/desktops/", "MAX_JOBS = 1")["findings"] == []
    [found] = put(call, "configuration/groups/desktop/", "MAX_JOBS = 1")["findings"]
    assert (found["level"], found["code"]) == ("warning", "empty-group")

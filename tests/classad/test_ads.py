import pytest

from roost.classad import ERROR, UNDEFINED, Ad, evaluate, parse, to_json, to_string


@pytest.mark.parametrize(
    ("text", "holds"),
    [("true", True), ("0.5", True), ("0", False), ("Missing", False), ('"yes"', False)],
)
def test_only_true_and_numbers_other_than_zero_hold(text, holds):
    assert parse(text).holds() is holds


def test_an_ad_falls_back_on_its_parent_whose_expressions_see_the_child():
    machine = Ad.from_text({"Cpus": "16", "Start": "Cpus >= TARGET.RequestCpus"})
    slot, job = Ad({"CPUS": 2}, parent=machine), Ad({"RequestCpus": 4})
    assert machine.evaluate("start", job) is True
    assert slot.evaluate("start", job) is False
    assert slot.to_text() == {"CPUS": "2", "Start": "Cpus >= TARGET.RequestCpus"}


def test_python_values_come_back_from_an_ad_and_from_its_text():
    values = {"A": [1, {"b": "C:\\"}], "B": 2.5, "C": None}
    for ad in (Ad(values), Ad.from_text(Ad(values).to_text())):
        assert {name: to_json(ad.evaluate(name)) for name in ad.names()} == values


def test_bad_text_in_a_stored_ad_is_an_error_only_where_it_is_read():
    ad = Ad.from_text({"Bad": "1 +", "Good": "2"})
    assert [ad.evaluate(name) for name in ("Bad", "Good", "None")] == [ERROR, 2, UNDEFINED]


def test_a_changed_ad_or_mapping_gives_the_new_value():
    texts = {"A": "1", "B": "A + 1"}
    ad = Ad.from_text(texts)
    assert (ad.evaluate("B"), evaluate("B", texts)) == (2, 2)
    ad["a"], texts["A"] = 5, "5"
    assert (ad.evaluate("B"), evaluate("B", texts)) == (6, 6)


def test_changing_a_result_does_not_change_the_next():
    evaluate("{1, 2}").append(3)
    assert evaluate("{1, 2}") == [1, 2]


def test_clauses_and_comparisons_keep_the_users_text():
    clauses = parse("(A>1 && (b || c)) &&  Memory >= 2*Need").clauses()
    assert list(map(str, clauses)) == ["A>1", "(b || c)", "Memory >= 2*Need"]
    assert list(map(str, clauses[2].comparison())) == ["Memory", ">=", "2*Need"]
    assert clauses[1].comparison() is None


def test_references_are_sorted_by_prefix():
    found = parse('MY.A + TARGET.B + size({C}) + TARGET["D"]').references
    assert (found.my, found.target, found.bare) == ({"a"}, {"b", "d"}, {"c"})
    assert not found.opaque
    assert not found.volatile


@pytest.mark.parametrize("text", ["time() > 1", "CurrentTime", "{random()}", "formatTime()"])
def test_the_clock_and_chance_make_an_expression_volatile(text):
    assert parse(text).references.volatile


@pytest.mark.parametrize("text", ["eval(Rule)", "TARGET[Name]", "size(MY)", "other.Cpus"])
def test_an_expression_that_may_read_anything_leads_to_every_attribute(text):
    ad = Ad.from_text({"Start": text, "Unnamed": "1"})
    assert "unnamed" in ad.closure(["Start"])


def test_a_closure_follows_references_and_no_further():
    ad = Ad.from_text({"A": "B + TARGET.C", "B": "A + D", "E": "F"})
    assert ad.closure(["A"]) == {"a", "b", "c", "d"}


@pytest.mark.parametrize("text", ["1.5", "true", '"a"', '{1, "a", 2.5}', "[b = 1; a = {}]"])
def test_to_string_agrees_with_the_function(text):
    assert to_string(evaluate(text)) == evaluate(f"string({text})")

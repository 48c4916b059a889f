import pytest

from portal.pool.layer_lines import values, written
from portal.refusals import Refusal

BRANCH = 'if $(OPSYS) == "WINDOWS"\n  MAX_JOBS = 1\nendif\n'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "MAX_JOBS = 4\n"),
        ("# MAX_JOBS = 9\nA = 1", "# MAX_JOBS = 9\nA = 1\nMAX_JOBS = 4\n"),
        ("A = 1\n  max_jobs=2\n\nB = 2\n", "A = 1\nMAX_JOBS = 4\n\nB = 2\n"),
        ("MAX_JOBS = 1\nMAX_JOBS = 2\n", "MAX_JOBS = 1\nMAX_JOBS = 4\n"),
        ("MAX_JOBS = 1 + \\\n# why\n  2\nB = 2\n", "MAX_JOBS = 4\nB = 2\n"),
        ("MAX_JOBS @=end\n1 +\n2\n@end\nB = 2\n", "MAX_JOBS = 4\nB = 2\n"),
        ("A @=end\nMAX_JOBS = 2\n@end\n", "A @=end\nMAX_JOBS = 2\n@end\nMAX_JOBS = 4\n"),
        ("A = 1 \\\nMAX_JOBS = 2\n", "A = 1 \\\nMAX_JOBS = 2\nMAX_JOBS = 4\n"),
        ("A = 1 \\\n# note\n", "A = 1 \\\n# note\n\nMAX_JOBS = 4\n"),
        (f"A = 1\n{BRANCH}", f"A = 1\nMAX_JOBS = 4\n{BRANCH}"),
        (f"MAX_JOBS = 2\n{BRANCH}", f"MAX_JOBS = 4\n{BRANCH}"),
    ],
)
def test_a_setting_is_written_as_one_line_and_the_rest_stays_as_typed(before, after):
    assert written(before, {"MAX_JOBS": " 4 "}) == after
    assert values(after)["MAX_JOBS"] == "4"


def test_an_empty_value_takes_every_plain_line_of_the_name_away():
    text = f"MAX_JOBS = 1\nA = 1\n{BRANCH}max_jobs = 2 \\\n + 1\n"
    assert written(text, {"MAX_JOBS": ""}) == f"A = 1\n{BRANCH}"
    assert values(BRANCH) == {}


@pytest.mark.parametrize("settings", [{"A": "1\nB = 2"}, {"A": "C:\\"}, {"A B": "1"}, {"": "1"}])
def test_a_value_cannot_reach_into_another_line(settings):
    with pytest.raises(Refusal):
        written("C = 3\n", settings)

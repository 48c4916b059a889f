import datetime
import io
import zipfile
from pathlib import Path

import openpyxl
import pytest

from tests.submit.descriptions import arguments, finding, planned, refusal

ROWS = [{"name": "Zürich, ZH", "rate": "0.5"}, {"name": 'the "B" set', "rate": "12"}]
CLEAN = 'name,rate\n"Zürich, ZH",0.5\n"the ""B"" set",12\n'
TABS = 'name\trate\nZürich, ZH\t0.5\n"the ""B"" set"\t12\n'
SEMICOLONS = 'name;rate\nZürich, ZH;0.5\n"the ""B"" set";12\n'
CELLS = [["name", "rate"], ["Zürich, ZH", 0.5], ['the "B" set', 12]]


def workbook(*sheets, formats=None):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for number, rows in enumerate(sheets, 1):
        sheet = book.create_sheet(f"Sheet {number}")
        for row in rows:
            sheet.append(row)
        for coordinate, layout in (formats or {}).items():
            sheet[coordinate].number_format = layout
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def read(data, options=""):
    made = planned(f"queue from table{options} t", {"t": data})
    return [job.variables for job in made.jobs(1)], [each.message for each in made.findings]


SAVED = {
    "clean": CLEAN,
    "Excel's CSV UTF-8": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "Excel's Unicode text": TABS.replace("\n", "\r\n").encode("utf-16"),
    "Excel for Mac": CLEAN.replace("\n", "\r"),
    "semicolons": SEMICOLONS,
    "a declared separator": "sep=;\r\n" + SEMICOLONS,
    "formatted empty cells": CLEAN.replace("\n", ",,\n") + ",,,\n,,,\n",
    "an empty first row and column": ",,\n" + "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "typed with spaces": ' name , rate\n\n "Zürich, ZH" , 0.5\u00a0\n"the ""B"" set", 12',
    "xlsx": workbook(CELLS),
    "xlsx with margins": workbook([], [[], *([None, *row, " "] for row in CELLS), [None]]),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_it_is_really_saved_gives_the_same_jobs(name):
    assert read(SAVED[name]) == (ROWS, [])


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ("Runs of May,\n,\n" + CLEAN, "Row 3 is taken as the header"),
        ("Runs, May\n" + SEMICOLONS, "Row 2 is taken as the header"),
        (SEMICOLONS.replace("0.5", "0,5"), "decimal point"),
        (workbook([["Read me"]], CELLS), '"Sheet 2" is used'),
        (
            ",name,rate\n"
            + "".join(f"{n},{line}\n" for n, line in enumerate(CLEAN.splitlines()[1:])),
            "Column 1 has no name",
        ),
    ],
    ids=range(5),
)
def test_what_had_to_be_inferred_is_said(data, says):
    rows, [warning] = read(data)
    assert rows == ROWS
    assert says in warning


@pytest.mark.parametrize(
    ("data", "says"),
    [
        ("a,b\nx,1\nTotal,1\n", "Row 3 looks like a total"),
        ("a,b\nx,1\ny,\n", "Row 3 has no b"),
        ('a,b\nx,"0,5"\n', "decimal=comma"),
        ('a,b\nx,"1,234.5"\n', "thousands separators"),
    ],
)
def test_a_doubtful_cell_is_kept_and_pointed_out(data, says):
    [warning] = read(data)[1]
    assert says in warning


@pytest.mark.parametrize(
    ("data", "says"),
    [
        (CLEAN.encode("cp1252"), "Row 2 is not UTF-8"),
        ("a;b\nx;1,234\n", "may be thousands"),
        ("a,A\n1,2\n", "Two columns"),
        ("a,b\n1,2\n1,2,3\n", "Row 3 has 3 cells"),
        ('a,b\n"open,2\n3,4\n', "Row 2 cannot be read"),
        ("a,b\n1,2\na,b\n", "repeats the header"),
        ("1,2\n3,4\n", "Add a header"),
        ("\n", "empty"),
        (workbook([["a"], ["#DIV/0!"]]), "#DIV/0!"),
        (workbook([["a", "b"], [1, "=A2*2"]]), "B2 has no stored result"),
        (workbook(CELLS)[:900], "damaged"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "xls"),
    ],
    ids=range(12),
)
def test_a_table_that_cannot_be_trusted_is_refused_with_the_cause(data, says):
    error = refusal("queue from table t", {"t": data})
    assert error.line == 2
    assert says in error.message


def test_options_settle_what_is_ambiguous():
    assert read(CLEAN.encode("cp1252"), "(encoding=cp1252)") == (ROWS, [])
    assert read(workbook([["a", "b"]], CELLS), "(sheet=sheet 2)") == (ROWS, [])
    assert read("a;b\nx;1,234\n", "(decimal=comma)") == ([{"a": "x", "b": "1.234"}], [])
    assert read("a;b\nx;64,32\n", "(decimal=point)") == ([{"a": "x", "b": "64,32"}], [])
    assert read("a\nx,y\n", "(separator=tab)") == ([{"a": "x,y"}], [])
    assert "no encoding" in refusal("queue from table(encoding=hex) t", {"t": "a"}).message


def test_one_column_keeps_the_separators_in_its_cells():
    assert read("cmd\na; b\nc; d\ne | f\n")[0] == [
        {"cmd": "a; b"},
        {"cmd": "c; d"},
        {"cmd": "e | f"},
    ]
    assert read("rate\r\n0,5\r\n2\r\n")[0] == [{"rate": "0.5"}, {"rate": "2"}]


@pytest.mark.parametrize(
    ("value", "layout", "text"),
    [
        (3.0, "General", "3"),
        (0.1 + 0.2, "General", "0.3"),
        (0.00001, "General", "0.00001"),
        (123456789012345, "General", "123456789012345"),
        (7, "000", "007"),
        (0.1, "0.00", "0.10"),
        (0.125, "0.00", "0.125"),
        ("007", "@", "007"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 2, 1), "dd/mm/yyyy", "2024-02-01"),
        (datetime.datetime.fromisoformat("2024-02-01 08:30"), "d.m.yy h:mm", "2024-02-01 08:30:00"),
        (datetime.timedelta(hours=36), "[h]:mm:ss", "36:00:00"),
    ],
)
def test_a_workbooks_cell_reads_as_it_was_typed(value, layout, text):
    assert read(workbook([["a"], [value]], formats={"A2": layout}))[0] == [{"a": text}]


def test_a_workbook_saved_by_libreoffice_gives_its_formulas_results():
    rows, _ = read(Path(__file__).with_name("saved_by_libreoffice.xlsx").read_bytes())
    assert [list(row.values()) for row in rows] == [
        ["007", "0.5", "1", "2024-02-01", 'Zürich, "ZH"', "TRUE", ""],
        ["012", "1.25", "2.5", "2024-03-15", "Москва", "FALSE", "high"],
    ]


def test_a_workbook_that_unpacks_to_too_much_is_refused():
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        bomb.writestr("xl/sharedStrings.xml", bytes(65 * 1024 * 1024))
    assert refusal("queue from table t", {"t": saved.getvalue()}).code == "too-large"


def test_headings_become_macros_and_cells_stay_text():
    table = {"t.csv": "Size (mm),größe\n$(Process),$ENV(HOME)\n"}
    text = "arguments = $(size_mm) $(Größe)\nqueue from table t.csv"
    assert arguments(text, table) == [["$(Process)", "$ENV(HOME)"]]


def test_a_table_takes_a_count_a_slice_and_a_choice_of_columns():
    text = "arguments = $(b) $(a:none) $(Row)\nqueue 2 b from table [1:] (\na,b\n1,2\n3,4\n)"
    assert arguments(text) == [["4", "none", "1"]] * 2
    assert 'no column "c"' in refusal("queue c from table (\na,b\n1,2\n)").message


def test_a_workbook_needs_no_keyword():
    assert planned("queue from t.XLSX", {"t.XLSX": workbook(CELLS)}).count == 2


def test_a_column_that_would_surprise_is_pointed_out():
    assert (
        finding("arguments = $(name)\nqueue from table t", {"t": "name\na b"}).code
        == "split-argument"
    )
    assert finding("queue from table t", {"t": "a,rank\n1,2"}).code == "variable-is-command"


@pytest.mark.parametrize("title", ["Sheet1 (2)", "May, June", "a) first", "Runs "])
def test_any_sheet_can_be_chosen_as_the_warning_says(title):
    book = openpyxl.load_workbook(io.BytesIO(workbook([["a", "b"], [1, 2]], CELLS)))
    book.worksheets[1].title = title
    book.save(saved := io.BytesIO())
    [warning] = planned("queue from table t", {"t": saved.getvalue()}).findings[:1]
    options = warning.message.partition('"from table')[2].removesuffix('".')
    assert read(saved.getvalue(), options) == (ROWS, [])
    if title == "Sheet1 (2)":
        assert read(saved.getvalue(), f"(sheet={title}, decimal=point)") == (ROWS, [])


@pytest.mark.parametrize("error", ["#NV", "#WERT!", "#NOM?", "#¡VALOR!", "#SPILL!"])
def test_a_formulas_error_is_refused_in_other_languages_too(error):
    assert error in refusal("queue from table t", {"t": f"a;b\n#1;{error}\n"}).message


def test_a_number_that_the_spreadsheet_cut_gets_a_warning():
    rows, [warning] = read("size,barcode\n1E+12,1.23457E+11\n")
    assert rows == [{"size": "1E+12", "barcode": "1.23457E+11"}]
    assert "barcode" in warning


def test_a_table_that_is_read_as_lines_gets_a_warning():
    assert '"from table"' in finding("queue from t.csv", {"t.csv": CLEAN}).message
    assert planned("arguments = $(Item)\nqueue from t.csv", {"t.csv": "a\n"}).findings == []


@pytest.mark.parametrize("words", ["[1:] table", "table [1:]"])
def test_a_slice_stands_before_or_after_the_word_table(words):
    assert arguments(f"arguments = $(rate)\nqueue from {words} t", {"t": CLEAN}) == [["12"]]


@pytest.mark.parametrize(
    ("hidden", "told"),
    [([], None), ([1, 4], None), ([3], "1 hidden row makes"), ([1, 3, 4, 5], "2 hidden rows make")],
)
def test_hidden_rows_make_jobs_and_a_note_counts_them(hidden, told):
    book = openpyxl.load_workbook(io.BytesIO(workbook([*CELLS, [], ["last", 1]], [["other"]])))
    book.worksheets[1].row_dimensions[2].hidden = True
    for number in hidden:
        book.worksheets[0].row_dimensions[number].hidden = True
    book.save(saved := io.BytesIO())
    made = planned("queue from table(sheet=Sheet 1) t", {"t": saved.getvalue()})
    assert made.count == 3
    assert [(each.level, told in each.message) for each in made.findings] == [
        ("note", True)
    ] * bool(told)


@pytest.mark.parametrize(("rows", "notes"), [("[:1]", 0), ("[1:]", 1)])
def test_a_hidden_row_that_a_slice_leaves_out_is_not_counted(rows, notes):
    book = openpyxl.load_workbook(io.BytesIO(workbook(CELLS)))
    book.active.row_dimensions[3].hidden = True
    book.save(saved := io.BytesIO())
    assert len(planned(f"queue from table {rows} t", {"t": saved.getvalue()}).findings) == notes

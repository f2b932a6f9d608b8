"""A workbook of questions is read as it is shown, or refused with its row."""

import datetime
import zipfile
from pathlib import Path

import openpyxl
import pytest
import xlwt

import harness
from harness.tasks.documents.questions import read_questions
from tests.documents import write_workbook

HEADER = ["question", "answer", "passage"]
DAY = datetime.date(2026, 1, 2)
SHOWN = [
    (1.25, "0%", "125%"),
    (1, "0%", "100%"),
    (0.125, "0.0%", "12.5%"),
    (2139, "00000", "02139"),
    (100 / 3, "0.0", "33.3"),
    (2.675, "0.00", "2.68"),
    (1234567, "#,##0", "1,234,567"),
    (1234.5, '_("$"* #,##0.00_)', "$1,234.50"),
    (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
    (12345678, "0.00E+00", "1.23E+07"),
    (1.5, "# ?/?", "1 1/2"),
    (12, '0" sq m."', "12 sq m."),
    (DAY, "yyyy-mm-dd", "2026-01-02"),
    (DAY, "d. mmmm yyyy", "2. January 2026"),
    (DAY, "[$-409]mmmm d, yyyy;@", "January 2, 2026"),
    (datetime.time(21, 40), "h:mm AM/PM", "9:40 PM"),
    (1.5, "[h]:mm", "36:00"),
    (True, "General", "TRUE"),
    (0.15, "General", "0.15"),
    (0.1 + 0.2, "General", "0.3"),
    (0, "General", "0"),
    (123456789012, "General", "123456789012"),
    ("007", "@", "007"),
    ("7", '"ID-"@', "ID-7"),
]


def read(name):
    return [(q.text, *q.answers, q.gold and q.gold.text) for q in read_questions(Path(name), None)]


def write_answers(name, cells):
    """A title, a header, and a question for each value with its format."""
    rows = [[("Questions", "General")], [(column, "General") for column in HEADER]]
    rows += [[("Q?", "General"), cell] for cell in cells]
    is_old = name.endswith(".xls")
    book = xlwt.Workbook() if is_old else openpyxl.Workbook()
    sheet = book.add_sheet("Sheet") if is_old else book.active
    for row, own in enumerate(rows):
        for column, (value, code) in enumerate(own):
            if is_old:
                sheet.write(row, column, value, xlwt.easyxf(num_format_str=code))
            else:
                sheet.cell(row + 1, column + 1, value).number_format = code
    book.save(name)


def write_ods(*rows):
    prefixes = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in ("office", "table", "text")
    )
    prefixes += ' xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"'
    lines = "".join(f"<table:table-row>{row}</table:table-row>" for row in ["".join(map(ods_cell, HEADER)), *rows])
    body = f'<office:spreadsheet><table:table table:name="Sheet">{lines}</table:table></office:spreadsheet>'
    with zipfile.ZipFile("q.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        document = f"<office:document-content {prefixes}><office:body>{body}</office:body></office:document-content>"
        archive.writestr("content.xml", document)


def ods_cell(text, attributes='office:value-type="string"'):
    return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"


def edit(change, name="q.xlsx"):
    book = openpyxl.load_workbook(name)
    change(book.active)
    book.save(name)


def replace_in_the_archive(old, new, name="q.xlsx"):
    with zipfile.ZipFile(name) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    assert any(old in data for data in members.values())
    with zipfile.ZipFile(name, "w") as archive:
        for member, data in members.items():
            archive.writestr(member, data.replace(old, new))


@pytest.mark.parametrize("name", ["q.xlsx", "q.xlsm", "q.xls"])
def test_cells_are_read_as_they_are_shown(name):
    write_answers(name, [(value, code) for value, code, _ in SHOWN])
    assert [answer for _, answer, _ in read(name)] == [shown for _, _, shown in SHOWN]


def test_an_ods_file_is_read_as_it_is_shown():
    share = ods_cell("125 %", 'office:value-type="percentage" office:value="1.25" table:number-columns-repeated="2"')
    day = ods_cell("2. Januar 2026", 'office:value-type="date" office:date-value="2026-01-02"')
    write_ods(ods_cell("Q?") + share, ods_cell("R?") + day)
    assert read("q.ods") == [("Q?", "125 %", "125 %"), ("R?", "2. Januar 2026", None)]


@pytest.mark.parametrize(
    ("name", "cell", "cause"),
    [
        ("q.xlsx", (DAY, "mm-dd-yy"), "each computer shows in its own way"),
        ("q.xls", (DAY, "M/D/YY"), "each computer shows in its own way"),
        ("q.xlsx", (DAY, "[$-F800]dddd, mmmm dd, yyyy"), "each computer shows in its own way"),
        ("q.xlsx", (DAY, "[$-407]d. mmmm yyyy"), "format cannot be read"),
        ("q.xlsx", (100 / 3, "General"), "rounded to fit its column"),
        ("q.xlsx", (4111111111111111, "0"), "15 digits"),
        ("q.xlsx", ("#N/A", "General"), "the error #N/A"),
        ("q.xlsx", ("=1+1", "General"), "result was not saved"),
        ("q.xlsx", (None, "General"), "no answers"),
    ],
)
def test_a_cell_whose_text_is_not_known_is_refused_with_its_row(name, cell, cause):
    write_answers(name, [("A", "General"), cell])
    with pytest.raises(harness.InputError, match=f"Row 4 of {name}.*{cause}"):
        read(name)


def test_an_error_is_refused_in_ods_and_in_an_export():
    write_ods(ods_cell("Q?") + ods_cell("#NV", 'office:value-type="string" calcext:value-type="error"'))
    Path("q.csv").write_text("question,answer\nQ?,#DIV/0!")
    for name in ("q.ods", "q.csv"):
        with pytest.raises(harness.InputError, match=f"Row 2 of {name}.*the error #"):
            read(name)


def test_a_formula_is_read_by_its_saved_result_unless_that_is_a_stand_in():
    write_answers("q.xlsx", [("=1/8", "0.0%")])
    replace_in_the_archive(b"<v />", b"<v>0.125</v>")
    assert read("q.xlsx") == [("Q?", "12.5%", None)]
    replace_in_the_archive(b"<v>0.125</v>", b"<v>0</v>")
    with pytest.raises(harness.InputError, match="result was not saved"):
        read("q.xlsx")


def test_an_unreadable_cell_matters_only_in_a_column_that_is_used():
    write_workbook("q.xlsx", Sheet=[[*HEADER, "checked"], [1984, "A", 4.5, "#REF!"]])
    assert read("q.xlsx") == [("1984", "A", "4.5")]
    edit(lambda sheet: sheet.append(["R?", "B", "#REF!"]))
    with pytest.raises(harness.InputError, match=r"Row 3 .* for its passage, the error"):
        read("q.xlsx")


def test_no_number_is_guessed_where_the_formats_cannot_be_read():
    write_workbook("q.xlsx", Sheet=[HEADER, ["Q?", "A"], ["R?", 1]])
    replace_in_the_archive(b'<family val="2" />', b'<family val="99" />')
    with pytest.raises(harness.InputError, match=r"Row 3 .* format cannot be read"):
        read("q.xlsx")


def test_a_merged_cell_belongs_to_each_of_its_rows():
    write_workbook("q.xlsx", Sheet=[HEADER, ["Q?", "A", "P."], ["R?", "B"], [], ["S?", "C"]])
    edit(lambda sheet: sheet.merge_cells("C2:C4"))
    passage = ods_cell("P.", 'office:value-type="string" table:number-rows-spanned="2"')
    write_ods(ods_cell("Q?") + ods_cell("A") + passage, ods_cell("R?") + ods_cell("B"))
    assert read("q.xlsx") == [*read("q.ods"), ("S?", "C", None)]
    assert read("q.ods") == [("Q?", "A", "P."), ("R?", "B", "P.")]


@pytest.mark.parametrize(
    ("rows", "merged", "cause"),
    [
        ([["Q?", "A"], [None, "B"]], "A2:A3", "Row 3 .* no text for question"),
        ([["Q?", "A", "B"]], "B1:C1", "Row 2 .* one merged heading"),
    ],
)
def test_answers_that_a_merge_spreads_over_several_cells_are_refused(rows, merged, cause):
    write_workbook("q.xlsx", Sheet=[HEADER[:2], *rows])
    edit(lambda sheet: sheet.merge_cells(merged))
    with pytest.raises(harness.InputError, match=cause):
        read("q.xlsx")


def test_what_is_hidden_or_has_no_header_is_named(caplog):
    def hide(sheet):
        sheet.row_dimensions[3].hidden = True
        sheet.parent["Old"].sheet_state = "hidden"

    rows = [HEADER, ["Q?", "A"], ["R?", "B"], HEADER, ["S?", "C"]]
    write_workbook("q.xlsx", New=rows, Old=[HEADER, ["T?", "D"]], More=[["U?", "E"]])
    edit(hide)
    assert [question for question, _, _ in read("q.xlsx")] == ["Q?", "R?", "S?"]
    assert all(words in caplog.text for words in ("such as row 3", "Old in q.xlsx: it is hidden", "sheet More"))


def test_a_table_of_results_keeps_its_exact_numbers():
    write_workbook("q.xlsx", Sheet=[["depth", "trials", "accuracy"], [0, 1000, 0.876], [100, 1000, 0.5]])
    edit(lambda sheet: setattr(sheet["C2"], "number_format", "0%"))
    assert list(harness.load("q.xlsx")["score"]) == [0.876, 0.5]

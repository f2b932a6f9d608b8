"""What a person sees of a sheet beyond its values. calamine reads the values of every format, but none of this."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from harness.inputs.cell_formats import Unreadable, decorated_text, error_cell, shown_number
from haystacks.text import kind_of

_NOT_WORKED_OUT = Unreadable("a formula whose result was not saved", "Open the workbook, recalculate it and save it.")
_FIRST_CUSTOM_FORMAT = 164
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_TEXT = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"


class Merge(NamedTuple):
    """A block of cells that are shown as one."""

    rows: range
    columns: range


@dataclass
class View:
    """How one sheet is shown. Rows and columns count from 0."""

    cells: dict[tuple[int, int], str | Unreadable] = field(default_factory=dict)  # Those that are not plain text.
    merges: list[Merge] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)


def views_of(path: Path) -> dict[str, View]:
    """Give the view of each sheet of a workbook, by its name. It raises whatever the format's library raises."""
    read = {".xls": _xls_views, ".ods": _ods_views}.get(kind_of(path), _xlsx_views)
    return dict(read(path))


def _xlsx_views(path: Path) -> Iterator[tuple[str, View]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # They are about what would be lost on saving.
        results = openpyxl.load_workbook(path, data_only=True)
        formulas = openpyxl.load_workbook(path)
    with zipfile.ZipFile(path) as archive:
        awaits_calculation = b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")

    for sheet in results.worksheets:
        view = View()
        # Formatting alone can stretch a sheet to a million rows, and iter_rows would make a cell for each place.
        for (row, column), cell in sheet._cells.items():
            is_a_formula = formulas[sheet.title].cell(row, column).data_type == "f"
            # A program that cannot work a formula out saves no result, or 0.
            has_no_result = cell.value is None and cell.data_type == "n"
            if is_a_formula and (has_no_result or (awaits_calculation and cell.value == 0)):
                view.cells[row - 1, column - 1] = _NOT_WORKED_OUT
            elif (shown := _xlsx_cell(cell)) is not None:
                view.cells[row - 1, column - 1] = shown
        for block in sheet.merged_cells.ranges:
            view.merges.append(Merge(range(block.min_row - 1, block.max_row), range(block.min_col - 1, block.max_col)))
        view.hidden_rows = {row - 1 for row, dimension in sheet.row_dimensions.items() if dimension.hidden}
        yield sheet.title, view


def _xlsx_cell(cell: Any) -> str | Unreadable | None:
    from openpyxl.styles.numbers import BUILTIN_FORMATS
    from openpyxl.utils.datetime import MAC_EPOCH, to_excel

    value, epoch = cell.value, cell.parent.parent.epoch
    if cell.data_type == "e":
        return error_cell(value)
    if value is None or isinstance(value, bool):
        return None
    if isinstance(value, str):
        return decorated_text(value, cell.number_format)
    number = to_excel(value, epoch) if isinstance(value, date | time | timedelta) else value
    format_id = cell._style.numFmtId  # openpyxl calls a built-in format that it does not know General.
    is_known = format_id in BUILTIN_FORMATS or format_id >= _FIRST_CUSTOM_FORMAT
    return shown_number(number, format_id, cell.number_format if is_known else None, epoch == MAC_EPOCH)


def _xls_views(path: Path) -> Iterator[tuple[str, View]]:
    import xlrd

    book = xlrd.open_workbook(path, formatting_info=True, logfile=io.StringIO())
    for sheet in book.sheets():
        view = View()
        for row, column in product(range(sheet.nrows), range(sheet.ncols)):
            if (shown := _xls_cell(sheet.cell(row, column), book)) is not None:
                view.cells[row, column] = shown
        view.merges = [Merge(range(top, end), range(left, right)) for top, end, left, right in sheet.merged_cells]
        view.hidden_rows = {row for row, details in sheet.rowinfo_map.items() if details.hidden}
        yield sheet.name, view


def _xls_cell(cell: Any, book: Any) -> str | Unreadable | None:
    import xlrd

    format_id = book.xf_list[cell.xf_index].format_key
    code = book.format_map[format_id].format_str
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return error_cell(xlrd.error_text_from_code[cell.value])
    if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        return shown_number(cell.value, format_id, code, bool(book.datemode))
    return decorated_text(cell.value, code) if cell.ctype == xlrd.XL_CELL_TEXT else None


def _ods_views(path: Path) -> Iterator[tuple[str, View]]:
    with zipfile.ZipFile(path) as archive:
        content = ElementTree.fromstring(archive.read("content.xml"))
    for table in content.iter(f"{_TABLE}table"):
        view = View()
        for rows, row in _repeated(table.iter(f"{_TABLE}table-row"), "rows"):
            if row.get(f"{_TABLE}visibility", "visible") != "visible":
                view.hidden_rows.update(rows)
            for columns, cell in _repeated(iter(row), "columns"):
                if (shown := _ods_cell(cell)) is not None:
                    view.cells |= dict.fromkeys(product(rows, columns), shown)
                height, width = (int(cell.get(f"{_TABLE}number-{way}-spanned", 1)) for way in ("rows", "columns"))
                if height * width > 1:
                    view.merges.append(Merge(range(rows[0], rows[0] + height), range(columns[0], columns[0] + width)))
        yield table.attrib[f"{_TABLE}name"], view


def _repeated(elements: Iterator[ElementTree.Element], way: str) -> Iterator[tuple[range, ElementTree.Element]]:
    """Equal rows or cells that follow each other are stored once. Give each with the places that it stands for."""
    start = 0
    for element in elements:
        end = start + int(element.get(f"{_TABLE}number-{way}-repeated", 1))
        yield range(start, end), element
        start = end


def _ods_cell(cell: ElementTree.Element) -> str | Unreadable | None:
    """This format stores the text that is shown, beside the value."""
    paragraphs = cell.findall(f"{_TEXT}p")
    shown = " ".join("".join(paragraph.itertext()) for paragraph in paragraphs).strip()
    if cell.get(f"{_CALC}value-type") == "error":
        return error_cell(shown)
    kind = cell.get(f"{_OFFICE}value-type")
    if cell.get(f"{_TABLE}formula") and not (kind or paragraphs):
        return _NOT_WORKED_OUT
    is_plain_text = kind in (None, "string") and cell.get(f"{_OFFICE}string-value") is None
    return shown if len(paragraphs) == 1 and not is_plain_text else None

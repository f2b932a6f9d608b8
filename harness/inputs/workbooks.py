"""The rows of a workbook: with their exact values, as results need, or as they are shown, as questions do."""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from harness.core.errors import InputError, log
from harness.inputs.cell_formats import UNKNOWN_FORMAT, Unreadable
from harness.inputs.delimited import TITLE_ROWS, PlacedRow, column_name, find_header, no_header, note_repeated_columns
from harness.inputs.sheet_views import View, views_of
from haystacks.extraction import check_unpacked_size
from haystacks.text import NotTextError, check_size

WORKBOOK_KINDS = (".xlsx", ".xlsm", ".xls", ".ods")
Sheet = list[list[Any]]

_SPREAD_OUT = Unreadable("several cells under one merged heading", "Put them in one cell, with | between answers.")


def workbook_rows(path: Path, keys: Sequence[str], as_shown: bool) -> list[PlacedRow]:
    """Give the rows of every visible sheet that has a header with one of the keys."""
    sheets, hidden = read_sheets(path)
    headers = {name: find_header(sheet[:TITLE_ROWS], keys) for name, sheet in sheets.items()}
    visible = [name for name in sheets if name not in hidden]
    if all(headers[name] is None for name in visible):
        raise no_header(path, keys, (cells for name in visible for cells in sheets[name][:TITLE_ROWS]))

    views = _views(path) if as_shown else {}
    rows: list[PlacedRow] = []
    for name, sheet in sheets.items():
        header = headers[name]
        if header is None or name in hidden:
            if as_shown and sheet:
                reason = "it is hidden" if name in hidden else f"its first rows name no {keys[0]!r} column"
                log.warning("Skipped the sheet %s in %s: %s.", name, path, reason)
            continue
        where = f"the sheet {name} in {path}" if len(visible) > 1 else str(path)
        note_repeated_columns(sheet[header], path)
        if as_shown:
            view = views.get(name, View())
            sheet = _as_shown(sheet, view)
            _unmerge(sheet, header, view, keys)
            _note_hidden_rows(sheet, header, view, where)
        rows += _rows_under(header, sheet, where)
    return rows


def read_sheets(path: Path) -> tuple[dict[str, Sheet], set[str]]:
    """Give the values of each sheet by its name, and the names of those that are hidden."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    check_size([path])
    try:
        check_unpacked_size(path)
        with CalamineWorkbook.from_path(path) as book:
            hidden = {sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible}
            loaded = (book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names)
            sheets = {sheet.name: sheet.to_python(skip_empty_area=False) for sheet in loaded}
    except (CalamineError, NotTextError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. If it has a password, save it without.") from None
    return {name: [list(map(_tidied, cells)) for cells in sheet] for name, sheet in sheets.items()}, hidden


def _tidied(value: Any) -> Any:
    """A workbook stores every number as a float."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else value


def _views(path: Path) -> dict[str, View]:
    try:
        return views_of(path)
    except Exception:  # These libraries are stricter than calamine. The text is still sure, and no number will be.
        return {}


def _as_shown(sheet: Sheet, view: View) -> Sheet:
    """Give the sheet with text in each cell, or else the reason why there is none."""
    shown = [list(map(_without_a_format, cells)) for cells in sheet]
    for (row, column), cell in view.cells.items():
        if column < len(sheet[0]):
            shown += [[""] * len(sheet[0]) for _ in range(len(shown), row + 1)]  # Its last rows may have no values.
            shown[row][column] = cell
    return shown


def _without_a_format(value: Any) -> str | Unreadable:
    if isinstance(value, bool):
        return str(value).upper()
    return value if isinstance(value, str) else UNKNOWN_FORMAT


def _unmerge(sheet: Sheet, header: int, view: View, keys: Sequence[str]) -> None:
    """Give a cell that is merged over several rows to each of them that has something of its own."""
    for rows, columns in view.merges:
        for row, column in product(range(rows.start, min(rows.stop, len(sheet))), columns):
            if column < len(sheet[row]) and (row, column) != (rows[0], columns[0]):
                sheet[row][column] = ""  # What a merge covers may still be stored.
    filled = [row for row in range(header + 1, len(sheet)) if any(sheet[row])]
    for rows, columns in view.merges:
        first = columns[0]
        if first >= len(sheet[header]):
            continue
        if rows[0] == header:
            for row in filled:
                if any(sheet[row][first + 1 : columns.stop]):
                    sheet[row][first] = _SPREAD_OUT
        elif rows[0] > header and column_name(sheet[header][first]) not in keys:
            for row in set(rows).intersection(filled):
                sheet[row][first] = sheet[rows[0]][first]


def _note_hidden_rows(sheet: Sheet, header: int, view: View, where: str) -> None:
    """A filter that was left on must not change which questions are asked."""
    hidden = [row for row in range(header + 1, len(sheet)) if row in view.hidden_rows and any(sheet[row])]
    if hidden:
        log.warning("Read %d hidden row(s) of %s too, such as row %d.", len(hidden), where, hidden[0] + 1)


def _rows_under(header: int, sheet: Sheet, where: str) -> Iterator[PlacedRow]:
    for number, cells in enumerate(sheet[header + 1 :], header + 2):
        named = {name: value for name, value in zip(sheet[header], cells, strict=False) if name != ""}
        yield PlacedRow(f"Row {number} of {where}", named)

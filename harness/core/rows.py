"""Rows from a CSV, Excel or JSON file, as spreadsheets and people save them."""

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import InputError
from haystacks.extraction import check_unpacked_size
from haystacks.text import MAX_BYTES, NotTextError, check_size, json_lines, kind_of, read_text

Row = dict[str, Any]

JSON_KINDS = (".json", ".jsonl", ".ndjson")
WORKBOOK_KINDS = (".xlsx", ".xlsm", ".xls", ".ods")
_TITLE_ROWS = 10

log = logging.getLogger(__name__)


class PlacedRow(NamedTuple):
    place: str
    """Where the user will find it, such as "Row 7 of questions.xlsx"."""
    cells: Row


def read_rows(path: Path, keys: Sequence[str], aliases: Mapping[str, str], encoding: str | None = None) -> list[Row]:
    """The file's rows, with each column under its own name or its alias's."""
    names = [*keys, *(alias for alias, name in aliases.items() if name in keys)]
    return [renamed(row.cells, aliases) for row in read_placed_rows(path, names, encoding)]


def read_placed_rows(
    path: Path,
    keys: Sequence[str],
    encoding: str | None = None,
    unwrap: Callable[[Row], Iterable[Row]] = lambda row: [row],
) -> list[PlacedRow]:
    """With tidy column names and no blank cells. The header is the first with one of `keys`.

    `unwrap` gives the rows that a JSON object stands for.
    """
    if kind_of(path) in JSON_KINDS:
        objects = (row for whole in json_objects(read_text(path, encoding), str(path)) for row in unwrap(whole))
        rows = [PlacedRow(f"Row {number} of {path}", row) for number, row in enumerate(objects, 1)]
    elif kind_of(path) in WORKBOOK_KINDS:
        rows = _workbook_rows(path, keys)
    else:
        rows = _delimited_rows(read_text(path, encoding), keys, path)
    tidy = (PlacedRow(place, _tidied(cells)) for place, cells in rows)
    rows = [row for row in tidy if row.cells]
    if not rows:
        raise InputError(f"{path} has no rows.")
    return rows


def renamed(row: Row, aliases: Mapping[str, str]) -> Row:
    return {aliases.get(name, name): value for name, value in row.items()}


def json_objects(text: str, name: str) -> list[Row]:
    """From a JSON list, a lone object, or JSON lines."""
    try:
        document = json.loads(text)
    except ValueError as error:
        if text.lstrip().partition("\n")[0].strip() in ("{", "["):  # It was never meant to be JSON lines.
            raise InputError(f"{name} is not JSON: {error}.") from None
        document = list(json_lines(text, name))
    objects = document if isinstance(document, list) else [document]
    if not all(isinstance(row, dict) for row in objects):
        raise InputError(f"{name} should hold JSON objects, one for each row.")
    return objects


def _tidied(row: Row) -> Row:
    return {column_name(name): value for name, value in row.items() if value not in ("", None)}


def column_name(name: object) -> str:
    return re.sub(r"[\W_]+", "_", str(name).lower().replace("%", " percent")).strip("_")


def _is_header(cells: Sequence[object], keys: Collection[str]) -> bool:
    return len(cells) > 1 and any(column_name(name) in keys for name in cells)


def _note_repeated_columns(header: Sequence[object], path: Path) -> None:
    for name, count in Counter(map(column_name, header)).items():
        if name and count > 1:
            log.warning("%s has %d columns named %s. Only the last is read.", path, count, name)


def _no_header(path: Path, keys: Sequence[str], first_rows: Iterable[Sequence[object]]) -> InputError:
    widest = max(([str(cell)[:40] for cell in row if cell != ""] for row in first_rows), key=len, default=[])
    seen = f" Its columns seem to be: {', '.join(widest[:20])}." if len(widest) > 1 else ""
    return InputError(f"{path} has no header with a {keys[0]!r} column and at least one more.{seen}")


def _delimited_rows(text: str, keys: Sequence[str], path: Path) -> list[PlacedRow]:
    csv.field_size_limit(MAX_BYTES)
    lines = [line + "\n" for line in text.split("\n")]
    tried = []
    for number, line in enumerate(lines[:_TITLE_ROWS], 1):
        for delimiter in ",;\t|":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if _is_header(header, keys):
                _note_repeated_columns(header, path)
                return [_row(header, *record) for record in _records(lines, number, delimiter, path)]
            tried.append(header)
    raise _no_header(path, keys, tried)


def _records(lines: list[str], header_line: int, delimiter: str, path: Path) -> Iterator[tuple[list[str], str]]:
    reader = csv.reader(lines[header_line:], delimiter=delimiter, skipinitialspace=True)
    start = header_line
    for number, cells in enumerate(reader, header_line + 1):
        end = header_line + reader.line_num
        place = f"Row {number} of {path}"
        has_several_lines = any("\n" in cell for cell in cells)  # Or a quote has swallowed other rows.
        if has_several_lines and not _closes_its_quotes(lines[start:end], delimiter):
            raise InputError(f"{place} opens a quote and does not close it where its cell ends.")
        yield cells, place
        start = end


def _closes_its_quotes(lines: list[str], delimiter: str) -> bool:
    unpadded = map(_without_padding, lines)
    try:
        list(csv.reader(unpadded, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _without_padding(line: str) -> str:
    return re.sub(r'" +(?=[,;\t|\n])', '"', line)


def _row(header: list[str], cells: list[str], place: str) -> PlacedRow:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(f"{place} has more cells than the header. Put quotes around text that holds the separator.")
    return PlacedRow(place, {name: cell.strip() for name, cell in zip(header, cells, strict=False) if name.strip()})


def _workbook_rows(path: Path, keys: Sequence[str]) -> list[PlacedRow]:
    """Those of every visible sheet that has the header."""
    sheets = _sheets(path)
    rows = []
    has_a_header = False
    for name, sheet in sheets.items():
        header_row = next((index for index, cells in enumerate(sheet[:_TITLE_ROWS]) if _is_header(cells, keys)), None)
        if header_row is None:
            continue
        has_a_header = True
        _note_repeated_columns(sheet[header_row], path)
        where = f"the sheet {name} in {path}" if len(sheets) > 1 else str(path)
        for number, cells in enumerate(sheet[header_row + 1 :], header_row + 2):
            named = zip(sheet[header_row], map(_cell_value, cells), strict=False)
            rows.append(
                PlacedRow(f"Row {number} of {where}", {column: value for column, value in named if column != ""})
            )
    if not has_a_header:
        raise _no_header(path, keys, (cells for sheet in sheets.values() for cells in sheet[:_TITLE_ROWS]))
    return rows


def _sheets(path: Path) -> dict[str, list[list[Any]]]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    check_size([path])
    try:
        check_unpacked_size(path)
        with CalamineWorkbook.from_path(path) as workbook:
            visible = [sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            return {name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in visible}
    except (CalamineError, NotTextError) as error:
        raise InputError(f"Cannot read {path} as a workbook: {error}. If it has a password, save it without.") from None


def _cell_value(value: Any) -> Any:
    """A workbook stores every number as a float."""
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value.replace("\r\n", "\n").strip() if isinstance(value, str) else value

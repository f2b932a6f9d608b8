"""The rows of a CSV file, whatever its separator, and the names in a header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import InputError, log
from haystacks.text import MAX_BYTES

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # In a file of one column, a comma is a part of the text.
TITLE_ROWS = 10  # The header is looked for among so many rows.
Row = dict[str, Any]


class PlacedRow(NamedTuple):
    """A row of a file, with the words that lead the user to it."""

    place: str  # Where the user will find it, such as "Row 7 of questions.xlsx".
    cells: Row


def delimited_rows(lines: Iterator[str], path: Path, keys: Sequence[str] = ()) -> Iterator[PlacedRow]:
    """Give the rows under the first header that has one of the `keys`, with their cells trimmed as people mean them.

    With no keys, the file is taken for a program's: its first row is the header, and its cells are left as they are.
    """
    csv.field_size_limit(MAX_BYTES)
    is_typed = bool(keys)
    top = list(islice(lines, TITLE_ROWS))
    found = _header_of_a_typed_file(top, path, keys) if is_typed else _header_of_a_programs_file(top, path)
    header_line, header, separator = found
    note_repeated_columns(header, path)
    lines = chain(top[header_line:], lines)
    lines_of_the_row: list[str] = []

    def remembered(line: str) -> str:
        lines_of_the_row.append(line)
        return line

    reader = csv.reader(map(remembered, lines), delimiter=separator, skipinitialspace=is_typed, strict=not is_typed)
    for number, cells in enumerate(reader, header_line + 1):
        place = f"Row {number} of {path}"
        has_several_lines = any("\n" in cell for cell in cells)  # Or a quote has swallowed other rows.
        if is_typed and has_several_lines and not _closes_its_quotes(lines_of_the_row, separator):
            raise InputError(f"{place} opens a quote and does not close it where its cell ends.")
        if any(cell.strip() for cell in cells[len(header) :]):
            advice = "Put quotes around text that holds the separator."
            raise InputError(f"{place} has more cells than the header. {advice}")
        lines_of_the_row.clear()
        texts = map(str.strip, cells) if is_typed else cells
        if any(map(str.strip, cells)):
            yield PlacedRow(place, {name: text for name, text in zip(header, texts, strict=False) if name.strip()})


def _header_of_a_typed_file(lines: list[str], path: Path, keys: Sequence[str]) -> tuple[int, list[str], str]:
    """Give its line's number, its names and its separator."""
    separators = [_separator_of(line, keys) for line in lines]
    rows = list(map(_cells, lines, separators))
    index = find_header(rows, keys)
    if index is None:
        raise no_header(path, keys, (_cells(line, separator) for line in lines for separator in _SEPARATORS))
    return index + 1, rows[index], separators[index]


def _separator_of(line: str, keys: Sequence[str]) -> str:
    """Give the first that makes a header of the line."""
    present = (separator for separator in _SEPARATORS if separator in line)
    return next((separator for separator in present if _names_one_of(_cells(line, separator), keys)), _NO_SEPARATOR)


def _header_of_a_programs_file(lines: list[str], path: Path) -> tuple[int, list[str], str]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            separator = max(_SEPARATORS, key=line.count)
            return number, _cells(line, separator), separator
    raise InputError(f"{path} has no rows.")


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _closes_its_quotes(lines: list[str], separator: str) -> bool:
    unpadded = (re.sub(r'" +(?=[,;\t|\n])', '"', line) for line in lines)
    try:
        list(csv.reader(unpadded, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def column_name(name: object) -> str:
    """Give a column's name in lower case, with underscores between its words."""
    return re.sub(r"[\W_]+", "_", str(name).lower().replace("%", " percent")).strip("_")


def find_header(rows: Sequence[Sequence[object]], keys: Collection[str]) -> int | None:
    """Give the index of the row that names a column which is sought. One that names no other may be only a title."""
    naming = [index for index, cells in enumerate(rows) if _names_one_of(cells, keys)]
    with_others = [index for index in naming if sum(name != "" for name in rows[index]) > 1]
    return next(iter(with_others or naming), None)


def _names_one_of(cells: Sequence[object], keys: Collection[str]) -> bool:
    return any(column_name(name) in keys for name in cells)


def note_repeated_columns(header: Sequence[object], path: Path) -> None:
    """Warn of each name that a header has more than once."""
    for name, count in Counter(map(column_name, header)).items():
        if name and count > 1:
            log.warning("%s has %d columns named %s. Only the last is read.", path, count, name)


def no_header(path: Path, keys: Sequence[str], first_rows: Iterable[Sequence[object]]) -> InputError:
    """Make the error for a file whose first rows hold no header with one of the keys."""
    widest = max(([str(cell)[:40] for cell in row if cell != ""] for row in first_rows), key=len, default=[])
    seen = f" Its columns seem to be: {', '.join(widest[:20])}." if len(widest) > 1 else ""
    return InputError(f"{path} has no header with a {keys[0]!r} column.{seen}")

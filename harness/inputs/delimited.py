"""The rows of a CSV file, whatever its separator, and the names in a header."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import InputError, log
from haystacks.text import MAX_BYTES

_SEPARATORS = ",;\t|"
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
    header_line, header, separator = _find_the_header(lines, path, keys)
    is_typed = bool(keys)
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


def _find_the_header(lines: Iterator[str], path: Path, keys: Sequence[str]) -> tuple[int, list[str], str]:
    """Give its line's number, its names and its separator."""
    tried = []
    for number, line in enumerate(islice(lines, TITLE_ROWS), 1):
        for separator in _SEPARATORS if keys else max(_SEPARATORS, key=line.count):
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if is_header(header, keys) if keys else line.strip():
                note_repeated_columns(header, path)
                return number, header, separator
            tried.append(header)
    raise no_header(path, keys, tried) if keys else InputError(f"{path} has no rows.")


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


def is_header(cells: Sequence[object], keys: Collection[str]) -> bool:
    """Say whether a row has several cells, one of which names a column that is sought."""
    return len(cells) > 1 and any(column_name(name) in keys for name in cells)


def note_repeated_columns(header: Sequence[object], path: Path) -> None:
    """Warn of each name that a header has more than once."""
    for name, count in Counter(map(column_name, header)).items():
        if name and count > 1:
            log.warning("%s has %d columns named %s. Only the last is read.", path, count, name)


def no_header(path: Path, keys: Sequence[str], first_rows: Iterable[Sequence[object]]) -> InputError:
    """Make the error for a file whose first rows hold no header with one of the keys."""
    widest = max(([str(cell)[:40] for cell in row if cell != ""] for row in first_rows), key=len, default=[])
    seen = f" Its columns seem to be: {', '.join(widest[:20])}." if len(widest) > 1 else ""
    return InputError(f"{path} has no header with a {keys[0]!r} column and at least one more.{seen}")

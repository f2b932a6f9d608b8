"""Rows from a CSV, Excel, JSON or Parquet file: whole, as people save them, or streamed, as programs write them."""

import ast
import csv
import gzip
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from harness.core.errors import InputError, from_extra
from harness.inputs.cell_formats import exported_cell
from harness.inputs.delimited import PlacedRow, Row, column_name, delimited_rows
from harness.inputs.workbooks import WORKBOOK_KINDS, workbook_rows
from haystacks.text import is_gzipped, json_lines, kind_of, read_text, reading

JSON_KINDS = (".json", ".jsonl", ".ndjson")
TABLE_KINDS = (*JSON_KINDS, *WORKBOOK_KINDS, ".csv", ".tsv")
LARGE_FILE_KINDS = (".parquet", ".jsonl", ".ndjson", ".csv", ".tsv")
_SMALL_BYTES = 20_000_000
_STRING = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
# numpy prints an array with no commas, and wraps it in array(…) when it lies inside a dict.
_STRINGS_WITH_NO_COMMA = re.compile(rf"({_STRING})(\s*(?=['\"]))?", re.DOTALL)
_ARRAY = re.compile(rf"({_STRING})|\barray(?=\()|,\s*dtype=[^)]*", re.DOTALL)


def read_rows(path: Path, keys: Sequence[str], aliases: Mapping[str, str], encoding: str | None = None) -> list[Row]:
    """Read a file's rows, with each column under its own name or its alias's."""
    names = [*keys, *(alias for alias, name in aliases.items() if name in keys)]
    return [renamed(row.cells, aliases) for row in read_placed_rows(path, names, encoding)]


def read_placed_rows(
    path: Path,
    keys: Sequence[str],
    encoding: str | None = None,
    unwrap: Callable[[Row], Iterable[Row]] = lambda row: [row],
    as_shown: bool = False,
) -> list[PlacedRow]:
    """Read a file's rows, with tidy column names and no blank cells. The header is the first with one of `keys`.

    `unwrap` gives the rows that a JSON object stands for. With `as_shown`, a table's cell is the text that
    it shows, or is `Unreadable`.
    """
    if kind_of(path) in JSON_KINDS:
        objects = (row for whole in json_objects(read_text(path, encoding), str(path)) for row in unwrap(whole))
        rows = [PlacedRow(f"Row {number} of {path}", row) for number, row in enumerate(objects, 1)]
    elif kind_of(path) in WORKBOOK_KINDS:
        rows = workbook_rows(path, keys, as_shown)
    else:
        lines = (line + "\n" for line in read_text(path, encoding).split("\n"))
        rows = list(delimited_rows(lines, path, keys))
        if as_shown:
            rows = list(map(_with_errors_marked, rows))
    tidy = (PlacedRow(place, _tidied(cells)) for place, cells in rows)
    rows = [row for row in tidy if row.cells]
    if not rows:
        raise InputError(f"{path} has no rows.")
    return rows


def renamed(row: Row, aliases: Mapping[str, str]) -> Row:
    """Give the row with each aliased column under its usual name."""
    return {aliases.get(name, name): value for name, value in row.items()}


def json_objects(text: str, name: str) -> list[Row]:
    """Read the objects of a JSON list, of a lone object, or of JSON lines."""
    try:
        document = json.loads(text)
    except ValueError as error:
        if text.lstrip().partition("\n")[0].strip() in ("{", "["):  # It was never meant to be JSON lines.
            raise InputError(f"{name} is not JSON: {error}.") from None
        document = [row for _, row in json_lines(text.split("\n"), name)]
    objects = document if isinstance(document, list) else [document]
    if not all(isinstance(row, dict) for row in objects):
        raise InputError(f"{name} should hold JSON objects, one for each row.")
    return objects


def _with_errors_marked(row: PlacedRow) -> PlacedRow:
    return row._replace(cells={name: exported_cell(text) for name, text in row.cells.items()})


def _tidied(row: Row) -> Row:
    return {column_name(name): value for name, value in row.items() if value not in ("", None)}


def stream_rows(path: Path, encoding: str | None) -> Iterator[Row]:
    """Read the rows of a Parquet, JSONL or CSV file one at a time, since it may not fit in memory."""
    kind = kind_of(path)
    if kind not in LARGE_FILE_KINDS:
        raise InputError(f"{path} is not a Parquet, JSONL or CSV file, going by its name.")
    with reading(path):
        if kind == ".parquet":
            yield from _parquet_rows(path)
            return
        try:
            with _opened(path, encoding) as lines:
                if kind in (".csv", ".tsv"):
                    yield from (_tidied(row.cells) for row in delimited_rows(lines, path))
                else:
                    yield from _json_rows(lines, path)
        except UnicodeError:
            raise InputError(f"{path} is not text in {encoding or 'UTF-8'}. Give its --encoding.") from None
        except csv.Error as error:
            raise InputError(f"Cannot read {path} as CSV: {error}.") from None


def as_a_list(value: Any) -> list[Any]:
    """Give the list in a cell, which a CSV file holds as JSON, or as Python or numpy prints it."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            value = read_printed(value)
    if not isinstance(value, list):
        raise ValueError(f"{value!r:.40} is not a list")
    return value


def whole_number(value: Any) -> int:
    """Give the integer in a cell. A spreadsheet may have written 4096 as 4096.0."""
    return round(float(value))


def _opened(path: Path, encoding: str | None) -> TextIO:
    """Finding an encoding takes the whole text, so a large file is UTF-8 unless it is said not to be."""
    if path.stat().st_size <= _SMALL_BYTES and not is_gzipped(path):
        return io.StringIO(read_text(path, encoding))
    encoding = encoding or "utf-8-sig"
    return gzip.open(path, "rt", encoding=encoding) if is_gzipped(path) else path.open(encoding=encoding)


def _json_rows(lines: TextIO, path: Path) -> Iterator[Row]:
    for number, row in json_lines(lines, str(path)):
        if not isinstance(row, dict):
            raise InputError(f"Line {number} of {path} should hold one row, as a JSON object.")
        yield row


def _parquet_rows(path: Path) -> Iterator[Row]:
    arrow, parquet = (from_extra(module, "parquet") for module in ("pyarrow", "pyarrow.parquet"))
    arrow.set_memory_pool(arrow.system_memory_pool())  # Its own pool keeps what it has freed.
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(batch_size=1, use_threads=False):
                yield from batch.to_pylist()
    except arrow.ArrowException as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None


def read_printed(text: str) -> Any:
    """Read a value as Python or numpy prints it. It raises what `ast.literal_eval` raises."""
    without_arrays = _ARRAY.sub(r"\1", text.strip())
    with_commas = _STRINGS_WITH_NO_COMMA.sub(lambda text: text[1] + ("" if text[2] is None else ", "), without_arrays)
    return ast.literal_eval(with_commas)

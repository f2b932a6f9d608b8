"""The rows of a Parquet, JSONL or CSV file that may be too large to hold, one at a time and exactly as written."""

import csv
import gzip
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from harness.core.errors import InputError
from harness.core.extras import from_extra
from harness.core.printed_lists import read_printed
from harness.core.rows import Row, column_name
from haystacks.text import MAX_BYTES, is_gzipped, kind_of, read_text, reading

KINDS = (".parquet", ".jsonl", ".ndjson", ".csv", ".tsv")
_SMALL_BYTES = 20_000_000


def rows_of(path: Path, encoding: str | None) -> Iterator[Row]:
    kind = kind_of(path)
    if kind not in KINDS:
        raise InputError(f"{path} is not a Parquet, JSONL or CSV file, going by its name.")
    with reading(path):
        if kind == ".parquet":
            yield from _parquet_rows(path)
            return
        try:
            with _opened(path, encoding) as lines:
                yield from _delimited_rows(lines) if kind in (".csv", ".tsv") else _json_rows(lines, path)
        except UnicodeError:
            raise InputError(f"{path} is not text in {encoding or 'UTF-8'}. Give its --encoding.") from None
        except csv.Error as error:
            raise InputError(f"Cannot read {path} as CSV: {error}.") from None


def as_a_list(value: Any) -> list[Any]:
    """A CSV cell holds a list as JSON, or as Python or numpy prints it."""
    if isinstance(value, str):
        try:
            value = json.loads(value)
        except ValueError:
            value = read_printed(value)
    if not isinstance(value, list):
        raise ValueError(f"{value!r:.40} is not a list")
    return value


def whole_number(value: Any) -> int:
    """A spreadsheet may have written 4096 as 4096.0."""
    return round(float(value))


def _opened(path: Path, encoding: str | None) -> TextIO:
    """Finding an encoding takes the whole text, so a large file is UTF-8 unless it is said not to be."""
    if path.stat().st_size <= _SMALL_BYTES and not is_gzipped(path):
        return io.StringIO(read_text(path, encoding))
    encoding = encoding or "utf-8-sig"
    return gzip.open(path, "rt", encoding=encoding) if is_gzipped(path) else path.open(encoding=encoding)


def _json_rows(lines: TextIO, path: Path) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = json.loads(line)
            except ValueError as error:
                raise InputError(f"Line {number} of {path} is not JSON: {error}.") from None
            if not isinstance(row, dict):
                raise InputError(f"Line {number} of {path} should hold one row, as a JSON object.")
            yield row


def _delimited_rows(lines: TextIO) -> Iterator[Row]:
    csv.field_size_limit(MAX_BYTES)
    header = next((line for line in lines if line.strip()), "")
    delimiter = max(",;\t", key=header.count)
    names = [column_name(name) for name in next(csv.reader([header], delimiter=delimiter), [])]
    for cells in csv.reader(lines, delimiter=delimiter, strict=True):
        if any(map(str.strip, cells)):
            yield {name: cell for name, cell in zip(names, cells, strict=False) if cell}


def _parquet_rows(path: Path) -> Iterator[Row]:
    arrow, parquet = (from_extra(module, "parquet") for module in ("pyarrow", "pyarrow.parquet"))
    arrow.set_memory_pool(arrow.system_memory_pool())  # Its own pool keeps what it has freed.
    try:
        with parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            for batch in file.iter_batches(batch_size=1, use_threads=False):
                yield from batch.to_pylist()
    except arrow.ArrowException as error:
        raise InputError(f"Cannot read {path} as Parquet: {error}") from None

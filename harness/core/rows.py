"""Rows from a CSV or JSON file, as spreadsheets and people save them."""

import csv
import io
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.core.errors import InputError
from haystacks.text import MAX_BYTES, json_lines, kind_of, read_text

Row = dict[str, Any]

_TITLE_ROWS = 10


def read_rows(path: Path, keys: Sequence[str], aliases: Mapping[str, str], encoding: str | None = None) -> list[Row]:
    """The file's rows, with tidy column names and no blank cells. The header is the first with one of `keys`."""
    text = read_text(path, encoding)
    if kind_of(path) in (".json", ".jsonl", ".ndjson"):
        objects = json_objects(text, str(path))
    else:
        objects = _delimited(text, [*keys, *(alias for alias, name in aliases.items() if name in keys)], path)
    rows = [
        {aliases.get(_column(name), _column(name)): value for name, value in row.items() if value not in ("", None)}
        for row in objects
    ]
    if not any(rows):
        raise InputError(f"{path} has no rows.")
    return [row for row in rows if row]


def json_objects(text: str, name: str) -> list[Row]:
    """From a JSON list, a lone object, or JSON lines."""
    try:
        document = json.loads(text)
    except ValueError:
        document = list(json_lines(text, name))
    objects = document if isinstance(document, list) else [document]
    if not all(isinstance(row, dict) for row in objects):
        raise InputError(f"{name} should hold JSON objects, one for each row.")
    return objects


def _column(name: str) -> str:
    return re.sub(r"[\W_]+", "_", name.lower().replace("%", " percent")).strip("_")


def _delimited(text: str, keys: Sequence[str], path: Path) -> list[Row]:
    csv.field_size_limit(MAX_BYTES)
    lines = text.split("\n")
    for skipped, line in enumerate(lines[:_TITLE_ROWS]):
        for delimiter in ",;\t|":
            header = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if len(header) > 1 and any(_column(name) in keys for name in header):
                body = io.StringIO("\n".join(lines[skipped + 1 :]))
                reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
                return [_row(header, cells, f"Line {skipped + 1 + reader.line_num} of {path}") for cells in reader]
    raise InputError(f"{path} has no header with a {keys[0]!r} column and at least one more.")


def _row(header: list[str], cells: list[str], where: str) -> Row:
    if any(cell.strip() for cell in cells[len(header) :]):
        raise InputError(f"{where} has more cells than the header. Put quotes around text that holds the separator.")
    return {name: cell.strip() for name, cell in zip(header, cells, strict=False) if name.strip()}

"""An append-only file of JSON lines that survives a kill at any moment."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import FileIO
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter, ValidationError

from harness.core.errors import InputError, MeasurementError, log
from haystacks.text import reading

T = TypeVar("T")
_adapter = cache(TypeAdapter)


class LineFile(Generic[T]):
    """A file of JSON lines, each of which is one instance of a dataclass."""

    def __init__(self, path: Path, row_type: type[T]) -> None:
        self.path = path
        self._row_type: Any = row_type
        self._file: FileIO | None = None

    def __iter__(self) -> Iterator[T]:
        if not self.path.exists():
            return
        with reading(self.path), self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                row = self._parse(line, number)
                if row is not None:
                    yield row
                elif line.strip() and line.endswith(b"\n"):  # A torn last line is expected after a kill.
                    log.warning("Skipped line %d of %s, which is damaged.", number, self.path)

    def append(self, row: T) -> None:
        """Add a line, unbuffered, so that it outlives the process from the moment that this returns."""
        line = json.dumps(vars(row)).encode() + b"\n"
        try:
            self._file = self._file or self._open_at_line_start()
            while line:
                written = self._file.write(line)
                line = line[written:]
        except OSError as error:
            self.close()  # So that the next line begins by mending the end.
            raise _cannot_write(self.path.parent, error) from error

    def close(self) -> None:
        if self._file:
            self._file.close()
            self._file = None

    def _parse(self, line: bytes, number: int) -> T | None:
        """None for what is no row at all. A row with an impossible value is refused, since it would be believed."""
        try:
            fields = json.loads(line)
        except ValueError:
            return None
        try:
            row: T = _adapter(self._row_type).validate_python(fields)
        except ValidationError as error:
            if any(problem["type"] in ("missing", "dataclass_type") for problem in error.errors()):
                return None
            raise InputError(f"Line {number} of {self.path} cannot be right. {describe(error)}") from None
        return row

    def _open_at_line_start(self) -> FileIO:
        self.path.touch()
        with self.path.open("r+b") as file:
            last = b"\n"
            for line in file:
                last = line
            if not last.endswith(b"\n"):
                try:
                    json.loads(last)
                    file.write(b"\n")
                except ValueError:
                    file.truncate(file.tell() - len(last))
        return FileIO(self.path, "a")


def describe(error: ValidationError) -> str:
    """Put the first of pydantic's complaints into a sentence."""
    problem = error.errors()[0]
    place = ".".join(map(str, problem["loc"]))
    return f"{place}: {problem['msg']}."


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Turn a failure to write into an error that names the folder."""
    try:
        yield
    except OSError as error:
        raise _cannot_write(folder, error) from error


def _cannot_write(folder: Path, error: OSError) -> MeasurementError:
    return MeasurementError(f"Cannot write to {folder}: {error.strerror}. Finished trials are kept.")

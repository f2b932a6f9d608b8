"""The run folder: run.json says what was measured, and trials.jsonl holds the records."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields
from io import FileIO
from os import PathLike
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from harness.core.errors import InputError, MeasurementError
from harness.core.trial import Outcome, Record
from harness.spec import Spec, about, flag
from haystacks.text import reading

FORMAT_VERSION = 1

_RECORD_FIELDS = {field.name for field in fields(Record)}

log = logging.getLogger(__name__)


@dataclass
class Manifest:
    """run.json. docs/run-format.md describes the fields."""

    spec: dict[str, Any]
    fingerprint: dict[str, Any]
    digests: dict[str, str]
    planned: list[dict[str, Any]] = field(default_factory=list)
    preflight: dict[str, Any] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)
    batches: dict[str, list[str]] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def differences(self, other: "Manifest") -> dict[str, str]:
        """Each thing that makes the two different experiments, by name, with a phrase for the user."""
        ours, theirs = self.fingerprint, other.fingerprint
        found = {
            name: f"{flag(name)} ({ours[name]!r} against {theirs[name]!r})"
            for name in ours
            if name in theirs and ours[name] != theirs[name]
        }
        return found | {
            name: name for name, digest in self.digests.items() if other.digests.get(name, digest) != digest
        }


def fingerprint(spec: Spec, **resolved: Any) -> dict[str, Any]:
    """The options that decide what is measured. Files count by their digests, so that they may move."""
    options = {name: value for name, value in spec.stored().items() if about(name)["identity"]}
    for name in ("needles", "questions", "corpus"):
        options[name] = options[name] and "a file"
    if options["haystack"] not in ("prose", "noise"):
        options["haystack"] = "files"
    del options["data"]
    return (
        options | {"depths": list(spec.depths) if spec.pack else None, "max_length": bool(spec.max_length)} | resolved
    )


class RunFolder:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._manifest = self.path / "run.json"
        self._trials = self.path / "trials.jsonl"
        self._file: FileIO | None = None

    def exists(self) -> bool:
        return self._manifest.is_file()

    def manifest(self) -> Manifest:
        if not self.exists():
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        try:
            with reading(self._manifest):
                stored = json.loads(self._manifest.read_bytes())
            if (version := stored["format_version"]) <= FORMAT_VERSION:
                return Manifest(**stored)
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(f"{self._manifest} is damaged, or is not ucurve's: {error}") from error
        raise InputError(
            f"{self.path} has format version {version}, and this ucurve reads up to {FORMAT_VERSION}. Upgrade ucurve."
        )

    def lines(self) -> Iterator[Record]:
        """Every record in the order written. Of those with one id, the last counts."""
        if not self._trials.exists():
            return
        with reading(self._trials), self._trials.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    row = {name: value for name, value in json.loads(line).items() if name in _RECORD_FIELDS}
                    row["outcome"] = Outcome(row["outcome"])
                    yield Record(**row)
                except (ValueError, KeyError, TypeError, AttributeError):
                    if line.strip() and line.endswith(b"\n"):  # A torn last line is expected after a kill.
                        log.warning("Skipped line %d of %s, which is damaged.", number, self._trials)

    def records(self) -> dict[str, Record]:
        return {record.id: record for record in self.lines()}

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Take the folder's lock, which the system releases however the process ends."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(f"Another ucurve process is using {self.path} and holds its lock. Wait for it.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out.") from error
        with lock:
            if self._trials.exists() and not self.exists():
                raise InputError(f"{self.path} has trials but no run.json to say whose. Choose another --out.")
            try:
                yield
            finally:
                if self._file:
                    self._file.close()
                    self._file = None

    def save(self, manifest: Manifest) -> None:
        partial = self._manifest.with_suffix(".part")
        with self._disk():
            partial.write_text(json.dumps(asdict(manifest), indent=1) + "\n")
            partial.replace(self._manifest)

    def append(self, record: Record) -> None:
        """Unbuffered, so that a record outlives the process from the moment that this returns."""
        line = json.dumps(vars(record)).encode() + b"\n"
        with self._disk():
            file, self._file = self._file or self._open_at_line_start(), None  # After a failure, mend the end again.
            try:
                while line:
                    line = line[file.write(line) :]
            except OSError:
                file.close()
                raise
            self._file = file

    def _open_at_line_start(self) -> FileIO:
        self._trials.touch()
        with self._trials.open("r+b") as file:
            last = b"\n"
            for last in file:  # noqa: B007
                pass
            if not last.endswith(b"\n"):
                try:
                    json.loads(last)
                    file.write(b"\n")
                except ValueError:
                    file.truncate(file.tell() - len(last))
        return FileIO(self._trials, "a")

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise MeasurementError(
                f"Cannot write to {self.path}: {error.strerror}. Finished trials are kept."
            ) from error

"""The files of a run folder, and the lock on them. docs/run-format.md describes each."""

import json
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from harness.core.errors import InputError
from harness.core.record import Record
from harness.store import released
from harness.store.lines import LineFile, describe, writing_to
from harness.store.manifest import FORMAT_VERSION, Manifest, Submission
from harness.store.spending import Charge, Spending, latest_charges, missing_charges
from haystacks.text import reading

REPORT_LISTING = ".report-files"
_LOCK = ".lock"
_SET_ASIDE = ".before-"
_WAS_SET_ASIDE = re.compile(re.escape(_SET_ASIDE) + r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True)
class Ruling:
    """A judge's verdict on one reply: a line of verdicts.jsonl."""

    key: str  # A hash of the judge and of what it was shown.
    judge: str
    question: str
    answers: list[str]
    reply: str
    text: str
    accepted: bool | None  # None if the text cannot be read as a verdict.
    served_model: str | None = None


class RunFolder:
    """A run's folder, through which all of its files are read and written."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self.trials = LineFile(self.path / "trials.jsonl", Record)  # Of the records with one id, the last counts.
        self.awaiting = LineFile(self.path / "awaiting.jsonl", Record)  # Replies that a slow scorer was handed.
        self.charges = LineFile(self.path / "spending.jsonl", Charge)
        self.verdicts = LineFile(self.path / "verdicts.jsonl", Ruling)
        self.failing_requests = self.path / "failing-requests"  # A check exports them there.
        self.submitting = self.path / "submitting.json"
        """It exists from just before a batch is submitted until the batch's id is stored."""
        self._manifest = self.path / "run.json"
        self._next_manifest = self.path / "run.next"
        self._next_trials = self.path / "trials.next"

    def exists(self) -> bool:
        return self._manifest.is_file()

    def manifest(self) -> Manifest:
        if not self.exists():
            raise InputError(f"{self.path} is not a run folder: it has no run.json.")
        path = self._next_manifest if self._is_half_switched() else self._manifest
        try:
            with reading(path):
                document = json.loads(path.read_bytes())
            version = document["format_version"]
            if version <= FORMAT_VERSION:
                return released.upgraded(document)
        except ValidationError as error:
            raise InputError(f"{self._manifest} is damaged, or is not ucurve's. {describe(error)}") from None
        except (json.JSONDecodeError, UnicodeError, KeyError, TypeError) as error:
            raise InputError(f"{self._manifest} is damaged, or is not ucurve's: {error}") from error
        reach = f"this ucurve reads up to {FORMAT_VERSION}"
        raise InputError(f"{self.path} has format version {version}, and {reach}. Upgrade ucurve.")

    def records(self) -> dict[str, Record]:
        """Read each trial's last record, or its reply if a kill came before that was scored."""
        records = {record.id: record for record in self.trials}
        for record in self.awaiting:
            concluded = records.get(record.id)
            if concluded is None or (concluded.answered_at or "") < (record.answered_at or ""):
                records[record.id] = record
        return records

    def all_charges(self, records: Iterable[Record]) -> list[Charge]:
        charges = latest_charges(self.charges)
        return charges + missing_charges(charges, records)

    def open_spending(self, records: Iterable[Record]) -> Spending:
        """Open the spending, to add to it. What only the records knew of is written down first."""
        charges = latest_charges(self.charges)
        missing = missing_charges(charges, records)
        for charge in missing:
            self.charges.append(charge)
        return Spending(self.charges, charges + missing)

    def unconfirmed_submission(self) -> Submission | None:
        if not self.submitting.exists():
            return None
        try:
            return Submission.model_validate_json(self.submitting.read_bytes())
        except ValidationError as error:
            raise InputError(f"{self.submitting} is damaged. {describe(error)}") from None

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Take the folder's lock, and mend what a kill has left."""
        with locked(self.path):
            if self.trials.path.exists() and not self.exists():
                raise InputError(f"{self.path} has trials but no run.json to say whose. Choose another --out.")
            try:
                self._mend()
                yield
                self._mend()
            finally:
                for file in (self.trials, self.awaiting, self.charges, self.verdicts):
                    file.close()

    def save(self, manifest: Manifest) -> None:
        self._replace(self._manifest, manifest.document())

    def announce(self, submission: Submission) -> None:
        self._replace(self.submitting, submission.model_dump())

    def save_together(self, manifest: Manifest, records: Iterable[Record]) -> None:
        """Append the records and replace the manifest, both or neither. Renaming the trials is the deciding step."""
        self.trials.close()
        with writing_to(self.path):
            self.trials.path.touch()
            shutil.copyfile(self.trials.path, self._next_trials)
            extended = LineFile(self._next_trials, Record)
            for record in records:
                extended.append(record)
            extended.close()
            self._replace(self._next_manifest, manifest.document())
            self._next_trials.replace(self.trials.path)
            self._next_manifest.replace(self._manifest)

    def set_aside(self) -> Path:
        """Move the run and its report into a new folder beside this one. Other files stay."""
        self.trials.close()  # An open file would follow the move, and take the new run's trials with it.
        report_files = [self.path / name for name in self.report_files()]
        here = self.path.resolve()
        stem = f"{here.name}{_SET_ASIDE}{time.strftime('%Y-%m-%d')}"
        sibling = next(path for path in numbered(here.with_name(stem)) if not path.exists())
        with writing_to(here.parent):
            sibling.mkdir()
            shutil.copy2(self._manifest, sibling)
            # Whenever this is interrupted, no trials are left without the run.json that says whose they are.
            line_files = (self.awaiting, self.trials, self.charges, self.verdicts)
            for file in (*(lines.path for lines in line_files), self.submitting, self.failing_requests, *report_files):
                if file.exists():
                    file.rename(sibling / file.name)
            self._manifest.unlink()
        return self.path.with_name(sibling.name) if self.path.name == here.name else sibling

    def report_files(self) -> list[str]:
        """Give the names of the files that the last report in this folder wrote."""
        listing = self.path / REPORT_LISTING
        if listing.exists():
            return [Path(name).name for name in listing.read_text("utf-8").splitlines()] + [REPORT_LISTING]
        page = self.path / "report.html"
        if page.is_file() and released.REPORT_MARK in page.read_bytes():
            return [file.name for file in self.path.iterdir() if released.REPORT_FILE.fullmatch(file.name)]
        return []

    def _is_half_switched(self) -> bool:
        return self._next_manifest.exists() and not self._next_trials.exists()

    def _mend(self) -> None:
        """Finish or undo what a kill interrupted."""
        with writing_to(self.path):
            if self._is_half_switched():
                self._next_manifest.replace(self._manifest)
            self._next_manifest.unlink(missing_ok=True)
            self._next_trials.unlink(missing_ok=True)
            if self.awaiting.path.exists():
                records = self.records()
                for record in self.awaiting:
                    if records[record.id] == record:
                        self.trials.append(record)
                self.awaiting.close()
                self.awaiting.path.unlink()

    def _replace(self, path: Path, document: object) -> None:
        partial = path.with_suffix(".part")
        with writing_to(self.path):
            partial.write_text(json.dumps(document, indent=1) + "\n")
            partial.replace(path)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make a folder and take its lock, which the system releases however the process ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / _LOCK).acquire(timeout=0)
    except Timeout:
        raise InputError(f"Another ucurve process is using {folder} and holds its lock. Wait for it.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another --out.") from error
    with lock:
        yield


def runs_in(location: str | PathLike[str]) -> list[Path]:
    """Give the run folders of a study, but for those that were set aside. Anything else has none."""
    path = Path(location)
    if not path.is_dir() or RunFolder(path).exists():
        return []
    runs = [child for child in sorted(path.iterdir()) if RunFolder(child).exists()]
    return [run for run in runs if not _WAS_SET_ASIDE.search(run.name)]


def numbered(path: Path) -> Iterator[Path]:
    """Give the paths NAME, NAME-2, NAME-3 and so on."""
    yield path
    yield from (path.with_name(f"{path.name}-{number}") for number in count(2))

"""The trials of a stored run, with their prompts built again."""

import difflib
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from os import PathLike

from harness.core.errors import InputError
from harness.core.record import FAILED_ANSWERS, Outcome, Record
from harness.core.trial import WITHOUT_THE_ANSWER, Trial
from harness.store.folder import RunFolder
from harness.tasks.prompts import Prompts


@dataclass(frozen=True)
class Shown:
    record: Record
    trial: Trial | None
    """Built again from the spec. None unless it is exactly what was sent."""
    simulated: bool
    problem: str | None = None


class StoredRun:
    def __init__(self, run: str | PathLike[str]) -> None:
        self.folder = RunFolder(run)
        self.manifest = self.folder.manifest()
        self._records = self.folder.records()

    def record(self, trial_id: str) -> Record:
        if trial_id not in self._records:
            close = difflib.get_close_matches(trial_id, list(self._records)[:5000], n=3, cutoff=0)
            raise InputError(f"{self.folder.path} has no trial {trial_id!r}. Its ids look like: {', '.join(close)}.")
        return self._records[trial_id]

    def records(self, outcomes: Collection[Outcome] = ()) -> list[Record]:
        """In the order of the grid. Where the prompt does not hold the answer, not giving it is no failure."""
        records = sorted(self._records.values(), key=lambda r: (r.task, r.length, r.depth or 0, r.item, r.id))
        if not outcomes:
            return records
        fair = [r for r in records if r.condition not in WITHOUT_THE_ANSWER or r.outcome not in FAILED_ANSWERS]
        return [record for record in fair if record.outcome in outcomes]

    def show(self, record: Record) -> Shown:
        simulated = self.manifest.simulated
        try:
            trial = self._prompts.build(record.point).with_tag(record.tag)
        except (InputError, LookupError) as error:
            return Shown(record, None, simulated, f"The prompt cannot be rebuilt. {error}")
        if trial.sha256 == record.prompt_sha256:
            return Shown(record, trial, simulated)
        digests = self._prompts.tasks[record.task].digests
        changed = ", ".join(name for name, digest in digests.items() if self.manifest.digests.get(name) != digest)
        cause = f"the {changed or 'tokenizer or the task'} has changed since the run"
        return Shown(record, None, simulated, f"The rebuilt prompt does not match the stored hash: {cause}.")

    @cached_property
    def _prompts(self) -> Prompts:
        return Prompts.of_stored_run(self.manifest)


def show(run: str | PathLike[str], trial_id: str) -> Shown:
    stored = StoredRun(run)
    return stored.show(stored.record(trial_id))

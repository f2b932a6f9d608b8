"""Storing a trial's record, with its reply first and its score second."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from pydantic import BaseModel

from harness.client.knowledge import ServerKnowledge
from harness.core.errors import MeasurementError, log
from harness.core.record import Outcome, Record
from harness.results.phrases import without_json
from harness.runner.plan import Round
from harness.runner.run import Observer
from harness.runner.scoring import Scorers
from harness.scoring.outcomes import unscored
from harness.store import Manifest, Progress, RunFolder, Spending

MAX_FAILURES_IN_A_ROW = 100


@dataclass
class Ledger:
    """The keeper of a run's records. It has each reply scored, stores it, and tells the observer."""

    folder: RunFolder
    manifest: Manifest
    progress: Progress
    knowledge: ServerKnowledge
    spending: Spending
    scorers: Scorers
    observer: Observer

    def __post_init__(self) -> None:
        self.warns_of_failures = True
        self.last_error = ""
        self.last_record: Record | None = None
        self.failed: set[str] = set()  # The trials that this command has left unscored, and does not ask again.
        self._being_scored: dict[str, str | None] = {}  # Each with the cause, if it has been taken back meanwhile.
        self._warned: set[Outcome] = set()
        self._failures_in_a_row = 0

    def save_manifest(self) -> None:
        self.manifest.learned = self.knowledge.to_store()
        self.folder.save(self.manifest)

    def save_state(self, state: BaseModel) -> None:
        """Store what has changed in a plan's state."""
        self.manifest.plan.state.update(state.model_dump(mode="json", exclude_unset=True))
        self.save_manifest()

    def outstanding(self, families: Round) -> Round:
        for family in families:
            todo = [point for point in family if not self.progress.is_settled(point) and point.id not in self.failed]
            if todo:
                yield todo

    async def conclude(self, record: Record) -> None:
        """Score the record if it holds a reply, and store it."""
        self._note_spending(record)
        if record.awaits_scorer:
            if not self.scorers.of(record.task).is_instant:
                self.folder.awaiting.append(record)
                self.progress.add(record)
            self._being_scored[record.id] = None
            record = await self.scorers.score(record)
            if cause := self._being_scored.pop(record.id):
                record = _voided(record, cause)
        self.store(record)
        self.observer.recorded(record)

    def store(self, record: Record) -> None:
        # The manifest goes first, or a kill could keep a control and lose what was learned from it.
        if self.knowledge.has_news:
            self.save_manifest()
        self.folder.trials.append(record)
        self.progress.add(record)
        self.last_record = record
        self._failures_in_a_row = self._failures_in_a_row + 1 if record.outcome is Outcome.ERROR else 0
        if record.score is None:
            self.failed.add(record.id)
        if record.error:
            self.last_error = record.error
            if self.warns_of_failures and record.outcome not in self._warned:
                self._warned.add(record.outcome)
                log.warning("%s was %s. %s", record.id, record.outcome, without_json(record.error))

    def take_back(self, trial_ids: Collection[str], cause: str) -> None:
        """Store that some replies say nothing of the model after all. They are kept, and will be asked for again."""
        self.manifest.plan.conclusion = None
        self._warned.add(Outcome.ERROR)  # The cause is about to stop the run.
        for record in self.folder.records().values():
            if record.id in trial_ids and record.answered_at:
                self.store(_voided(record, cause))
        self._being_scored |= {trial: cause for trial in self._being_scored if trial in trial_ids}

    async def reconsider_cut_replies(self) -> set[str]:
        """Score again the replies that ran to the cap before the model showed that it thinks. Give their ids."""
        learned = self.knowledge.learned
        if not learned.thinks or not any(entry.cut_off == "answer" for entry in self.progress.entries.values()):
            return set()
        stale = [record for record in self.folder.records().values() if record.cut_off == "answer"]
        thoughts = (replace(record, cut_off="thinking", began_in_thought=learned.begins_in_thought) for record in stale)
        await self.scorers.score_each(thoughts, then=self.store)
        return {record.id for record in stale}

    def stop_if_all_fail(self) -> None:
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise MeasurementError(f"{MAX_FAILURES_IN_A_ROW} trials in a row have failed. {self.last_error}")

    def _note_spending(self, record: Record) -> None:
        """The last record of a trial answers for all that the trial has cost."""
        total = self.spending.of_trial(record.id)
        record.cost = total.cost if record.saved is not None or total.cost else None
        record.spent_tokens, record.reserved_tokens = total.input_tokens, total.reserved_tokens


def _voided(record: Record, cause: str) -> Record:
    return unscored(replace(record, cut_off=None, awaits_scorer=False), Outcome.ERROR, cause)

"""From a trial to its stored record: asking the model, and checking that it had a fair chance."""

from dataclasses import asdict

from harness.core.errors import InputError
from harness.core.record import Record
from harness.core.trial import Reply, Trial
from harness.plans import Round
from harness.providers.base import Failure, Server
from harness.providers.client import Effort, ModelClient
from harness.runner import records
from harness.runner.count_scale import CountScale, Reading, fixed_count
from harness.runner.cut_check import CutCheck
from harness.runner.experiment import Experiment
from harness.runner.recorder import Recorder
from harness.runner.schedule import run_families
from harness.runner.window import Window
from harness.store.manifest import StoredScale


class Asker:
    """Live replies come through `ask`, and those of a batch join them at `conclude`."""

    def __init__(self, experiment: Experiment, client: ModelClient, server: Server, recorder: Recorder) -> None:
        self.experiment = experiment
        self.client = client
        self.recorder = recorder
        self.sent: set[str] = set()
        self._learned = experiment.provider.learned
        stored = recorder.progress.entries.values()
        self._learned.gives_stop_reasons |= any(entry.has_stop_reason and entry.score == 1 for entry in stored)
        self.windows: dict[str, Window] = {}
        self._cut_checks: dict[str, CutCheck] = {}
        for name, task in experiment.tasks.items():
            read = [entry.prompt_tokens for entry in stored if entry.point.task == name and entry.score is not None]
            window = Window(server, self._learned, experiment.output_cap(task), max(read, default=0))
            self.windows[name] = window
            self._cut_checks[name] = CutCheck(task, window, None if experiment.spec.uses_batch_files else client)

    async def ask_all(self, families: Round) -> None:
        provider = self.experiment.provider
        with_marks = provider.marks_cache and not self._learned.concessions.no_cache_marks
        try:
            outstanding = self.recorder.outstanding(families)
            await run_families(outstanding, self.experiment.build, self._ask, self.client, with_marks=with_marks)
        finally:
            self.find_ceilings()

    def find_ceilings(self) -> None:
        for window in self.windows.values():
            for record in window.refused_for_their_length():
                self.recorder.store(record)

    def calibrate(self) -> None:
        """Learn from the controls how the server counts."""
        experiment, learned = self.experiment, self._learned
        entries = (self.recorder.progress.entries.get(point.id) for point in experiment.controls)
        readings = {
            entry.point: Reading(entry.prompt_tokens, entry.input_tokens)
            for entry in entries
            if entry and entry.input_tokens
        }
        learned.fixed_count = fixed_count(list(readings.values()))
        if learned.fixed_count:
            readings = {}
            learned.counted_prompts = tuple(
                known for known in learned.counted_prompts if known.theirs > learned.fixed_count
            )
        preflight = experiment.manifest.preflight
        for name, window in self.windows.items():
            window.scale = CountScale.fit([reading for point, reading in readings.items() if point.task == name])
            preflight.gauges[name] = StoredScale(**asdict(window.scale))
            if experiment.prompts.sized_by_server and name not in preflight.sizing:
                if not window.scale.learned:
                    raise InputError("--tokenizer server needs live replies with token counts, and these had none.")
                preflight.sizing[name] = preflight.gauges[name]
        experiment.prompts.size_by(preflight.sizing)
        bound = self.client.account.bound
        bound.has_had_a_reply = True
        for point, (ours, theirs) in readings.items():
            if theirs >= self.windows[point.task].scale.least(ours):
                bound.trust(experiment.build(point), theirs)
        self.recorder.save_manifest()

    async def conclude(self, trial: Trial, result: Reply | Failure, effort: Effort, chosen_cap: int) -> None:
        window = self.windows[trial.point.task]
        if isinstance(result, Failure):
            record = self._with_effort(records.failed(trial, result), effort)
            await self.recorder.conclude(record)
            window.note_failure(result, self.recorder.with_spending(record))
            return
        read = self._learned.real_count(result.input_tokens)
        cut_check = self._cut_checks[trial.point.task]
        was_cut = True  # If the second opinion cannot be had, the reply is still kept.
        try:
            was_cut = await cut_check.was_cut(trial, result, read)
        finally:
            if was_cut:
                record = records.truncated(trial, result, cut_check.explain(trial, result))
                await self.recorder.conclude(self._with_effort(record, effort))
        if was_cut:
            return
        window.note_read(trial)
        if read and trial.point not in self.experiment.controls:
            self.client.account.bound.trust(trial, read)
        record = records.answered(trial, result, chosen_cap, self._learned)
        await self.recorder.conclude(self._with_effort(record, effort))

    async def _ask(self, trial: Trial) -> None:
        window = self.windows[trial.point.task]
        trial = window.with_output_cap(trial)
        effort = Effort()
        try:
            result = window.foreseen_overflow(trial) or await self.client.ask(trial, effort)
            if effort.attempts and (with_lower_cap := window.with_room_for_output(trial, result)):
                trial = with_lower_cap
                result = await self.client.ask(trial, effort)
                self._learned.output_needs_room |= isinstance(result, Reply)
        finally:
            if effort.attempts:
                self.sent.add(trial.point.id)
        await self.conclude(trial, result, effort, window.output_cap)
        self.recorder.stop_if_all_fail()

    def _with_effort(self, record: Record, effort: Effort) -> Record:
        record.latency, record.attempts = effort.latency, effort.attempts
        record.saved = effort.saved if self.experiment.prices.known else None
        return record

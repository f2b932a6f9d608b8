"""From a trial to its stored record: asking the model, and checking that it had a fair chance."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace

from pydantic import BaseModel

from harness.client.client import Effort, ModelClient
from harness.client.count_scale import CountPair, CountScale
from harness.client.window import Window
from harness.core.errors import InputError, MeasurementError
from harness.core.record import Outcome, Record, now
from harness.core.review import Table
from harness.core.trial import AGAIN, Point, Reply, Trial
from harness.providers import Failure
from harness.runner import transcribing
from harness.runner.experiment import Experiment
from harness.runner.ledger import Ledger
from harness.runner.one_reading import OneReading
from harness.runner.plan import Round
from harness.runner.rechecks.base import Rechecker
from harness.runner.rechecks.breakdown import BreakdownWatch
from harness.runner.rechecks.cache import CacheCheck
from harness.runner.rechecks.replays import ReplayCheck
from harness.runner.reply_checks import CutCheck, LeakWatch
from harness.runner.schedule import cache_marks, keep_busy, marked, run_families
from harness.scoring import thinking
from harness.store import Entry, StoredScale

SECONDS_TO_NOTICE_A_DROP = 0.25  # A dropped request keeps its slot so long, since the server still works on it.
_OUTPUT_OF_A_DROPPED_REQUEST = 256


class Asker:
    """The way from a trial to its stored record. Live replies and those of a batch meet at `conclude`."""

    def __init__(self, experiment: Experiment, client: ModelClient, ledger: Ledger) -> None:
        self.experiment = experiment
        self.client = client
        self.ledger = ledger
        self.sent: set[str] = set()
        self.knowledge = client.knowledge
        self.concurrency = client.concurrency
        self.build: Callable[[Point], Trial] = experiment.build
        self._rechecker = Rechecker(experiment, client, ledger, self._ask)
        self._breakdowns = BreakdownWatch(self._rechecker, asks_controls=experiment.rechecks_misses)
        self._cache_check = CacheCheck(self._rechecker, self.sharing_a_prefix)
        self._replays = ReplayCheck(self._rechecker)
        self._one_reading = OneReading(experiment, client, ledger.progress, self._breakdowns, self._ask)
        self._change_of_model: str | None = None
        self._leaks = LeakWatch(client.concurrency)
        self.windows: dict[str, Window] = {}  # By the kind of text.
        self._cut_checks: dict[str, CutCheck] = {}
        for point in experiment.controls:
            self.window_for(point)

    def window_for(self, point: Point) -> Window:
        experiment = self.experiment
        kind = experiment.kind_of_text(point)
        if kind not in self.windows:
            task = experiment.tasks[point.task]
            entries = self.ledger.progress.entries.values()
            scored = (entry for entry in entries if entry.score is not None and entry.point.task == point.task)
            read = (entry.prompt_tokens for entry in scored if task.kind_of_text(entry.point) == kind)
            window = Window(self.knowledge, experiment.output_cap(task), max(read, default=0))
            self.windows[kind] = window
            self._cut_checks[kind] = CutCheck(task, window, None if experiment.spec.uses_batch_files else self.client)
        return self.windows[kind]

    async def ask_all(self, families: Round) -> None:
        try:
            outstanding = self.ledger.outstanding(families)
            await run_families(outstanding, self.build, self._ask_watched, self.client, with_marks=self._marks_cache)
        finally:
            self.find_ceilings()

    async def read_once(self, families: Round) -> None:
        """Ask trials that share their haystacks. Raises NoCache."""
        try:
            await self._one_reading.ask_all(self.ledger.outstanding(families))
        finally:
            self.find_ceilings()

    async def send(self, trials: Iterable[Trial], at_once: int) -> None:
        jobs = (
            self._send_unrecorded(trial) if trial.leaves_no_record else self._ask_watched(trial) for trial in trials
        )
        try:
            await keep_busy(lambda: next(jobs, None), self.client, at_once)
        finally:
            self.find_ceilings()

    async def ask(self, trial: Trial) -> Record:
        jobs = map(self._ask_watched, [trial])  # As a job, so that after Ctrl-C its reply has a moment to land.
        await keep_busy(lambda: next(jobs, None), self.client, at_once=1)
        assert self.ledger.last_record
        return self.ledger.last_record

    def records(self) -> list[Record]:
        return list(self.ledger.folder.records().values())

    def store(self, state: BaseModel) -> None:
        self.ledger.save_state(state)

    def show(self, table: Table) -> None:
        self.ledger.observer.tabulated(table)

    async def recheck(self, trial: Trial, condition: str) -> Entry:
        return await self._rechecker.ask(trial, condition)

    async def rule_out_the_server(self) -> None:
        """Check the server for a round's misses. Raises MeasurementError if they are its doing."""
        await self._breakdowns.vouch_for_the_last_misses()
        is_finished = await self._cache_check.run()
        self.knowledge.note_causes_of_misses(self._rechecker.causes.values())
        if is_finished:
            self.knowledge.note_rechecked(now())

    async def see_whether_it_thinks(self) -> None:
        """A protocol's low cap may cut every control off before the tag that ends its thinking. Give one more room."""
        experiment = self.experiment
        entries = [self.ledger.progress.entries[point.id] for point in experiment.controls]
        shortest = min(entries, key=lambda entry: entry.prompt_tokens)
        trial = replace(self.build(shortest.point), max_output_tokens=experiment.provider.max_output_tokens)
        has_more_room = trial.max_output_tokens > 2 * self.window_for(shortest.point).output_cap
        all_ran_on = all(entry.cut_off == "answer" for entry in entries)
        if all_ran_on and has_more_room and not experiment.spec.max_output_tokens and not self.knowledge.learned.thinks:
            await self.recheck(trial, AGAIN)

    def sharing_a_prefix(self, family: list[Trial]) -> list[Trial]:
        marks = cache_marks(family[1:]) if self._marks_cache else ()
        return [marked(trial, marks) for trial in family]

    @property
    def _marks_cache(self) -> bool:
        return self.experiment.provider.takes_cache_marks(self.knowledge.learned.concessions)

    def find_ceilings(self) -> None:
        for window in self.windows.values():
            for record in window.refused_for_their_length():
                self.ledger.store(record)

    def calibrate(self) -> None:
        """Learn from the controls how the server counts."""
        experiment = self.experiment
        entries = (self.ledger.progress.entries.get(point.id) for point in experiment.controls)
        readings = {e.point: CountPair(e.prompt_tokens, e.input_tokens) for e in entries if e and e.input_tokens}
        self.knowledge.note_controls(list(readings.values()))
        if self.knowledge.learned.fixed_count:
            readings = {}
        preflight = experiment.manifest.preflight
        for name, window in self.windows.items():
            own = [reading for point, reading in readings.items() if experiment.kind_of_text(point) == name]
            window.scale = CountScale.fit(own)
            preflight.gauges[name] = StoredScale(**asdict(window.scale))
            if experiment.prompts.sized_by_server and name not in preflight.sizing:
                if not window.scale.learned:
                    raise InputError("--tokenizer server needs live replies with token counts, and these had none.")
                preflight.sizing[name] = preflight.gauges[name]
        experiment.prompts.size_by(preflight.sizing)
        highest = max((reading.theirs for reading in readings.values()), default=0)  # A window may have cut that one.
        for point, (ours, theirs) in readings.items():
            if self.window_for(point).scale.least(ours) <= theirs < highest:
                self.knowledge.note_count_of_a_whole_prompt(experiment.build(point), theirs)
        self.ledger.save_manifest()

    async def conclude(self, trial: Trial, result: Reply | Failure, effort: Effort, chosen_cap: int) -> None:
        window = self.window_for(trial.origin)
        if isinstance(result, Failure):
            record = self._with_effort(transcribing.failed(trial, result), effort)
            await self.ledger.conclude(record)
            window.note_failure(result, record)
            return
        if cause := self._why_it_is_not_this_models(result):
            record = transcribing.set_aside(trial, result, Outcome.ERROR, cause)
            await self.ledger.conclude(self._with_effort(record, effort))
            return
        read = self.knowledge.learned.real_count(result.input_tokens)
        cut_check = self._cut_checks[self.experiment.kind_of_text(trial.origin)]
        was_cut = True  # If the second opinion cannot be had, the reply is still kept.
        try:
            was_cut = await cut_check.was_cut(trial, result, read)
        finally:
            if was_cut:
                record = transcribing.set_aside(trial, result, Outcome.TRUNCATED, cut_check.explain(trial, result))
                await self.ledger.conclude(self._with_effort(record, effort))
        if was_cut:
            return
        window.note_read(trial, read)
        if read and trial.origin not in self.experiment.controls:
            self.knowledge.note_count_of_a_whole_prompt(trial, read)
        cap = min(chosen_cap, trial.prescribed_cap or chosen_cap)
        record = transcribing.answered(trial, result, cap, self.knowledge)
        if possible_values := self.experiment.tasks[trial.point.task].possible_values:
            if self.experiment.spec.is_batched:  # When a batch's requests ran is not known, so its order stands in.
                self._leaks.note_sent(trial)
            self._leaks.examine(record, trial, possible_values)
        await self.ledger.conclude(self._with_effort(record, effort))

    def _why_it_is_not_this_models(self, reply: Reply) -> str | None:
        if earlier := self.knowledge.note_served_name(reply.served_model, self.experiment.provider.name):
            change = f"The served model changed from {earlier} to {reply.served_model}"
        elif earlier := self.knowledge.note_served_by(reply.served_by):
            change = f"The replies came from {earlier}, but this one is from {reply.served_by}"
        else:
            return self._rechecker.fault
        self._change_of_model = (
            f"{change}, and a run is of one model. "
            "Serve the first again to go on, or give --fresh to measure the other."
        )
        return self._change_of_model

    async def _ask_watched(self, trial: Trial) -> None:
        await self._breakdowns.watch(self._ask, trial)

    async def _ask(self, trial: Trial) -> None:
        window = self.window_for(trial.origin)
        chosen_cap = trial.max_output_tokens or window.output_cap
        trial = window.with_output_cap(trial)
        effort = Effort()
        self._leaks.note_sent(trial)
        try:
            result = window.foreseen_overflow(trial) or await self.client.ask(trial, effort)
            if effort.attempts and (with_lower_cap := window.with_room_for_output(trial, result)):
                trial = with_lower_cap
                result = await self.client.ask(trial, effort)
                if isinstance(result, Reply):
                    self.knowledge.note_that_output_needs_room()
        finally:
            if effort.attempts:
                self.sent.add(trial.point.id)
                trial = trial.with_tag(effort.tag)
        try:
            if isinstance(result, Reply) and not self._rechecker.fault:
                await self._replays.examine(trial, result, window.scale)
        finally:
            await self.conclude(trial, result, effort, chosen_cap)
        if self._change_of_model:
            raise MeasurementError(self._change_of_model)
        self.ledger.stop_if_all_fail()

    async def reply_to(self, trial: Trial) -> str:
        window = self.window_for(trial.point)
        trial = window.with_output_cap(trial)
        if window.foreseen_overflow(trial):
            return ""
        if trial.is_dropped:  # Its reserve stays, so it should be small.
            trial = replace(trial, max_output_tokens=min(trial.max_output_tokens, _OUTPUT_OF_A_DROPPED_REQUEST))
        self._leaks.note_sent(trial)
        result = await self.client.ask(trial)
        if trial.is_dropped and self.experiment.provider.is_remote:
            await asyncio.sleep(SECONDS_TO_NOTICE_A_DROP)
        return thinking.split(result.text).answer.strip() if isinstance(result, Reply) else ""

    async def _send_unrecorded(self, trial: Trial) -> None:
        await self.reply_to(trial)

    def _with_effort(self, record: Record, effort: Effort) -> Record:
        record.latency, record.attempts, record.in_flight = effort.latency, effort.attempts, effort.in_flight
        record.saved = effort.saved if self.experiment.prices.known else None
        return record

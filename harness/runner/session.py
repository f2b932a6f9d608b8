"""The one loop behind every measuring command."""

import logging
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path

from harness.core.errors import InputError, MeasurementError
from harness.core.trial import MIN_COVERAGE, REFERENCES, Outcome, Point, Record, Trial
from harness.providers.base import Server
from harness.runner.budget import Budget, Spend
from harness.runner.caller import Caller
from harness.runner.examiner import Examiner
from harness.runner.experiment import Experiment, Forecast
from harness.runner.gauge import Gauge, Reading
from harness.runner.ledger import Ledger
from harness.runner.plans import Round
from harness.runner.schedule import run_families

DEFAULT_CONCURRENCY = 8
MAX_FAILURES_IN_A_ROW = 100

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A run as it was left. It can be given wherever the path of a run folder can."""

    path: Path
    planned: int
    scored: int
    accuracy: float | None
    lowest_accuracy: float | None
    """That of the worst length."""
    input_tokens: int
    complete: bool
    """Whether the run went to its end, with at least 95% of the trials at every length scored."""
    stopped: str | None

    def __fspath__(self) -> str:
        return str(self.path)


class Observer:
    """Told how a run goes. This one does nothing."""

    def starting(self, path: Path, forecast: Forecast) -> None:
        """May raise, to call the run off."""

    def recorded(self, record: Record) -> None:
        pass


class Session:
    def __init__(self, experiment: Experiment, observer: Observer) -> None:
        self.experiment = experiment
        self.ledger = Ledger()
        self._observer = observer
        self._asked: set[str] = set()
        self._warned: set[Outcome] = set()
        self._readings: dict[Point, Reading] = {}
        self._last_error = ""
        self._failures_in_a_row = 0

    async def run(self) -> Run:
        experiment = self.experiment
        if not (experiment.spec.batch_requests or experiment.spec.batch_results):
            experiment.provider.check()
        manifest = experiment.manifest
        stopped = None
        with experiment.folder.writing():
            self.ledger = experiment.resume()
            forecast = experiment.forecast(self.ledger)
            self._observer.starting(experiment.folder.path, forecast)
            experiment.folder.save(manifest)
            try:
                if forecast.trials or forecast.controls or forecast.rough:
                    await self._measure()
            except MeasurementError as error:
                if not any(entry.score is not None for entry in self.ledger.entries.values()):
                    raise
                stopped = str(error)
            finally:
                await experiment.provider.close()
        return self._summary(stopped or experiment.plan.shortfall)

    def record(self, record: Record) -> None:
        record = self.ledger.with_earlier_spending(record)
        self.experiment.folder.append(record)
        self.ledger.add(record)
        self._take_reading(record)
        if record.score is None:
            self._asked.add(record.id)
        self._observer.recorded(record)
        if record.error and record.outcome not in self._warned:
            self._warned.add(record.outcome)
            log.warning("%s was %s. %s", record.id, record.outcome, record.error)

    def outstanding(self, families: Round) -> Round:
        for family in families:
            if todo := [p for p in family if not self.ledger.is_settled(p) and p.id not in self._asked]:
                yield todo

    def calibrate(self) -> None:
        """Learn from the controls how the server counts."""
        experiment = self.experiment
        preflight = experiment.manifest.preflight
        for name, examiner in self.examiners.items():
            examiner.gauge = Gauge.fit([reading for point, reading in self._readings.items() if point.task == name])
        preflight["gauges"] = {name: asdict(examiner.gauge) for name, examiner in self.examiners.items()}
        if experiment.sized_by_server and "sizing" not in preflight:
            if not all(examiner.gauge.learned for examiner in self.examiners.values()):
                raise InputError("--tokenizer server needs live replies with token counts, and these had none.")
            preflight["sizing"] = preflight["gauges"]
            experiment.apply_sizing(experiment.manifest)
        experiment.folder.save(experiment.manifest)

    async def _measure(self) -> None:
        experiment, spec = self.experiment, self.experiment.spec
        offline = bool(spec.batch_requests or spec.batch_results)
        server = Server() if offline else await experiment.provider.open()
        experiment.manifest.preflight |= asdict(server)
        self._concurrency = spec.concurrency or server.slots or DEFAULT_CONCURRENCY
        self.budget = Budget(spec, Spend(self.ledger.spent_tokens, self.ledger.cost))
        caller = Caller(spec, experiment.provider, experiment.prices, self.budget, self._concurrency)
        self.examiners = {
            name: Examiner(
                task, server, experiment.prices, None if offline else caller.call, experiment.output_cap(task)
            )
            for name, task in experiment.tasks.items()
        }
        for record in experiment.folder.lines():
            self._take_reading(record)
        if not offline:
            await self._preflight()
        if spec.is_batched or experiment.manifest.batches:
            from harness.runner.batching import run_batched

            await run_batched(self)
        if not spec.is_batched:
            for families in experiment.plan.rounds(self.ledger):
                await self._ask_all(families)

    async def _preflight(self) -> None:
        """The first control goes alone, so that a bad key or setting costs one call."""
        first, *others = controls = self.experiment.controls
        await self._ask_all([[first]])
        await self._ask_all([point] for point in others)
        if not any(map(self.ledger.is_settled, controls)) and not self._readings:
            raise MeasurementError(f"Not even the short control prompts were answered. {self._last_error}")
        self.calibrate()

    async def _ask_all(self, families: Round) -> None:
        marks = self.experiment.provider.marks_cache
        await run_families(
            self.outstanding(families), self.experiment.build, self._ask, self._concurrency, with_marks=marks
        )

    async def _ask(self, trial: Trial) -> None:
        record = await self.examiners[trial.point.task].examine(trial)
        self.record(record)
        self._last_error = record.error or self._last_error
        self._failures_in_a_row = self._failures_in_a_row + 1 if record.outcome is Outcome.ERROR else 0
        if self._failures_in_a_row >= MAX_FAILURES_IN_A_ROW:
            raise MeasurementError(f"{MAX_FAILURES_IN_A_ROW} trials in a row have failed. {record.error}")

    def _take_reading(self, record: Record) -> None:
        if record.input_tokens and record.condition in REFERENCES and record.point in self.experiment.controls:
            self._readings[record.point] = Reading(record.prompt_tokens, record.input_tokens)

    def _summary(self, stopped: str | None) -> Run:
        planned: Counter[tuple[str, int]] = Counter()
        scored: Counter[tuple[str, int]] = Counter()
        credit: dict[tuple[str, int], float] = defaultdict(float)
        points = self.experiment.plan.points(self.ledger)
        for point in (point for point in points if point.condition not in REFERENCES):
            planned[point.task, point.length] += 1
            if self.ledger.is_scored(point):
                scored[point.task, point.length] += 1
                credit[point.task, point.length] += self.ledger.entries[point.id].score or 0
        complete = not stopped and all(scored[key] >= MIN_COVERAGE * count for key, count in planned.items())
        return Run(
            self.experiment.folder.path,
            planned.total(),
            scored.total(),
            accuracy=sum(credit.values()) / scored.total() if scored else None,
            lowest_accuracy=min((credit[key] / scored[key] for key in scored), default=None),
            input_tokens=self.ledger.spent_tokens,
            complete=complete,
            stopped=stopped,
        )

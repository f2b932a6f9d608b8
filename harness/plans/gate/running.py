"""A gate: the new model is asked beside a stored run, or in step with the base model, until the verdict is known."""

import math
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from harness.client.budget import Deadline
from harness.core.errors import InputError, log
from harness.core.finding import spoiler
from harness.core.trial import REFERENCES, Point
from harness.plans.gate.bases import BaseSize, size_for
from harness.plans.gate.plan import Gate
from harness.plans.gate.review import higher_ceiling, how_to_raise
from harness.plans.gate.terms import GateTerms
from harness.results import phrases
from harness.results.compare.comparison import Comparison, compare_sources
from harness.results.formats import open_source
from harness.results.phrases import count
from harness.runner.experiment import Experiment
from harness.runner.forecast import Forecast, inputs_of, make_forecast, total_of_forecasts
from harness.runner.measuring import follow_the_plan, located, progress_so_far
from harness.runner.rescoring import switch_scorer
from harness.runner.resuming import changed_prompt, why_it_changed
from harness.runner.run import Observer, Relay, Run
from harness.runner.session import Session
from harness.runner.study import names_of, placed_in_a_study
from harness.spec import Spec, catalogue
from harness.store import OF_THE_PROMPTS, Manifest, Progress, RunFolder, Total

LARGE_DROP = 0.2
_TIMES_THE_TRIALS = 3


@dataclass(frozen=True, repr=False, kw_only=True)
class GateResult(Comparison):
    """The review of a gate: a comparison, with the runs that it asked."""

    path: Path  # The new model's run folder, or the folder that holds the runs of both models.
    runs: list[Run] = field(compare=False)  # Those that the gate asked. The new model's is the last.

    @property
    def input_tokens(self) -> int:
        return sum(run.input_tokens for run in self.runs)

    @property
    def read_tokens(self) -> int:
        """Those of the input tokens that the servers did not take from a prefix cache."""
        return sum(run.read_tokens for run in self.runs)

    def to_dict(self) -> dict[str, Any]:
        """Give what `ucurve gate --json` prints."""
        base, new = self.sources
        return super().to_dict() | {
            "path": str(self.path),
            "runs": [run.to_dict() for run in self.runs],
            "base_run": str(base.folder),
            "new_run": str(new.folder),
            "input_tokens": self.input_tokens,
            "read_tokens": self.read_tokens,
            "asked": sum(run.asked for run in self.runs),
        }


@dataclass(frozen=True)
class GateForecast:
    """What a gate would need: for an equal model, for a worse one, and at most."""

    if_equal: Forecast
    if_worse: Forecast  # By LARGE_DROP, everywhere.
    at_most: Forecast
    warnings: list[str]

    def to_dict(self) -> dict[str, Any]:
        """Give what `ucurve gate --dry-run --json` prints. At its top it is the forecast for an equal model."""
        return asdict(self.if_equal) | asdict(self)


class _Sides(NamedTuple):
    """Those that are asked. The new model's is the last."""

    plan: Gate
    experiments: list[Experiment]
    folders: list[RunFolder]
    path: Path

    def start_from(self, progress: Sequence[Progress]) -> None:
        self.plan.new = progress[-1]
        if len(progress) > 1:
            self.plan.base = progress[0]

    def forecasts(self, cells: Counter[Point]) -> list[Forecast]:
        so_far = [self.plan.base, self.plan.new] if len(self.experiments) > 1 else [self.plan.new]
        forecasts = []
        for experiment, progress in zip(self.experiments, so_far, strict=True):
            points = (point for point in self.plan.points_of(cells) if not progress.is_settled(point))
            forecasts.append(make_forecast(experiment, progress, points=points))
        return forecasts

    def warnings(self, terms: GateTerms) -> list[str]:
        """Why no model could pass, if that is known beforehand."""
        plan, cells = self.plan, self.plan.cells()
        base = terms.base.manifest() if isinstance(terms.base, RunFolder) else None
        if base and (left_out := _cells_of(base, plan.base) - cells.keys()):
            return [_cannot_pass_on_a_part([cell._asdict() for cell in sorted(left_out, key=str)]).text]
        needed = plan.test.items_needed_for_a_pass()
        if needed is None:
            return []
        spec = self.experiments[-1].spec
        remedy = f"Give {higher_ceiling(plan.state, needed)}, or widen the margins."
        if any(not task.has_endless_items and task.items < (spec.trials or math.inf) for task in plan.tasks):
            remedy = "The data have no more items, so widen the margins."
        elif base and min(plan.items_scored(plan.base)[cell] for cell in cells) < needed:
            remedy = f"{how_to_raise(base, plan.test.slicing.flags_for(needed))}, or widen the margins."
        return [_too_small_to_pass(plan.state.amount(plan.test.lowest_ceiling), needed, remedy).text]


async def forecast(terms: GateTerms) -> GateForecast:
    """Forecast a gate. Nothing is sent or written."""
    async with _located(terms, may_contact=False) as sides:
        sides.start_from(list(map(progress_so_far, sides.experiments, sides.folders)))
        ends = sides.plan.likely_cells(drop=0), sides.plan.likely_cells(LARGE_DROP), sides.plan.ceilings
        equal, worse, most = (_in_all(sides.forecasts(due)) for due in ends)
        equal = replace(equal, inputs=tuple(inputs_of(sides.experiments[-1])))
        worse, most = (replace(case, without_a_cache=None, with_facts=None) for case in (worse, most))
        return GateForecast(equal, worse, replace(most, rough=False), sides.warnings(terms))


async def size_of_a_base(terms: GateTerms) -> BaseSize:
    """Say whether a stored run has the trials that a gate needs of its base. Nothing is sent or written."""
    assert isinstance(terms.base, RunFolder)
    async with _located(terms, may_contact=False) as sides:
        return size_for(sides.plan, terms.base.manifest())


async def measure(terms: GateTerms, observer: Observer) -> GateResult:
    """Run a gate until it has its verdict, and give its review."""
    deadline = Deadline(terms.new.max_time)
    async with _located(terms, may_contact=True) as sides, AsyncExitStack() as stack:
        for folder in sides.folders:
            stack.enter_context(folder.writing())
        sessions = list(map(Session, sides.experiments, sides.folders))
        sides.start_from([session.progress for session in sessions])
        for warning in sides.warnings(terms):
            log.warning("%s", warning)
        forecasts = sides.forecasts(sides.plan.likely_cells(drop=0))
        observer.starting(sides.path, _in_all(forecasts))

        names = names_of([experiment.spec for experiment in sides.experiments])
        judged = [terms.base] if isinstance(terms.base, RunFolder) else sides.folders
        rulings = {ruling.key: ruling for folder in judged for ruling in folder.verdicts}
        for index, session in enumerate(sessions):
            session.experiment.manifest.plan.conclusion = None  # It may have been reached under other margins.
            others = [other for other in sessions if other is not session]
            relay = Relay(observer, names[index], later=forecasts[:index] + forecasts[index + 1 :])
            opened = session.opened(relay if others else observer, partial(_spent_by, others), rulings, deadline)
            await stack.enter_async_context(opened)
        base = None
        if isinstance(terms.base, RunFolder):
            base = await _marked_by_the_same_judge(terms.base, sessions[0], sides)
        runs = await follow_the_plan(sessions, deadline)
    of_the_base = open_source(base.path) if base else runs[0].as_a_source()
    return GateResult(**vars(compare_sources(of_the_base, runs[-1].as_a_source())), path=sides.path, runs=runs)


async def _marked_by_the_same_judge(base: RunFolder, session: Session, sides: _Sides) -> RunFolder:
    """The base itself or, if today's judge may be another model, a copy of it that this one has marked."""
    earlier, current = base.manifest(), session.experiment.manifest
    if earlier.judge_check is None:
        return base
    for task in current.tasks:
        await session.scorers.open(task)  # Its check shows under which name it answers.
    if (earlier.judge_revision, earlier.judge_names) == (current.judge_revision, current.judge_names):
        return base
    log.warning("The judge may not be the model that marked %s, so it marks a copy of those replies too.", base.path)
    copy, records = RunFolder(sides.path / "base"), base.records()
    judge = current.model_dump(include={"judge_revision", "judge_names"}) | {"judge_check": current.judge_check}
    manifest = earlier.model_copy(update=judge)
    with copy.writing():
        copy.trials.path.unlink(missing_ok=True)
        copy.save_together(earlier, records.values())
        await switch_scorer(copy, manifest, records, session.scorers)
    sides.plan.base = Progress(copy.records().values())
    return copy


@asynccontextmanager
async def _located(terms: GateTerms, may_contact: bool) -> AsyncIterator[_Sides]:
    base, new = terms.base, terms.new
    if isinstance(base, RunFolder):
        _refuse_what_is_no_base(base)
    if new.max_length or new.plan or new.shard or new.uses_batch_files:
        raise InputError("A gate picks its own trials, so it takes no search, plan, shard or batch file.")
    if isinstance(base, RunFolder):
        stored = Progress(base.records().values())
        make_plan = partial(
            Gate, margins=terms.margins, stored_base=stored, most_trials=terms.max_trials, typed=terms.command()
        )
        new = new.replace(trials=terms.max_trials) if terms.max_trials and not _shares_haystacks(new) else new
        async with located(new, may_contact, make_plan) as (experiment, folder):
            if folder.path.resolve() == base.path.resolve():
                raise InputError(f"{base.path} is the base. Give the new model another --out.")
            _refuse_another_test(experiment, base.manifest(), stored, str(base.path))
            wanted = {cell._replace(item=0) for cell in _plan_of(experiment).wanted}
            if beyond := wanted - _cells_of(base.manifest(), stored):
                places = phrases.cells([cell._asdict() for cell in beyond])
                raise InputError(f"{base.path} lacks {len(beyond):,} of these cells, of {places}. Extend it first.")
            yield _Sides(_plan_of(experiment), [experiment], [folder], folder.path)
        return

    path, placed = placed_in_a_study([base, new], kind="gate")
    trials = terms.max_trials or _usual_ceiling(new)
    # A gate on facts sizes itself, and has no use for the depths that determine τ.
    changes = {"depths": [f"{depth}%" for depth in new.depths]} if _shares_haystacks(new) else {"trials": trials}
    base, new = (spec.replace(**changes) for spec in placed)
    make_plan = partial(Gate, margins=terms.margins, stored_base=None, most_trials=trials, typed=terms.command())
    async with located(new, may_contact, make_plan) as (of_the_new, new_folder):
        plan = _plan_of(of_the_new)
        async with located(base, may_contact, lambda *_: plan) as (of_the_base, base_folder):
            of_the_base.manifest.plan.state["side"] = "base"
            yield _Sides(plan, [of_the_base, of_the_new], [base_folder, new_folder], path)


def _refuse_what_is_no_base(base: RunFolder) -> None:
    manifest = base.manifest()
    if manifest.spec.get("shard"):
        raise InputError(f"{base.path} is one shard of a run. Merge the shards, and give the whole as the base.")
    if why := open_source(base.path).reading.why_unpaired:
        command = manifest.plan.command
        raise InputError(f"{base.path} was made by `ucurve {command}`. {why}, so a base comes from `ucurve run`.")


def _cells_of(manifest: Manifest, progress: Progress) -> set[Point]:
    asked = (entry.point._replace(item=0) for entry in progress.entries.values())
    cells = {*asked, *(cell.point for cell in manifest.planned)}
    return {cell for cell in cells if cell.condition not in REFERENCES}


def _usual_ceiling(spec: Spec) -> int | None:
    """None if the gate sizes itself, or if the tasks' items come from a file, all of which they use already."""
    if spec.trials:
        return _TIMES_THE_TRIALS * spec.trials
    if _shares_haystacks(spec):
        return None
    tasks = Experiment(spec).tasks.values()
    has_endless_items = all(task.has_endless_items for task in tasks)
    return _TIMES_THE_TRIALS * max(task.items for task in tasks) if has_endless_items else None


def _shares_haystacks(spec: Spec) -> bool:
    return any(catalogue.TASK.find(name).shares_haystacks for name in spec.tasks)


def _plan_of(experiment: Experiment) -> Gate:
    assert isinstance(experiment.plan, Gate)
    return experiment.plan


def _in_all(forecasts: list[Forecast]) -> Forecast:
    return total_of_forecasts(forecasts) if len(forecasts) > 1 else forecasts[0]


def _spent_by(sessions: Sequence[Session]) -> Total:
    return Total.of(session.spending.total for session in sessions)


@spoiler
def _too_small_to_pass(amount: str, needed: int, remedy: str) -> str:
    return (
        f"With {amount}, the gate is too small to pass even a model that gives the base's very "
        f"answers, which takes {needed:,}. It may still find a regression. For a pass to be possible: {remedy}"
    )


@spoiler
def _cannot_pass_on_a_part(cells: list[dict[str, Any]]) -> str:
    return (
        f"This gate can find a regression, but cannot pass: it leaves out {count(len(cells), 'cell')} of the base's, "
        f"of {phrases.cells(cells)}. Those were not chosen, or the base has no scored trial there."
    )


def _refuse_another_test(experiment: Experiment, base: Manifest, progress: Progress, place: str) -> None:
    """Before anything is spent on trials that could not be paired with the base's."""
    current = experiment.manifest
    if experiment.prompts.sized_by_server:
        current.preflight.sizing = dict(base.preflight.sizing)
        experiment.prompts.size_by(base.preflight.sizing)
    causes = base.scorer_differences(current) + base.input_differences(current)
    if not causes and (changed := changed_prompt(experiment.prompts, progress)):
        options = base.option_differences(current, OF_THE_PROMPTS)
        causes = why_it_changed(changed, options)
    if causes:
        raise InputError(f"The new model would not take the test of {place}, which differs in {'; '.join(causes)}.")

"""The one loop behind every measuring command.

1. Find out what the model is, find the run's folder, and check that the folder holds this experiment.
2. Score what is stored but not yet scored, and collect batches that are already paid for.
3. Ask the controls, and learn from them how the server counts. Ask the baselines that can save the long prompts.
4. Ask the plan's rounds, one after the other.

Several runs may follow one plan in step. Each step is then taken for all of them before the next.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace

from harness.client.budget import Deadline
from harness.client.pricing import Prices
from harness.core.errors import MeasurementError, log
from harness.providers import make_provider
from harness.providers.probe import list_models
from harness.providers.remote import Remote
from harness.results.phrases import without_json
from harness.runner import resuming
from harness.runner.experiment import Experiment, PlanMaker
from harness.runner.forecast import Forecast, inputs_of, make_forecast, total_of_forecasts
from harness.runner.one_reading import NoCache
from harness.runner.run import Observer, Run
from harness.runner.session import Session
from harness.spec import Spec, refuse_unused_options
from harness.store import Conclusion, Progress, RunFolder, Total


async def measure(
    spec: Spec,
    observer: Observer,
    spent_elsewhere: Total | None = None,
    deadline: Deadline | None = None,
    make_plan: PlanMaker | None = None,
) -> Run:
    """Ask what a spec's run still lacks, and give the run. It may share its spending and its deadline with others."""
    deadline = deadline or Deadline(spec.max_time)
    async with located(spec, not spec.uses_batch_files, make_plan) as (experiment, folder):
        _tell_the_doubts(experiment)
        with folder.writing():
            session = Session(experiment, folder)
            observer.starting(folder.path, make_forecast(experiment, session.progress))
            async with session.opened(observer, lambda: spent_elsewhere or Total(), {}, deadline):
                (run,) = await follow_the_plan([session], deadline)
                return run


async def forecast(spec: Spec, make_plan: PlanMaker | None = None) -> Forecast:
    """Forecast what a spec's run still lacks. Nothing is sent or written."""
    async with located(spec, may_contact=False, make_plan=make_plan) as (experiment, folder):
        _tell_the_doubts(experiment)
        progress = progress_so_far(experiment, folder)
        return replace(make_forecast(experiment, progress), inputs=tuple(inputs_of(experiment)))


async def window_of(spec: Spec) -> int | None:
    """Give the model's window, from --window, the server's own pages or the price list. No prompt is sent."""
    provider = make_provider(spec)
    if spec.window or not isinstance(provider, Remote):
        return spec.window
    provider.check()
    try:
        window = (await provider.open()).window or Prices(provider).window
        if window is None and spec.base_url:  # It says so if the server is down, or wants a key.
            await list_models(spec.base_url, provider.headers_of_a_probe())
        return window
    finally:
        await provider.close()


def _tell_the_doubts(experiment: Experiment) -> None:
    for doubt in experiment.plan.doubts():
        log.warning("%s", doubt)


def progress_so_far(experiment: Experiment, folder: RunFolder) -> Progress:
    """Give the stored trials from which a command would go on."""
    if experiment.spec.fresh:
        return Progress()
    progress = Progress(folder.records().values())
    resuming.take_over(experiment, folder, progress)
    return progress


@asynccontextmanager
async def located(
    spec: Spec, may_contact: bool, make_plan: PlanMaker | None = None
) -> AsyncIterator[tuple[Experiment, RunFolder]]:
    """Make a spec's experiment and find its folder. The model is closed when the block ends."""
    first = experiment = Experiment(spec, make_plan)
    try:
        if may_contact:
            experiment.provider.check()
        _ = experiment.manifest  # Bad input is refused before anything is contacted.
        if may_contact or not experiment.provider.is_remote:
            await experiment.identify_model()
        folder = resuming.folder_for(experiment)
        resumed = resuming.spec_as_the_folder_has_it(spec, folder)
        if resumed is not spec:
            experiment = _of_the_same_model(first, resumed, make_plan)
        refuse_unused_options(experiment.spec)
        if may_contact:
            await experiment.identify_judge()
            has_inherited_trust = resumed.trust_judge and not spec.trust_judge
            if has_inherited_trust and folder.manifest().judge_differences(experiment.manifest):
                experiment = _of_the_same_model(first, resumed.without("trust_judge"), make_plan)
                await experiment.identify_judge()
        yield experiment, folder
    finally:
        for provider in {first.provider, experiment.provider}:
            await provider.close()


def _of_the_same_model(experiment: Experiment, spec: Spec, make_plan: PlanMaker | None) -> Experiment:
    other = Experiment(spec, make_plan)
    other.manifest.revision = experiment.manifest.revision
    return other


async def follow_the_plan(sessions: Sequence[Session], deadline: Deadline) -> list[Run]:
    """Take the sessions through one plan in step, and give their runs. The plan is that of the last."""
    try:
        async with deadline.enforced():
            await _take_the_steps(sessions)
    except MeasurementError as error:
        error.args = (without_json(str(error)),)
        for session in sessions:
            session.note_stop(error)
        entries = (entry for session in sessions for entry in session.progress.entries.values())
        if all(entry.score is None for entry in entries):
            raise
    return [session.finish() for session in sessions]


async def _take_the_steps(sessions: Sequence[Session]) -> None:
    for session in sessions:
        await session.catch_up()
    if sessions[-1].experiment.spec.uses_batch_files:
        await sessions[-1].use_batch_files()
        return
    # Only the first may object. A model that is compared with it may fail, and that is a result.
    objection, *_ = [await session.ask_the_opening() for session in sessions]
    conclusion = Conclusion(reached=False, reason=objection) if objection else await _ask_the_rounds(sessions)
    for session in sessions:
        session.conclude(conclusion)


async def _ask_the_rounds(sessions: Sequence[Session]) -> Conclusion | None:
    """A round may show that stored replies were no fair attempts, or that there is no cache. The plan starts again."""
    lead = sessions[-1]
    plan = lead.experiment.plan
    for families in plan.rounds(lead.progress):
        if len(sessions) > 1:
            families = list(families)
        for session in sessions:
            session.note_what_is_due()
        if plan.has_grown:
            plan.has_grown = False
            _forecast_again(sessions)
        try:
            reopened = [await session.ask_a_round(families) for session in sessions]
        except NoCache:
            _forecast_again(sessions)
            return await _ask_the_rounds(sessions)
        if any(reopened):
            return await _ask_the_rounds(sessions)
    return plan.conclusion


def _forecast_again(sessions: Sequence[Session]) -> None:
    sessions[-1].observer.changed(total_of_forecasts([session.forecast() for session in sessions]))

"""The Python API. Each command of the CLI is one call to it."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from harness.core.errors import InputError, MeasurementError
from harness.core.keywords import naming_keywords
from harness.core.review import Review
from harness.core.trial import Reply
from harness.plans.audit.plan import as_an_audit
from harness.results.show import StoredRun, export, show
from harness.runner import measuring, rescoring
from harness.runner import study as studies
from harness.runner.forecast import Forecast
from harness.runner.resuming import spec_to_carry_over, with_the_stored_order
from harness.runner.run import Observer, Run
from harness.runner.study import Study
from harness.spec import Spec, known_options, unused_options, values
from harness.spec.catalogue import options_left_behind
from harness.spec.study import as_a_study, specs_in_file, specs_of
from harness.stats.effective import RULER_THRESHOLD
from harness.store import RunFolder, merging, runs_in
from harness.tasks.documents.retrieval import edges_first

# Analysis needs pandas and scipy, which a run without a report should not wait for.
if TYPE_CHECKING:
    import pandas as pd

    from harness.plans.audit.review import AuditReview
    from harness.plans.check.review import CheckReview
    from harness.plans.gate.bases import BaseSize
    from harness.plans.gate.running import GateForecast, GateResult
    from harness.plans.gate.terms import GateTerms
    from harness.results.compare.comparison import Comparison
    from harness.results.fit.fit import Fit
    from harness.results.rank.ranking import Ranking
    from harness.results.source import Source
    from harness.stats.intervals import Estimate

__all__ = ["InputError", "MeasurementError", "Observer", "Reply", "Run", "Spec", "edges_first"]
__all__ += [
    "audit",
    "check",
    "check_forecast",
    "forecast",
    "gate",
    "gate_forecast",
    "like",
    "run",
    "run_async",
    "size_as_a_base",
    "study",
    "window_of",
]
__all__ += ["compare", "effective_length", "fit", "load", "merge", "rank", "rescore", "show", "write_report"]

T = TypeVar("T")
Location: TypeAlias = str | PathLike[str]
Results: TypeAlias = "Location | pd.DataFrame"
_naming_keywords = partial(naming_keywords, lambda: known_options({}))


@_naming_keywords()
def run(spec: Spec | Callable[..., Any], *, observer: Observer | None = None, **changes: Any) -> Run:
    """Measure, or go on measuring. Keywords override the spec, as in `run(spec, out="runs/a")`.

    A function in place of the spec is the model, as in `run(my_pipeline, lengths="8k")`.
    """
    return _wait_for(run_async(spec, observer=observer, **changes))


async def run_async(spec: Spec | Callable[..., Any], *, observer: Observer | None = None, **changes: Any) -> Run:
    """Do what `run` does, inside the caller's own event loop."""
    with _naming_keywords():
        return await measuring.measure(_spec_of(spec, changes), observer or Observer())


@_naming_keywords()
def study(models: Location | Sequence[Any], *, observer: Observer | None = None, **options: Any) -> Study:
    """Ask several models the same prompts, under one budget. `out` gets an ordinary run for each.

    `models` is a TOML spec with [[models]], or a list. Each entry of the list is a model's name, a function, a dict of
    that model's own options, or a Spec. Keywords are for them all.
    """
    specs = specs_in_file(Path(models), options) if isinstance(models, str | PathLike) else specs_of(models, options)
    return _wait_for(studies.measure(as_a_study(specs, RULER_THRESHOLD), observer or Observer()))


@_naming_keywords()
def forecast(spec: Spec | Sequence[Spec]) -> Forecast:
    """Give the trials, tokens and cost that `run`, or a `study` of several specs, still needs. Nothing is sent."""
    if isinstance(spec, Spec):
        return _wait_for(measuring.forecast(spec))
    return _wait_for(studies.forecast(as_a_study(spec, RULER_THRESHOLD)))


@_naming_keywords()
def window_of(spec: Spec) -> int | None:
    """Give the context window of a spec's model, if its server or the price list states one. No prompt is sent."""
    return _wait_for(measuring.window_of(spec))


@_naming_keywords()
def like(run: Location, /, **changes: Any) -> Spec:
    """Give the spec of a stored run. Keywords override it, and stored options that then have no effect are dropped.

    Another model or judge does not get the first one's label, price or trust, and another server does not get its key.
    """
    manifest = RunFolder(run).manifest()
    stored = spec_to_carry_over(manifest)
    if any(changes.get(name, stored[name]) != stored[name] for name in ("model", "base_url")):
        stored["label"] = None
    for name in options_left_behind(stored, changes):
        del stored[name]
    spec = Spec.from_stored(stored, manifest.given, **changes)
    return spec.without(*unused_options(spec).keys() - changes.keys())


@_naming_keywords()
def merge(*runs: Location, out: Location) -> int:
    """Join the shards of a run or of a study in `out`, and give the number of records there."""
    return merging.merge(*runs, out=out)


@_naming_keywords()
def rescore(run: Location, scorer: str | None = None, *, observer: Observer | None = None, **options: Any) -> int:
    """Score the stored replies again, all or none, and give the number whose score changed.

    With no scorer, it is the run's own.
    """
    return _wait_for(rescoring.rescore(run, scorer, options, observer or Observer()))


def load(source: Location) -> "pd.DataFrame":
    """Give a DataFrame with one row for each trial of a run, controls included."""
    return _open(source).frame


@_naming_keywords()
def fit(
    source: Results, *, threshold: float | str | None = None, pass_mark: float = 7, encoding: str | None = None
) -> "Fit":
    """Work out what a run, a table or a DataFrame shows: its effective length, its curves and its findings."""
    from harness.results.fit.fit import fit_source

    level = values.parse(values.Share, threshold, "--threshold")
    encoding = values.parse(values.Encoding, encoding, "--encoding")
    if not 1 <= pass_mark <= 10:
        raise InputError("--pass-mark must be from 1 to 10.")
    return fit_source(_open(source, pass_mark, encoding), level)


@_naming_keywords()
def compare(
    base: Results,
    new: Results,
    *,
    margin: float | None = None,
    slice_margin: float | None = None,
    unpaired: bool = False,
    vary_prompt: bool = False,
) -> "Comparison":
    """Say whether `new` is worse than `base`. The margins are in points: 5 and 20, or those of the runs' gate."""
    from harness.results.compare.comparison import compare_sources

    margins = _as_fractions(margin, slice_margin)
    return compare_sources(_open(base), _open(new), *margins, unpaired=unpaired, vary_prompt=vary_prompt)


@_naming_keywords()
def gate(base: Any, new: Any, *, observer: Observer | None = None, **options: Any) -> "GateResult":
    """Ask `new` until it is known whether it is worse than `base`.

    `base` is a stored run, or a model that is then asked in step. A model is given as in `study`. The keywords are
    `margin` and `slice_margin` as in `compare`, `max_trials`, and any option of a spec.
    """
    from harness.plans.gate import running as gating

    return _wait_for(gating.measure(_gate_terms(base, new, **options), observer or Observer()))


@_naming_keywords()
def gate_forecast(base: Any, new: Any, **options: Any) -> "GateForecast":
    """Give what `gate` would likely still need, for an equal model and for a worse one. Nothing is sent."""
    from harness.plans.gate import running as gating

    return _wait_for(gating.forecast(_gate_terms(base, new, **options)))


@_naming_keywords()
def size_as_a_base(run: Location, *, margin: float | None = None, slice_margin: float | None = None) -> "BaseSize":
    """Say whether a run has the trials that the base of a `gate` needs, with these margins. Nothing is sent."""
    from harness.plans.gate import running as gating

    terms = _gate_terms(Path(run), {"model": "sim", "label": "a model to come"}, margin, slice_margin)
    return _wait_for(gating.size_of_a_base(terms))


@_naming_keywords()
def audit(spec: Spec | str | Callable[..., Any], *, observer: Observer | None = None, **changes: Any) -> "AuditReview":
    """Ask the same items alone, on a warm cache, under load, among cancellations and in a second turn.

    It takes a model's name, or what `run` takes.
    """
    return cast("AuditReview", fit(run(as_an_audit(_spec_of(spec, changes)), observer=observer)).review)


@_naming_keywords()
def check(
    url: str | None = None, *, model: Any = None, observer: Observer | None = None, **options: Any
) -> "CheckReview":
    """Find whether a server's long context works, up to where, how fast, and if not, why.

    It needs only the address. `model` picks one of several there, or names a hosted model in its place.
    """
    from harness.plans.check import running as checking

    run = _wait_for(checking.measure(url, model, options, observer or Observer()))
    review = cast("CheckReview", fit(run).review)
    if review.failing_requests:
        stored = StoredRun(run)
        export(stored, review.failing_requests, stored.folder.failing_requests)
    return review


@_naming_keywords()
def check_forecast(url: str | None = None, *, model: Any = None, **options: Any) -> Forecast:
    """Give what `check` would take if the server is sound. No prompt is sent."""
    from harness.plans.check import running as checking

    return _wait_for(checking.forecast(url, model, options))


@_naming_keywords()
def rank(*sources: "Results | Study", **reading: Any) -> "Ranking":
    """Rank the models of runs, tables or studies. The keywords are those of `fit`."""
    from harness.results.rank.ranking import rank_fits

    fits = [fit(run, **reading) for source in sources for run in _runs_of(source)]
    failures = {name: why for source in sources if isinstance(source, Study) for name, why in source.failures.items()}
    return rank_fits(fits, failures)


@_naming_keywords()
def write_report(*fits: "Fit | Ranking | Comparison", out: Location) -> Path:
    """Write report.html, the PNG plots and cells.csv into a folder, and give the page's path.

    It takes fits, or one ranking or comparison. The page of several fits opens with their ranking.
    """
    from harness.report.page import write_page
    from harness.results.rank.ranking import Ranking, by_one_rule, rank_fits

    folder = values.parse(values.Location, out, "--out")
    reviews = [given for given in fits if isinstance(given, Review)]
    if reviews and len(fits) > 1:
        raise InputError("Give write_report either fits, or one ranking or comparison.")
    whole = reviews[0] if reviews else rank_fits([given for given in fits if not isinstance(given, Review)])
    ranking = whole if isinstance(whole, Ranking) else rank_fits(whole.fits)
    if not ranking.models:
        raise InputError("There are no results to report.")
    if whole is not ranking:
        return write_page(ranking, folder, opening=whole)
    return write_page(by_one_rule(ranking) if ranking.has_rivals else ranking, folder)


def effective_length(source: Results, *, threshold: float | str | None = None) -> "Estimate":
    """Give the effective length of a source with one model and task. To search, run a spec with `max_length`."""
    groups = fit(source, threshold=threshold).groups
    if len(groups) > 1:
        raise InputError("This source does not have exactly one model and task. See harness.fit(source).groups.")
    if not groups:
        raise InputError("This source has no trials at a depth. See harness.fit(source).")
    return groups[0].effective_length


def _spec_of(given: Spec | str | Callable[..., Any], changes: dict[str, Any]) -> Spec:
    return given.replace(**changes) if isinstance(given, Spec) else Spec(model=given, **changes)


def _as_fractions(margin: float | None, slice_margin: float | None) -> tuple[float | None, float | None]:
    if margin is not None and not 0 < margin < 100:
        raise InputError("--margin is in points, above 0 and below 100.")
    if slice_margin is not None and not 0 < slice_margin <= 100:
        raise InputError("--slice-margin is in points, above 0 and up to 100.")
    return (None if margin is None else margin / 100), (None if slice_margin is None else slice_margin / 100)


def _gate_terms(
    base: Any,
    new: Any,
    margin: float | None = None,
    slice_margin: float | None = None,
    max_trials: int | str | None = None,
    **options: Any,
) -> "GateTerms":
    from harness.plans.gate.terms import NOT_INHERITED, GateTerms
    from harness.results.compare.slices import Margins

    if margin is None and isinstance(new, Spec) and new.is_given("margin"):  # As a spec file may have it.
        margin = new.margin
    base, new = (side.without("margin") if isinstance(side, Spec) else side for side in (base, new))
    margins = Margins().unless_given(*_as_fractions(margin, slice_margin))
    most = values.parse(values.Size, max_trials, "--max-trials")
    if most is not None and most < 1:
        raise InputError("--max-trials must be at least 1.")
    is_stored = isinstance(base, PathLike) or (isinstance(base, str) and Path(base).is_dir())
    if not is_stored:
        old, fresh = as_a_study(specs_of([base, new], options), RULER_THRESHOLD)
        return GateTerms(old, fresh, margins, most)
    folder = RunFolder(base)
    manifest = folder.manifest()
    if not isinstance(new, Spec):
        own = new if isinstance(new, dict) else {"model": new}
        new, options = like(base, **NOT_INHERITED | options | own), {}
    # The base's lengths were counted in its own model's tokenizer, whatever the new one's is.
    tokenizer = new.tokenizer or manifest.default_tokenizer
    new = with_the_stored_order(new.replace(**{"tokenizer": tokenizer} | options), manifest.spec)
    return GateTerms(folder, new, margins, most)


def _runs_of(source: "Results | Study") -> "Sequence[Results]":
    if isinstance(source, Study):
        return source.runs
    runs = runs_in(source) if isinstance(source, str | PathLike) else []
    return runs or [source]


def _open(source: Results, pass_mark: float = 7, encoding: str | None = None) -> "Source":
    from harness.results.formats import open_frame, open_source

    if isinstance(source, Run):
        return source.as_a_source()
    if isinstance(source, str | PathLike):
        return open_source(source, pass_mark, encoding)
    return open_frame(source)


def _wait_for(work: Coroutine[Any, Any, T]) -> T:
    has_a_loop = False
    with suppress(RuntimeError):
        has_a_loop = asyncio.get_running_loop().is_running()
    return _wait_in_another_thread(work) if has_a_loop else asyncio.run(work)


def _wait_in_another_thread(work: Coroutine[Any, Any, T]) -> T:
    """A notebook already runs a loop in this thread. Interrupting its cell must still stop the work."""
    started: Future[asyncio.Task[Any]] = Future()

    async def start() -> T:
        task = asyncio.current_task()
        assert task
        started.set_result(task)
        return await work

    with ThreadPoolExecutor(1) as pool:
        try:
            return pool.submit(asyncio.run, start()).result()
        except KeyboardInterrupt:
            task = started.result()
            task.get_loop().call_soon_threadsafe(task.cancel)
            raise

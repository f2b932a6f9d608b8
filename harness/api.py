"""The Python API. Each command of the CLI is one call to it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from harness.core.errors import InputError
from harness.runner.experiment import Experiment, Forecast
from harness.runner.session import Observer, Run, Session
from harness.spec import Spec

# Analysis needs pandas and scipy, which a run without a report should not wait for.
if TYPE_CHECKING:
    import pandas as pd

    from harness.analysis.comparison import Comparison
    from harness.analysis.fitting import Fit
    from harness.analysis.source import Source
    from harness.stats.intervals import Estimate

Location: TypeAlias = str | PathLike[str]
Results: TypeAlias = "Location | pd.DataFrame"


def run(spec: Spec, *, observer: Observer | None = None, **changes: Any) -> Run:
    """Measure, or go on measuring. Keywords override the spec, as in `run(spec, out="runs/a")`."""
    work = run_async(spec, observer=observer, **changes)
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as pool:  # A notebook already runs a loop in this thread.
            return pool.submit(asyncio.run, work).result()
    return asyncio.run(work)


async def run_async(spec: Spec, *, observer: Observer | None = None, **changes: Any) -> Run:
    return await Session(Experiment(spec.replace(**changes)), observer or Observer()).run()


def forecast(spec: Spec) -> Forecast:
    """The trials, tokens and cost that `run` would still need. Nothing is sent or written."""
    experiment = Experiment(spec)
    return experiment.forecast(experiment.resume())


def load(source: Location) -> "pd.DataFrame":
    """One row for each trial of a run, controls included."""
    return _open(source).frame


def fit(
    source: Results, *, threshold: float | str | None = None, pass_mark: float = 7, encoding: str | None = None
) -> "Fit":
    from harness.analysis.fitting import fit_source

    checked = Spec(model="", threshold=threshold, encoding=encoding)
    if not 1 <= pass_mark <= 10:
        raise InputError("--pass-mark must be from 1 to 10.")
    return fit_source(_open(source, pass_mark, checked.encoding), checked.threshold)


def compare(
    base: Results,
    new: Results,
    *,
    margin: float = 5,
    slice_margin: float = 20,
    unpaired: bool = False,
    vary_prompt: bool = False,
) -> "Comparison":
    """The margins are in percentage points."""
    from harness.analysis.comparison import compare_sources
    from harness.analysis.fitting import fit_source

    if not (0 < margin < 100 and 0 < slice_margin <= 100):
        raise InputError("--margin and --slice-margin are in points, above 0 and up to 100.")
    sources = _open(base), _open(new)
    margins = margin / 100, slice_margin / 100
    return compare_sources(*sources, *margins, unpaired=unpaired, vary_prompt=vary_prompt, fit=fit_source)


def write_report(*fits: "Fit", out: Location) -> Path:
    """Write report.html, the PNG plots and cells.csv into a folder, and give the page's path."""
    from harness.report.page import write_page

    return write_page(list(fits), Path(out))


def effective_length(source: Results, *, threshold: float | None = None) -> "Estimate":
    """Of a source with one model and task. To search for it, run a spec that has a `max_length`."""
    from harness.analysis.fitting import searched_length

    if (opened := _open(source)).option("max_length"):
        return searched_length(opened, threshold or opened.option("threshold"))
    if len(groups := fit(source, threshold=threshold).groups) != 1:
        raise InputError("This source does not have exactly one model and task. See harness.fit(source).groups.")
    return groups[0].effective["effective_length"]


def _open(source: Results, pass_mark: float = 7, encoding: str | None = None) -> "Source":
    from harness.analysis.source import Source
    from harness.formats import open_source

    if isinstance(source, str | PathLike):
        return open_source(source, pass_mark, encoding)
    needed = ["model", "task", "condition", "length", "unit", "depth", "item", "score", "outcome", "weight"]
    if missing := [name for name in needed if name not in source]:
        raise InputError(f"The DataFrame has no {', '.join(missing)}. Start from harness.load().")
    return Source("DataFrame", source)

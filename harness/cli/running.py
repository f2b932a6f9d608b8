"""What every measuring command does with its specs: run them, show the results, and choose the exit code."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from typing import NoReturn

from rich.console import Console

import harness
from harness.cli.forecasts import describe_forecast
from harness.cli.output import EXIT_OF_VERDICT, Exit, complain, print_json, tell, tell_the_verdict
from harness.cli.progress import ProgressBar
from harness.cli.switches import Switches
from harness.core.errors import InputError
from harness.core.review import Review
from harness.inputs.transcripts import in_a_line
from harness.report.console import make_console, say
from harness.report.terminal import print_review
from harness.results.premises import held_to
from harness.runner.forecast import Forecast
from harness.runner.run import Run
from harness.spec import Spec, values

_NAMES_SHOWN = 10
_RESUME = "Once any cause of failure is mended, the same command asks for what is missing."


def carry_out(specs: list[Spec], switches: Switches) -> NoReturn:
    """Run or forecast a spec, or a study of several. Print the results, and exit by their verdict."""
    least_accuracy = values.parse(values.Share, switches.min_accuracy, "--min-accuracy")
    if switches.dry_run:
        print_forecast(harness.forecast(specs[0] if len(specs) == 1 else specs), switches)
        sys.exit(Exit.DONE)
    if len(specs) > 1:
        _carry_out_a_study(specs, switches, least_accuracy)
    _carry_out_a_run(specs[0], switches, least_accuracy)


def _carry_out_a_run(spec: Spec, switches: Switches, least_accuracy: float | None) -> NoReturn:
    with progress_bar(switches, spec.fresh) as bar:
        run = harness.run(spec, observer=bar)
    console = make_console(stderr=switches.as_json)
    document = run.to_dict()
    if spec.batch_requests and not run.stopped:
        _tell_of_requests(spec, run)
        if switches.as_json:
            print_json(document)
        if least_accuracy is not None:
            complain("There are no results yet to hold to --min-accuracy.", Exit.INCOMPLETE)
        sys.exit(Exit.DONE)
    reviews = []
    has_its_own_review = spec.plan_class().has_its_own_review()
    if switches.no_report:
        _print_brief(console, run, with_warnings=not has_its_own_review)
    if has_its_own_review or not switches.no_report:
        fit = harness.fit(run)
        reviews.append(fit.review)
        print_review(console, fit.as_text(details=switches.details))
        if not switches.no_report:
            say(console, f"Report: {harness.write_report(fit, out=run)}")
        if switches.as_json:
            own = fit.review.to_dict() if has_its_own_review else {}
            as_fit_prints = {} if switches.no_report else fit.to_dict()  # Its commands say RUN, unlike a verdict's.
            document |= as_fit_prints | own if fit.review.verdict else own | as_fit_prints
    if spec.label and run.complete and not (has_its_own_review or spec.plan or spec.shard):
        _tell_if_too_small_for_a_base(run)
    deciding = _decide(run, reviews, least_accuracy)
    if switches.as_json:
        print_json(document | deciding.verdict_to_dict() | {"complete": run.complete})
    if switches.no_report and not has_its_own_review and _would_gain_by_a_resume(run):  # A review has its next step.
        tell(_RESUME, "red")
    if not spec.uses_batch_files:
        say_if_nothing_was_asked(console, [run])
    sys.exit(_exit_code(run, deciding))


def _carry_out_a_study(specs: list[Spec], switches: Switches, least_accuracy: float | None) -> NoReturn:
    with progress_bar(switches, specs[0].fresh) as bar:
        study = harness.study(specs, observer=bar)
    console = make_console(stderr=switches.as_json)
    ranking = harness.rank(study)
    print_review(console, ranking)
    codes, runs = [Exit.INCOMPLETE] if study.failures else [], []
    for run, fit in zip(study.runs, ranking.fits, strict=True):
        reviews = [fit.review] if specs[0].plan_class().has_its_own_review() else []
        if switches.details or any(review.verdict for review in reviews):
            say(console)
            print_review(console, fit.as_text(details=switches.details))
        deciding = _decide(run, reviews, least_accuracy, opening=f"{run.path}: ")
        codes.append(_exit_code(run, deciding))
        runs.append(run.to_dict() | deciding.verdict_to_dict())
    if study.runs and not switches.no_report:
        say(console, f"\nReport: {harness.write_report(ranking, out=study)}")
    if switches.as_json:
        own = {"path": str(study.path), "complete": study.complete, "asked": sum(run.asked for run in study.runs)}
        print_json(ranking.to_dict() | own | {"runs": runs, "failures": study.failures})
    if study.failures:
        tell(f"Incomplete. Not measured: {', '.join(study.failures)}.", "red")
    if study.failures or any(map(_would_gain_by_a_resume, study.runs)):
        tell(_RESUME, "red")
    say_if_nothing_was_asked(console, study.runs)
    sys.exit(max(codes, default=Exit.DONE))


def _decide(run: Run, reviews: list[Review], least_accuracy: float | None, opening: str = "") -> Review:
    """Give the review with the worst verdict, and say what the plan's own has not said."""
    if least_accuracy is not None:
        reviews = [*reviews, held_to(least_accuracy, run.lowest_accuracy, run.premises, run.path)]
        tell_the_verdict(reviews[-1], opening)
    claiming = [review for review in reviews if review.verdict]
    for premise in run.premises:
        if premise.name == "enough_scored" and premise.objection and not claiming:
            tell(opening + premise.objection, "red")
    return max(claiming, key=lambda review: EXIT_OF_VERDICT[review.verdict], default=Review())


def _exit_code(run: Run, deciding: Review) -> Exit:
    return EXIT_OF_VERDICT[deciding.verdict] if deciding.verdict or run.complete else Exit.INCOMPLETE


def print_forecast(forecast: Forecast, switches: Switches) -> None:
    """Print what a dry run has to say."""
    if switches.as_json:
        print_json(asdict(forecast))
        return
    console = make_console()
    print_inputs(console, forecast)
    say(console, f"Dry run: {describe_forecast(forecast)}")


def print_inputs(console: Console, forecast: Forecast) -> None:
    """Print which of the user's files would be sent, and which were skipped."""
    for given in forecast.inputs:
        say(console, f"From {given.option}, this would be sent:", "bold")
        for kind in given.kinds:
            amount = f"{len(kind.files):,} file(s), about {kind.tokens:,} tokens"
            say(console, f"  {kind.kind}: {amount}: {_some_of(kind.files)}")
        if given.contents:
            say(console, f"  In all: {in_a_line(given.contents)}")
        for remark in given.remarks:
            say(console, f"  {remark}")
        for reason in dict.fromkeys(file.reason for file in given.skipped):
            paths = [file.path for file in given.skipped if file.reason == reason]
            say(console, f"  Skipped ({reason}): {_some_of(paths)}")


def _some_of(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more (--json lists all)" if more > 0 else "")


@contextmanager
def progress_bar(switches: Switches, fresh: bool) -> Iterator[ProgressBar]:
    """Show a bar while the block runs, and turn Ctrl-C into advice on how to resume."""
    bar = ProgressBar(may_ask=not switches.yes)
    again = "the same command without --fresh" if fresh else "the same command again"
    with stopping_on_ctrl_c(bar, f"Run {again} to resume."):
        yield bar


@contextmanager
def stopping_on_ctrl_c(bar: ProgressBar, advice: str) -> Iterator[None]:
    """Take the bar down when the block ends, and turn Ctrl-C into advice."""
    try:
        yield
    except (KeyboardInterrupt, asyncio.CancelledError):
        kept = f" Finished trials are kept in {bar.path}." if bar.path else ""
        complain(f"Interrupted.{kept} {advice}", Exit.INTERRUPTED)
    finally:
        bar.stop()


def _tell_if_too_small_for_a_base(run: Run) -> None:
    """A label is how two builds are told apart, so a gate is likely to follow, when this one is no longer loaded."""
    with suppress(InputError):  # The run is sound even if it cannot be a base.
        size = harness.size_as_a_base(run)
        tell(size.sentence, "" if size.is_enough else "yellow")


def _tell_of_requests(spec: Spec, run: Run) -> None:
    if run.requests_written:
        tell(f"Wrote {spec.batch_requests}. When it has been run, give the same options with --batch-results FILE.")
    else:
        tell(f"Nothing is left to ask, so {spec.batch_requests} was not written.")


def _print_brief(console: Console, run: Run, with_warnings: bool) -> None:
    for warning in run.warnings if with_warnings else ():
        tell(f"Note: {warning}", "yellow")
    name = f"{run.label}: " if run.label else ""
    accuracy = "" if run.accuracy is None else f", accuracy {run.accuracy:.1%}"
    simulated = " (simulated)" if run.simulated else ""
    say(console, f"{name}{run.scored:,} of {run.planned:,} trials scored{accuracy}{simulated}.")


def _would_gain_by_a_resume(run: Run) -> bool:
    would_end_the_same_way = run.stopped and run.stopped == run.conclusion
    return not run.complete and not would_end_the_same_way


def say_if_nothing_was_asked(console: Console, runs: list[Run]) -> None:
    """Print the date of the results, if all of them were stored already."""
    times = [datetime.fromisoformat(run.answered_at) for run in runs if run.answered_at]
    if any(run.asked for run in runs) or not times:
        return
    when = f"{max(times).astimezone():%Y-%m-%d %H:%M}"
    say(console, f"Nothing was asked: these results are from {when}. To measure again, add --fresh.", "yellow")

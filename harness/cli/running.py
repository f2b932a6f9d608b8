"""What every measuring command does with its specs: run them, show the results, and choose the exit code."""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from typing import Any, NoReturn

from rich.console import Console

import harness
from harness.cli.output import EXIT_OF_VERDICT, Exit, complain, print_json, tell
from harness.cli.progress import ProgressBar, describe
from harness.cli.switches import Switches
from harness.core.finding import Stage
from harness.report.console import make_console, say
from harness.runner.forecast import Forecast
from harness.runner.run import Run
from harness.spec import Spec, values
from harness.store.folder import RunFolder

_NAMES_SHOWN = 10
_RESUME = "Once the cause is mended, the same command asks again for what is missing."


def carry_out(specs: list[Spec], switches: Switches) -> NoReturn:
    least_accuracy = values.parse(values.Share, switches.min_accuracy, "--min-accuracy")
    if switches.dry_run:
        _print_forecast(harness.forecast(specs[0] if len(specs) == 1 else specs), switches)
        sys.exit(Exit.DONE)
    if len(specs) > 1:
        _carry_out_a_study(specs, switches, least_accuracy)
    _carry_out_a_run(specs[0], switches, least_accuracy)


def _carry_out_a_run(spec: Spec, switches: Switches, least_accuracy: float | None) -> NoReturn:
    with progress_bar(switches, spec.fresh) as bar:
        run = harness.run(spec, observer=bar)
    console = make_console(stderr=switches.as_json)
    document = run.to_dict()
    code = Exit.DONE
    if spec.batch_requests and not run.stopped:
        _tell_of_requests(spec, run)
        fault = None
    elif RunFolder(run).manifest().plan.audit:
        document |= _print_audit(console, run, switches)
        code, fault = EXIT_OF_VERDICT[document["verdict"]], None
    else:
        document |= _print_brief(console, run) if switches.no_report else _print_report(console, run, switches)
        document["complete"] = run.complete
        fault = _fault(run, least_accuracy)
    if switches.as_json:
        print_json(document)
    if fault:
        tell(fault[0], "red")
    if fault and switches.no_report and _would_gain_by_a_resume(run):  # A report ends with its own next step.
        tell(_RESUME, "red")
    if not spec.uses_batch_files:
        say_if_nothing_was_asked(console, [run])
    sys.exit(fault[1] if fault else code)


def _carry_out_a_study(specs: list[Spec], switches: Switches, least_accuracy: float | None) -> NoReturn:
    from harness.report.summary import summary_of_fit, summary_of_ranking
    from harness.report.terminal import print_summary

    with progress_bar(switches, specs[0].fresh) as bar:
        study = harness.study(specs, observer=bar)
    console = make_console(stderr=switches.as_json)
    ranking = harness.rank(study)
    print_summary(console, summary_of_ranking(ranking))
    for fit in ranking.fits if switches.details else ():
        say(console)
        print_summary(console, summary_of_fit(fit, details=True))
    if study.runs and not switches.no_report:
        say(console, f"\nReport: {harness.write_report(ranking, out=study)}")
    if switches.as_json:
        own = {"path": str(study.path), "complete": study.complete, "asked": sum(run.asked for run in study.runs)}
        print_json(
            ranking.to_dict() | own | {"runs": [run.to_dict() for run in study.runs], "failures": study.failures}
        )

    faults = {f"{run.path}: {fault[0]}": fault[1] for run in study.runs if (fault := _fault(run, least_accuracy))}
    if study.failures:
        faults[f"Incomplete. Not measured: {', '.join(study.failures)}."] = Exit.INCOMPLETE
    for fault_text in faults:
        tell(fault_text, "red")
    if study.failures or any(map(_would_gain_by_a_resume, study.runs)):
        tell(_RESUME, "red")
    say_if_nothing_was_asked(console, study.runs)
    sys.exit(max(faults.values(), default=Exit.DONE))


def _print_forecast(forecast: Forecast, switches: Switches) -> None:
    if switches.as_json:
        print_json(asdict(forecast))
        return
    console = make_console()
    print_inputs(console, forecast)
    say(console, f"Dry run: {describe(forecast)}")


def print_inputs(console: Console, forecast: Forecast) -> None:
    for given in forecast.inputs:
        say(console, f"From {given.option}, this would be sent:", "bold")
        for kind in given.kinds:
            say(
                console,
                f"  {kind.kind}: {len(kind.files):,} file(s), about {kind.tokens:,} tokens: {_some_of(kind.files)}",
            )
        for reason in dict.fromkeys(file.reason for file in given.skipped):
            say(
                console,
                f"  Skipped ({reason}): {_some_of([file.path for file in given.skipped if file.reason == reason])}",
            )


def _some_of(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more (--json lists all)" if more > 0 else "")


@contextmanager
def progress_bar(switches: Switches, fresh: bool) -> Iterator[ProgressBar]:
    bar = ProgressBar(may_ask=not switches.yes)
    try:
        yield bar
    except (KeyboardInterrupt, asyncio.CancelledError):
        kept = f" Finished trials are kept in {bar.path}." if bar.path else ""
        again = "the same command without --fresh" if fresh else "the same command again"
        complain(f"Interrupted.{kept} Run {again} to resume.", Exit.INTERRUPTED)
    finally:
        bar.stop()


def _tell_of_requests(spec: Spec, run: Run) -> None:
    if run.requests_written:
        tell(f"Wrote {spec.batch_requests}. When it has been run, give the same options with --batch-results FILE.")
    else:
        tell(f"Nothing is left to ask, so {spec.batch_requests} was not written.")


def _print_report(console: Console, run: Run, switches: Switches) -> dict[str, Any]:
    from harness.report.summary import summary_of_fit
    from harness.report.terminal import print_summary

    fit = harness.fit(run)
    print_summary(console, summary_of_fit(fit, details=switches.details))
    say(console, f"Report: {harness.write_report(fit, out=run)}")
    return fit.to_dict() if switches.as_json else {}


def _print_audit(console: Console, run: Run, switches: Switches) -> dict[str, Any]:
    from harness.report.summary import summary_of_fit
    from harness.report.terminal import print_summary

    fit = harness.fit(run)
    assert fit.audit
    print_summary(console, summary_of_fit(fit, details=switches.details))
    if run.stopped:
        tell(f"Incomplete. {run.stopped}", "red")
    if not switches.no_report:
        say(console, f"Report: {harness.write_report(fit, out=run)}")
    return fit.audit.to_dict() | {"findings": [found.to_dict() for found in fit.findings]}


def _print_brief(console: Console, run: Run) -> dict[str, Any]:
    for warning in run.warnings:
        tell(f"Note: {warning}", "yellow")
    name = f"{run.label}: " if run.label else ""
    accuracy = "" if run.accuracy is None else f", accuracy {run.accuracy:.1%}"
    simulated = " (simulated)" if run.simulated else ""
    say(console, f"{name}{run.scored:,} of {run.planned:,} trials scored{accuracy}{simulated}.")
    search = RunFolder(run).manifest().plan.search
    if search is None or not run.planned:
        return {}
    fit = harness.fit(run)
    for found in fit.findings:
        if found.stage is Stage.ANSWER or found.kind == "unfinished_search":
            say(console, found.text)
    return {"effective_length": asdict(fit.groups[0].effective["effective_length"])} if fit.groups else {}


def _would_gain_by_a_resume(run: Run) -> bool:
    would_end_the_same_way = run.stopped and run.stopped == run.conclusion
    return not run.complete and not would_end_the_same_way


def _fault(run: Run, least_accuracy: float | None) -> tuple[str, Exit] | None:
    if not run.complete:
        thin = f"Only {run.scored:,} of {run.planned:,} trials were scored, and some length has under 95%."
        return f"Incomplete. {run.stopped or thin}", Exit.INCOMPLETE
    if least_accuracy is None:
        return None
    if run.lowest_accuracy is None:
        return "This run has no trials, so there is nothing to hold to --min-accuracy.", Exit.INCOMPLETE
    if not run.model_confirmed:
        return (
            "The server does not say which model it has loaded, so these results cannot vouch for it.",
            Exit.INCOMPLETE,
        )
    if run.lowest_accuracy < least_accuracy:
        return f"At its worst length, accuracy is {run.lowest_accuracy:.1%}: below {least_accuracy:.1%}.", Exit.MISSED
    return None


def say_if_nothing_was_asked(console: Console, runs: list[Run]) -> None:
    times = [datetime.fromisoformat(run.answered_at) for run in runs if run.answered_at]
    if any(run.asked for run in runs) or not times:
        return
    when = max(times).astimezone()
    say(
        console,
        f"Nothing was asked: these results are from {when:%Y-%m-%d %H:%M}. To measure again, add --fresh.",
        "yellow",
    )

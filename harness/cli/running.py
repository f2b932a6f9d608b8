"""What every measuring command does with its spec: run it, show the results, and choose the exit code."""

import asyncio
import sys
from dataclasses import asdict
from datetime import datetime
from typing import Any, NoReturn

from rich.console import Console

import harness
from harness.cli.output import Exit, complain, print_json, tell
from harness.cli.progress import ProgressBar, describe
from harness.cli.switches import Switches
from harness.report.console import make_console, say
from harness.runner.summary import Run
from harness.spec import Spec, values
from harness.store.folder import RunFolder

_NAMES_SHOWN = 10


def carry_out(spec: Spec, switches: Switches) -> NoReturn:
    least_accuracy = values.parse(values.Share, switches.min_accuracy, "--min-accuracy")
    if switches.dry_run:
        _print_forecast(spec, switches)
        sys.exit(Exit.DONE)
    run = _run(spec, switches)
    console = make_console(stderr=switches.as_json)
    document = asdict(run) | {"path": str(run.path)}
    if spec.batch_requests and not run.stopped:
        _tell_of_requests(spec, run)
        fault = None
    else:
        document |= _print_brief(console, run) if switches.no_report else _print_report(console, run)
        document["complete"] = run.complete
        fault = _fault(run, least_accuracy)
    if switches.as_json:
        print_json(document)
    if fault:
        tell(fault[0], "red")
    if not run.asked and not spec.uses_batch_files and run.answered_at:
        _say_nothing_was_asked(console, run)
    sys.exit(fault[1] if fault else Exit.DONE)


def _print_forecast(spec: Spec, switches: Switches) -> None:
    forecast = harness.forecast(spec)
    if switches.as_json:
        print_json(asdict(forecast))
        return
    console = make_console()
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
    say(console, f"Dry run: {describe(forecast)}")


def _some_of(names: list[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more (--json lists all)" if more > 0 else "")


def _run(spec: Spec, switches: Switches) -> Run:
    bar = ProgressBar(may_ask=not switches.yes)
    try:
        return harness.run(spec, observer=bar)
    except (KeyboardInterrupt, asyncio.CancelledError):
        kept = f" Finished trials are kept in {bar.path}." if bar.path else ""
        again = "the same command without --fresh" if spec.fresh else "the same command again"
        complain(f"Interrupted.{kept} Run {again} to resume.", Exit.INTERRUPTED)
    finally:
        bar.stop()


def _tell_of_requests(spec: Spec, run: Run) -> None:
    if run.requests_written:
        tell(f"Wrote {spec.batch_requests}. When it has been run, give the same options with --batch-results FILE.")
    else:
        tell(f"Nothing is left to ask, so {spec.batch_requests} was not written.")


def _print_report(console: Console, run: Run) -> dict[str, Any]:
    from harness.report.terminal import print_fit

    fit = harness.fit(run)
    print_fit(console, fit, all_models=False)
    say(console, f"\nReport: {harness.write_report(fit, out=run)}")
    return fit.to_dict()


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
    from harness.report.words import effective

    reach = harness.effective_length(run)
    say(console, f"Effective length: {effective(reach, 'tokens', search.longest)}.")
    return {"effective_length": asdict(reach)}


def _fault(run: Run, least_accuracy: float | None) -> tuple[str, Exit] | None:
    if not run.complete:
        thin = f"Only {run.scored:,} of {run.planned:,} trials were scored, and some length has under 95%."
        again = (
            ""
            if run.stopped and run.stopped == run.conclusion
            else "\nThe same command asks again for what is missing."
        )
        return f"Incomplete. {run.stopped or thin}{again}", Exit.INCOMPLETE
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


def _say_nothing_was_asked(console: Console, run: Run) -> None:
    when = datetime.fromisoformat(run.answered_at or "").astimezone()
    say(
        console,
        f"Nothing was asked: these results are from {when:%Y-%m-%d %H:%M}. To measure again, add --fresh.",
        "yellow",
    )

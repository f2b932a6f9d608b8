"""What every measuring command does with its spec: run it, show the results, and choose the exit code."""

import sys
from dataclasses import asdict
from typing import NoReturn

import harness
from harness.cli.output import Exit, complain, print_json, tell
from harness.cli.progress import ProgressBar, describe
from harness.cli.switches import Switches
from harness.core.errors import InputError
from harness.core.trial import is_simulated
from harness.report.console import make_console, say
from harness.runner.session import Run
from harness.spec import Spec


def conduct(spec: Spec, switches: Switches) -> NoReturn:
    least = _least_accuracy(switches)
    if switches.dry_run:
        forecast = harness.forecast(spec)
        print_json(asdict(forecast)) if switches.as_json else say(make_console(), f"Dry run: {describe(forecast)}")
        sys.exit(0)
    run = _run(spec, switches)
    if spec.batch_requests and not run.stopped:
        tell(f"Wrote {spec.batch_requests}. When it has been run, give the same options with --batch-results FILE.")
        sys.exit(0)
    _show(spec, run, switches)
    if not run.complete:
        cause = (
            run.stopped or f"Only {run.scored:,} of {run.planned:,} trials were scored, and some length has under 95%."
        )
        complain(f"Incomplete. {cause}\nThe same command asks again for what is missing.", Exit.INCOMPLETE)
    if least is not None and (run.lowest_accuracy or 0) < least:
        complain(f"At its worst length, accuracy is {run.lowest_accuracy or 0:.1%}: below {least:.1%}.", Exit.MISSED)
    sys.exit(0)


def _least_accuracy(switches: Switches) -> float | None:
    try:
        return Spec(model="", threshold=switches.min_accuracy).threshold
    except InputError:
        raise InputError("--min-accuracy should be a share such as 0.9 or 90%.") from None


def _run(spec: Spec, switches: Switches) -> Run:
    bar = ProgressBar(may_ask=not switches.yes)
    try:
        return harness.run(spec, observer=bar)
    except KeyboardInterrupt:
        kept = f" Finished trials are kept in {bar.path}." if bar.path else ""
        complain(f"Interrupted.{kept} Run the same command again to resume.", Exit.INTERRUPTED)
    finally:
        bar.stop()


def _show(spec: Spec, run: Run, switches: Switches) -> None:
    document = asdict(run) | {"path": str(run.path), "simulated": is_simulated(spec.model)}
    console = make_console(stderr=switches.as_json)
    if not switches.no_report:
        from harness.report.terminal import print_fit

        fit = harness.fit(run)
        print_fit(console, fit, all_models=False)
        say(console, f"\nReport: {harness.write_report(fit, out=run)}")
        document = fit.to_dict() | document
    else:
        accuracy = "" if run.accuracy is None else f", accuracy {run.accuracy:.1%}"
        say(
            console,
            f"{run.scored:,} of {run.planned:,} trials scored{accuracy}{' (simulated)' * is_simulated(spec.model)}.",
        )
    if spec.max_length and switches.no_report:
        from harness.report.words import effective

        reach = harness.effective_length(run)
        say(console, f"Effective length: {effective(reach, 'tokens', spec.max_length)}.")
        document["effective_length"] = asdict(reach)
    if switches.as_json:
        print_json(document)

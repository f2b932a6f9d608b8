"""What `ucurve gate` shows, and its exit code."""

import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NoReturn

import harness
from harness.cli.forecasts import describe_forecast
from harness.cli.output import EXIT_OF_VERDICT, Exit, print_json, show_review, side_console, tell
from harness.cli.running import print_inputs, progress_bar, say_if_nothing_was_asked
from harness.cli.switches import Switches
from harness.plans.gate.running import LARGE_DROP, GateForecast
from harness.report.console import make_console, say
from harness.stats.projections import USUAL_FLIPS


def carry_out_a_gate(
    base: Any, new: Any, *, terms: dict[str, Any], switches: Switches, markdown: bool, fresh: bool
) -> NoReturn:
    """Run or forecast a gate, print its review, and exit by its verdict."""
    if switches.dry_run:
        _print_forecast(harness.gate_forecast(base, new, **terms), switches)
        sys.exit(Exit.DONE)
    with progress_bar(switches, fresh) as bar:
        result = harness.gate(base, new, observer=bar, **terms)
    show_review(result, markdown, switches.as_json)
    read = f", of which the server read {result.read_tokens:,}" if result.read_tokens < result.input_tokens else ""
    tell(f"The gate has used {result.input_tokens:,} input tokens{read}.")
    if not switches.no_report:
        tell(f"Report: {harness.write_report(result, out=result.path)}")
    say_if_nothing_was_asked(side_console(), result.runs)
    sys.exit(EXIT_OF_VERDICT[result.verdict])


def judge_a_base(run: Path, margin: float | None, slice_margin: float | None, switches: Switches) -> NoReturn:
    """Say whether a run is large enough to gate against."""
    size = harness.size_as_a_base(run, margin=margin, slice_margin=slice_margin)
    if switches.as_json:
        print_json(asdict(size))
    else:
        say(make_console(), size.sentence, "" if size.is_enough else "bold yellow")
    sys.exit(Exit.DONE)


def _print_forecast(forecast: GateForecast, switches: Switches) -> None:
    if switches.as_json:
        print_json(forecast.to_dict())
        return
    console = make_console()
    print_inputs(console, forecast.if_equal)
    cases = {
        f"Likely for an equal model, which differs on {USUAL_FLIPS:.0%} of the trials": forecast.if_equal,
        f"Likely for a model that is {LARGE_DROP * 100:.0f} points worse": forecast.if_worse,
        "At most": forecast.at_most,
    }
    say(console, "Dry run.")
    for case, needs in cases.items():
        say(console, f"{case}: {describe_forecast(replace(needs, rough=False, most_input_tokens=None))}")
    for warning in forecast.warnings:
        say(console, f"Warning: {warning}", "bold yellow")

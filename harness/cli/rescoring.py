"""What `ucurve rescore` says, and asks, before a judge is paid."""

import sys
from pathlib import Path

from harness.cli.output import Exit, tell
from harness.cli.progress import ProgressBar
from harness.report.console import make_console, say
from harness.results.phrases import dollars
from harness.runner.forecast import Forecast


class RescoreObserver(ProgressBar):
    """The observer of a rescore, which has a cost to agree to and no trials to count."""

    def __init__(self, *, may_ask: bool, is_a_dry_run: bool) -> None:
        super().__init__(may_ask=may_ask)
        self._is_a_dry_run = is_a_dry_run

    def starting(self, path: Path, forecast: Forecast) -> None:
        needs = f"The judge takes up to {forecast.input_tokens:,} input tokens. Cost: {dollars(forecast.cost)}."
        if self._is_a_dry_run:
            say(make_console(), f"Dry run: {needs if forecast.input_tokens else 'this scorer costs nothing.'}")
            sys.exit(Exit.DONE)
        if forecast.input_tokens:
            tell(needs)
            self._ask_if_dear(forecast, "Nothing was sent.")

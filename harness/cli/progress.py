"""What the user sees of a run while it lasts."""

import sys
import time
from pathlib import Path

import typer
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from harness.cli.output import Exit, complain, side_console, tell
from harness.core.trial import REFERENCES, Record
from harness.report.money import dollars
from harness.runner.experiment import TYPICAL_REPLY_TOKENS, Forecast
from harness.runner.session import Observer

ASK_ABOVE_DOLLARS = 5
_LOG_EVERY_SECONDS = 30


def describe(forecast: Forecast) -> str:
    text = f"{forecast.trials:,} trials and {forecast.controls} controls, {forecast.input_tokens:,} input tokens"
    text = f"A search decides as it goes. A rough guess: {text}" if forecast.rough else text
    if forecast.cost is None:
        return f"{text}. Cost: unknown."
    return (
        f"{text}. Cost: about {dollars(forecast.cost)} with no cache and replies of {TYPICAL_REPLY_TOKENS} tokens, "
        f"or {dollars(forecast.cost_at_output_cap)} if every reply reaches the output cap."
    )


class ProgressBar(Observer):
    def __init__(self, *, may_ask: bool) -> None:
        self.path: Path | None = None
        self._may_ask = may_ask
        self._asked = self._scored = self._tokens = 0
        self._credit = 0.0
        self._last_logged = time.monotonic()
        columns = BarColumn(24), MofNCompleteColumn(), TextColumn("{task.description}"), TimeRemainingColumn()
        self._bar = Progress(*columns, console=side_console(), transient=True, speed_estimate_period=300)

    def starting(self, path: Path, forecast: Forecast) -> None:
        total = forecast.trials + forecast.controls
        tell(f"{path}: {describe(forecast) if total else 'nothing is left to ask from the plan so far.'}")
        is_dear = (forecast.cost or 0) > ASK_ABOVE_DOLLARS
        if is_dear and self._may_ask and sys.stdin.isatty() and not typer.confirm("Go on?", err=True):
            complain("Nothing was sent.", Exit.INCOMPLETE)
        self.path = path
        self._job = self._bar.add_task("", total=None if forecast.rough else total)
        if side_console().is_terminal:
            self._bar.start()

    def recorded(self, record: Record) -> None:
        self._asked += 1
        self._tokens += record.input_tokens or record.spent_tokens
        if record.score is not None and record.condition not in REFERENCES:
            self._scored += 1
            self._credit += record.score
        accuracy = f"{self._credit / self._scored:.0%}" if self._scored else "–"
        status = f"accuracy {accuracy}, {self._tokens:,} tokens"
        if side_console().is_terminal:
            self._bar.update(self._job, completed=self._asked, description=status)
        elif time.monotonic() - self._last_logged > _LOG_EVERY_SECONDS:
            self._last_logged = time.monotonic()
            tell(f"{self._asked:,} asked, {status}")

    def stop(self) -> None:
        if side_console().is_terminal:
            self._bar.stop()

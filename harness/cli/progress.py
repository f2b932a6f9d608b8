"""What the user sees of a run while it lasts."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from harness.cli.asking import AskedConsent
from harness.cli.output import side_console, tell
from harness.client.consent import Consent
from harness.core.record import Record
from harness.core.trial import RECHECKS, REFERENCES
from harness.results.phrases import count, dollars
from harness.runner.forecast import TYPICAL_REPLY_TOKENS, Forecast
from harness.runner.run import Observer

_NOTABLE_RISE = 1.1
LOG_EVERY_SECONDS = 30


def describe_forecast(forecast: Forecast) -> str:
    """Put a forecast's trials, tokens and cost into words."""
    text = f"{forecast.trials:,} trials and {forecast.controls} controls, {forecast.input_tokens:,} input tokens"
    if forecast.scorer_tokens:
        cost = "at an unknown price" if forecast.scorer_cost is None else dollars(forecast.scorer_cost)
        text += f", of which up to {forecast.scorer_tokens:,} are the judge's ({cost})"
    if forecast.rough:
        text = f"This plan decides as it goes. A rough guess: {text}"
    if forecast.cost is None:
        return f"{text}. Cost: unknown.{_ceiling_of(forecast)}"
    unpriced = f" That leaves out {count(forecast.unpriced, 'model')} of unknown price." if forecast.unpriced else ""
    return (
        f"{text}. Cost: about {dollars(forecast.cost)} to {dollars(forecast.cost_high)}, by how the server counts, "
        f"with no cache and replies of {TYPICAL_REPLY_TOKENS} tokens; "
        f"or {dollars(forecast.cost_at_output_cap)} if every reply reaches the output cap.{unpriced}"
        f"{_ceiling_of(forecast)}"
    )


def _ceiling_of(forecast: Forecast) -> str:
    if not forecast.rough or forecast.most_input_tokens is None:
        return ""
    cost = "" if forecast.most_cost is None else f", or {dollars(forecast.most_cost)}"
    return f" At most, its trials take {forecast.most_input_tokens:,} input tokens{cost}."


class ProgressBar(Observer):
    """The command line's observer. It asks before a dear run, and draws a bar or writes lines for a log."""

    def __init__(self, *, may_ask: bool) -> None:
        self.path: Path | None = None
        is_at_a_terminal = sys.stdin is not None and sys.stdin.isatty()
        self._consent = AskedConsent(self._bar_hidden) if may_ask and is_at_a_terminal else None
        self._first_forecast: Forecast | None = None
        self._asked = self._tokens = 0
        self._model = ""
        self._scored: Counter[str] = Counter()
        self._credit: dict[str, float] = {"": 0.0}
        self._started = self._last_logged = time.monotonic()
        status = TextColumn("{task.description}", markup=False)
        columns = BarColumn(24), MofNCompleteColumn(), status, TimeRemainingColumn()
        self._bar = Progress(*columns, console=side_console(), transient=True, speed_estimate_period=300)

    def starting(self, path: Path, forecast: Forecast) -> None:
        total = forecast.trials + forecast.controls
        needs = describe_forecast(forecast) if forecast.input_tokens else "nothing is left to ask from the plan so far."
        tell(f"{path}: {needs}")
        self._ask_if_dear(forecast, "Nothing was sent.")
        self._first_forecast = forecast
        self._started = time.monotonic()
        self.path = path
        self._job = self._bar.add_task("", total=None if forecast.rough else total)
        self._show_bar()

    def turning_to(self, name: str) -> None:
        if name not in self._credit:
            tell(f"Asking {name}")
            self._credit[name] = 0.0
        self._model = name

    def revised(self, forecast: Forecast) -> None:
        first = self._first_forecast
        if first and first.cost and (forecast.cost or 0) > _NOTABLE_RISE * first.cost:
            rest = describe_forecast(forecast)
            tell(f"The controls show that this server bills more, or counts more tokens. Still to ask: {rest}")
            self._ask_if_dear(forecast, "Only the controls were sent.")

    def consent(self) -> Consent:
        return self._consent or super().consent()

    def _ask_if_dear(self, forecast: Forecast, so_far: str) -> None:
        if self._consent:
            self._consent.ask_if_dear(forecast, so_far)

    @contextmanager
    def _bar_hidden(self) -> Iterator[None]:
        self.stop()
        yield
        if self.path:
            self._show_bar()

    def _show_bar(self) -> None:
        if side_console().is_terminal:
            self._bar.start()

    def recorded(self, record: Record) -> None:
        self._asked += record.condition not in RECHECKS
        self._tokens += record.input_tokens or record.spent_tokens
        model = self._model
        if record.score is not None and record.condition not in REFERENCES:
            self._scored[model] += 1
            self._credit[model] += record.score
        accuracy = f"{self._credit[model] / self._scored[model]:.0%}" if self._scored[model] else "–"
        status = f"accuracy {accuracy}{f' for {model}' if model else ''}, {self._tokens:,} tokens"
        if side_console().is_terminal:
            self._bar.update(self._job, completed=self._asked, description=status)
        elif time.monotonic() - self._last_logged > LOG_EVERY_SECONDS:
            self._last_logged = time.monotonic()
            tell(self._line_for_a_log(status))

    def _line_for_a_log(self, status: str) -> str:
        assert self._first_forecast
        total = self._first_forecast.trials + self._first_forecast.controls
        if self._asked > total:
            return f"{self._asked:,} asked, which is more than was foreseen, {status}"
        seconds_a_trial = (time.monotonic() - self._started) / max(1, self._asked)
        left = timedelta(seconds=round(seconds_a_trial * (total - self._asked)))
        roughly = "roughly " if self._first_forecast.rough else ""
        return f"{self._asked:,} of {roughly}{total:,} asked, {status}, about {left} left"

    def stop(self) -> None:
        if side_console().is_terminal:
            self._bar.stop()

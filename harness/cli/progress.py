"""What the user sees of a run while it lasts."""

import math
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from harness.cli.asking import AskedConsent
from harness.cli.forecasts import describe_forecast, with_facts
from harness.cli.output import side_console, tell
from harness.cli.time_left import TimeLeft
from harness.client.consent import Consent
from harness.core.record import Record
from harness.core.trial import RECHECKS, REFERENCES
from harness.results.phrases import in_minutes
from harness.runner.forecast import Forecast
from harness.runner.run import Observer

_NOTABLE_RISE = 1.1
LOG_EVERY_SECONDS = 30
_TRIALS_THAT_SHOW_THE_SPEED = 2
_SECONDS_BETWEEN_ESTIMATES = 1
_FAR_OUT = 1.5
_LONG_SECONDS = 600


class ProgressBar(Observer):
    """The command line's observer. It asks before a dear run, and draws a bar or writes lines for a log."""

    def __init__(self, *, may_ask: bool) -> None:
        self.path: Path | None = None
        is_at_a_terminal = sys.stdin is not None and sys.stdin.isatty()
        self._consent = AskedConsent(self._bar_hidden) if may_ask and is_at_a_terminal else None
        self._first_forecast: Forecast | None = None
        self._asked = self._tokens = self._cached = self._total = 0
        self._time_left: TimeLeft | None = None
        self._seconds_left: float | None = None
        self._timed_at = -math.inf
        self._expected_end: float | None = None  # As the user was last told it, in seconds from the start.
        self._model = ""
        self._scored: Counter[str] = Counter()
        self._credit: dict[str, float] = {"": 0.0}
        self._started = self._last_logged = time.monotonic()
        status = TextColumn("{task.description}", markup=False)
        columns = BarColumn(24), MofNCompleteColumn(), status
        self._bar = Progress(*columns, console=side_console(), transient=True)

    def starting(self, path: Path, forecast: Forecast) -> None:
        self._total = forecast.trials + forecast.controls
        self._time_left = TimeLeft(forecast)
        self.announce(path, forecast)
        self._ask_if_dear(forecast, "Nothing was sent.")
        self._first_forecast = forecast
        self._started = time.monotonic()
        self.path = path
        self._job = self._bar.add_task("", total=None if forecast.rough else self._total)
        self._show_bar()

    def announce(self, path: Path, forecast: Forecast) -> None:
        needs = describe_forecast(forecast) if forecast.input_tokens else "nothing is left to ask from the plan so far."
        tell(f"{path}: {needs}")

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

    def changed(self, forecast: Forecast) -> None:
        tell(f"Still to ask: {describe_forecast(forecast)}")
        self._ask_if_dear(forecast, "What was asked so far is kept.")
        self._total = self._asked + forecast.trials + forecast.controls
        self._bar.update(self._job, total=None if forecast.rough else self._total)
        if self._time_left:
            self._time_left.expect(forecast)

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
        self._cached += record.cached_tokens
        model = self._model
        if record.score is not None and record.condition not in REFERENCES:
            self._scored[model] += 1
            self._credit[model] += record.score
        accuracy = f"{self._credit[model] / self._scored[model]:.0%}" if self._scored[model] else "–"
        self._note_the_time(record)
        status = f"accuracy {accuracy}{f' for {model}' if model else ''}, {self._tokens:,} tokens"
        if self._cached:
            status += f" sent, {max(0, self._tokens - self._cached):,} read"
        if self._seconds_left is not None:
            status += f", {in_minutes(self._seconds_left)} left"
        if side_console().is_terminal:
            self._bar.update(self._job, completed=self._asked, description=status)
        elif time.monotonic() - self._last_logged > LOG_EVERY_SECONDS:
            self._last_logged = time.monotonic()
            tell(self._line_for_a_log(status))

    def _note_the_time(self, record: Record) -> None:
        """Give the forecast in minutes once the trials show the server's speed, and again if it was far out."""
        if not (self._time_left and self._first_forecast):
            return
        self._time_left.note(record)
        elapsed = time.monotonic() - self._started
        if self._scored.total() < _TRIALS_THAT_SHOW_THE_SPEED or elapsed < self._timed_at + _SECONDS_BETWEEN_ESTIMATES:
            return
        self._timed_at = elapsed
        left = self._seconds_left = self._time_left.seconds(elapsed)
        if left is None or elapsed < _SECONDS_BETWEEN_ESTIMATES:
            return
        told = self._expected_end
        if told is None or elapsed + left > max(_FAR_OUT * told, told + 60):
            self._expected_end = elapsed + left
            hint = with_facts(self._first_forecast) if left > _LONG_SECONDS else ""
            tell(f"At this server's speed, the rest takes {in_minutes(left)}. {hint}".strip())

    def _line_for_a_log(self, status: str) -> str:
        assert self._first_forecast
        if self._asked > self._total:
            return f"{self._asked:,} asked, which is more than was foreseen, {status}"
        roughly = "roughly " if self._first_forecast.rough else ""
        return f"{self._asked:,} of {roughly}{self._total:,} asked, {status}"

    def stop(self) -> None:
        if side_console().is_terminal:
            self._bar.stop()

"""Asking the user before a command spends much, and again before it spends more than was agreed."""

import asyncio
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager

import typer

from harness.cli.output import tell
from harness.client.consent import Consent
from harness.core.errors import MeasurementError
from harness.results.phrases import dollars
from harness.runner.forecast import Forecast

ASK_ABOVE_DOLLARS = 5
_ROOM_FOR_RECHECKS = 1.1


class AskedConsent(Consent):
    """The consent of a user at a terminal. `bar_hidden` clears the screen for a question."""

    def __init__(self, bar_hidden: Callable[[], AbstractContextManager[None]]) -> None:
        super().__init__()
        self.limit = ASK_ABOVE_DOLLARS
        self._bar_hidden = bar_hidden
        self._refusal: MeasurementError | None = None

    def ask_if_dear(self, forecast: Forecast, so_far: str) -> None:
        """Ask if the forecast is above what has been agreed. `so_far` says what a no leaves behind."""
        judges_alone = forecast.scorer_cost or 0
        if not self.allows(forecast.cost or judges_alone):
            self._ask_for(self.spent + _ROOM_FOR_RECHECKS * (forecast.cost_high or judges_alone), "", so_far)

    def renew(self, cost: float) -> None:
        spent, agreed = dollars(self.spent), dollars(self.limit)
        news = f"This command has spent {spent}, and what it sends next could take it past {agreed}. "
        limit = max(2 * self.limit, self.spent + cost)
        self._ask_for(limit, news, f"Stopped at {spent}, since no more was agreed to.")

    def _ask_for(self, limit: float, news: str, on_a_no: str) -> None:
        if not self._refusal:
            with self._bar_hidden():
                tell(f"{news}If it goes on, it asks again before it passes {dollars(limit)}.")
                self._refusal = None if _agrees() else MeasurementError(on_a_no)
        if self._refusal:
            raise self._refusal
        self.limit = limit


def _agrees() -> bool:
    """The event loop takes Ctrl-C for itself, and would act on it only after the answer."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return typer.confirm("Go on?", err=True)
    except typer.Abort as abort:
        if isinstance(abort.__context__, KeyboardInterrupt):
            raise asyncio.CancelledError from None
        return False
    finally:
        signal.signal(signal.SIGINT, earlier)

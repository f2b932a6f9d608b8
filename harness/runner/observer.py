"""How a caller follows a run while it lasts."""

from pathlib import Path

from harness.core.record import Record
from harness.runner.forecast import Forecast


class Observer:
    """Told how a run goes. This one does nothing."""

    def starting(self, path: Path, forecast: Forecast) -> None:
        """May raise, to call the run off."""

    def turning_to(self, name: str) -> None:
        """A study starts on one of its models."""

    def revised(self, forecast: Forecast) -> None:
        """The controls have shown how the server counts tokens. This too may raise."""

    def recorded(self, record: Record) -> None:
        pass

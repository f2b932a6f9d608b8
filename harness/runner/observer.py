"""How a caller follows a run while it lasts."""

from pathlib import Path

from harness.core.errors import MeasurementError
from harness.core.record import Record
from harness.runner.forecast import Forecast, total_of_forecasts


class Observer:
    """Told how a run goes. This one does nothing."""

    def starting(self, path: Path, forecast: Forecast) -> None:
        """May raise, to call the run off."""

    def turning_to(self, name: str) -> None:
        """The records that follow are of this model, which is one of several."""

    def revised(self, forecast: Forecast) -> None:
        """The controls have shown how the server counts tokens. This too may raise."""

    def recorded(self, record: Record) -> None:
        pass


class Relay(Observer):
    """Tells an observer of one run among several. `later` are the forecasts of those still to come."""

    def __init__(self, observer: Observer, name: str, later: list[Forecast]) -> None:
        self._observer = observer
        self._name = name
        self._later = later
        self.called_off: MeasurementError | None = None

    def starting(self, path: Path, forecast: Forecast) -> None:
        self._observer.turning_to(self._name)

    def revised(self, forecast: Forecast) -> None:
        try:
            self._observer.revised(total_of_forecasts([forecast, *self._later]))
        except MeasurementError as error:
            self.called_off = error
            raise

    def recorded(self, record: Record) -> None:
        self._observer.turning_to(self._name)  # Another run's records may have come in between.
        self._observer.recorded(record)

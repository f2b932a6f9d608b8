"""How a caller follows a run while it lasts."""

from pathlib import Path

from harness.core.errors import MeasurementError
from harness.core.record import Record
from harness.runner.forecast import Forecast, total_of_forecasts


class Observer:
    """A listener to a run as it goes. Subclass it, since this one does nothing."""

    def starting(self, path: Path, forecast: Forecast) -> None:
        """Hear of the run's folder and forecast, before anything is sent. Raise to call the run off."""

    def turning_to(self, name: str) -> None:
        """Hear that the records which follow are of this model, which is one of several."""

    def revised(self, forecast: Forecast) -> None:
        """Hear of a new forecast, once the controls have shown how the server counts. This too may raise."""

    def recorded(self, record: Record) -> None:
        """Hear of a record that has just been stored."""


class Relay(Observer):
    """The observer of one run among several, which passes its news on. `later` forecast those still to come."""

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

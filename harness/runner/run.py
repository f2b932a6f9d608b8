"""What a caller sees of a run: news while it lasts, and the run as the command leaves it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from harness.client.consent import Consent
from harness.core.errors import MeasurementError
from harness.core.record import Record
from harness.core.review import Displayed, Premise, Table
from harness.core.trial import REFERENCES, Point, is_covered
from harness.runner.forecast import Forecast, total_of_forecasts
from harness.store import Entry, Progress

if TYPE_CHECKING:
    from harness.results.source import Source


class Observer:
    """A listener to a run as it goes. Subclass it, since this one does nothing."""

    def starting(self, path: Path, forecast: Forecast) -> None:
        """Hear of the run's folder and forecast, before anything is sent. Raise to call the run off."""

    def turning_to(self, name: str) -> None:
        """Hear that the records which follow are of this model, which is one of several."""

    def revised(self, forecast: Forecast) -> None:
        """Hear of a new forecast, once the controls have shown how the server counts. This too may raise."""

    def changed(self, forecast: Forecast) -> None:
        """Hear that the plan has been cut down or has grown, and what it still needs. This too may raise."""

    def recorded(self, record: Record) -> None:
        """Hear of a record that has just been stored."""

    def tabulated(self, table: Table) -> None:
        """Hear of new rows of a check's table, as they land."""

    def consent(self) -> Consent:
        """Give what the command may spend before the user is asked again."""
        return Consent()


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
        self._pass_on(self._observer.revised, total_of_forecasts([forecast, *self._later]))

    def changed(self, forecast: Forecast) -> None:
        self._pass_on(self._observer.changed, forecast)

    def _pass_on(self, tell: Callable[[Forecast], None], forecast: Forecast) -> None:
        try:
            tell(forecast)
        except MeasurementError as error:
            self.called_off = error
            raise

    def recorded(self, record: Record) -> None:
        self._observer.turning_to(self._name)  # Another run's records may have come in between.
        self._observer.recorded(record)

    def consent(self) -> Consent:
        return self._observer.consent()


@dataclass(frozen=True)
class Run(Displayed):
    """A run as a command leaves it. It can be given wherever the path of a run folder can."""

    path: Path
    planned: int
    scored: int
    accuracy: float | None
    lowest_accuracy: float | None  # That of the worst length.
    input_tokens: int
    complete: bool  # Whether the run went to its end, with at least 95% of the trials at every length scored.
    stopped: str | None

    read_tokens: int = 0  # Those of the input tokens that the server did not take from its prefix cache.
    asked: int = 0  # The trials that this command sent, controls included.
    reserved_tokens: int = 0  # For requests whose cost the server never reported. They count against the caps.
    answered_at: str | None = None  # When the latest reply came.
    conclusion: str | None = None  # Why the plan ended, if it said.
    server_is_at_fault: bool = False  # Whether that is why it stopped.
    label: str | None = None
    simulated: bool = False
    requests_written: int = 0
    warnings: tuple[str, ...] = ()
    premises: tuple[Premise, ...] = ()  # What a verdict on it needs, as this command saw it.

    def __fspath__(self) -> str:
        return str(self.path)

    def as_a_source(self) -> "Source":
        """Open the run's folder, with what only this command knows of it."""
        from harness.results.formats import open_source  # A run with no report need not wait for pandas.

        return replace(open_source(self.path), stopped=self.stopped, premises_seen=self.premises)

    def to_dict(self) -> dict[str, Any]:
        """Give what a measuring command's `--json` says of the run itself."""
        return {name: value for name, value in vars(self).items() if name != "premises"} | {"path": str(self.path)}


class Tally:
    """The scores of a plan's trials, and whether enough of them were scored at each length."""

    def __init__(self, points: Iterable[Point], progress: Progress) -> None:
        due: Counter[tuple[str, int]] = Counter()
        scores = defaultdict(list)
        self.scored: list[Entry] = []
        for point in points:
            if point.condition not in REFERENCES:
                due[point.task, point.length] += 1
                entry = progress.entries.get(point.id)
                if entry and entry.score is not None:
                    self.scored.append(entry)
                    scores[point.task, point.length].append(entry.score)
        self.planned = due.total()
        self.accuracy = sum(map(sum, scores.values())) / len(self.scored) if self.scored else None
        self.lowest_accuracy = min(map(fmean, scores.values()), default=None)
        self.is_covered = all(is_covered(len(scores.get(length, ())), trials) for length, trials in due.items())

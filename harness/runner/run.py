"""A run as a command leaves it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

from harness.core.review import Displayed, Premise
from harness.core.trial import REFERENCES, Point, is_covered
from harness.store.progress import Entry, Progress

if TYPE_CHECKING:
    from harness.results.source import Source


@dataclass(frozen=True)
class Run(Displayed):
    """It can be given wherever the path of a run folder can."""

    path: Path
    planned: int
    scored: int
    accuracy: float | None
    lowest_accuracy: float | None
    """That of the worst length."""
    input_tokens: int
    complete: bool
    """Whether the run went to its end, with at least 95% of the trials at every length scored."""
    stopped: str | None

    asked: int = 0
    """The trials that this command sent, controls included."""
    reserved_tokens: int = 0
    """For requests whose cost the server never reported. They count against the caps."""
    answered_at: str | None = None
    """When the latest reply came."""
    conclusion: str | None = None
    """Why the plan ended, if it said."""
    label: str | None = None
    simulated: bool = False
    requests_written: int = 0
    warnings: tuple[str, ...] = ()
    premises: tuple[Premise, ...] = ()
    """What a verdict on it needs, as this command saw it."""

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
    """The scores of a plan's trials, by task and length."""

    def __init__(self, points: Iterable[Point], progress: Progress) -> None:
        self._planned: Counter[tuple[str, int]] = Counter()
        self.scored_entries: list[Entry] = []
        self._scores: dict[tuple[str, int], list[float]] = defaultdict(list)
        for point in points:
            if point.condition not in REFERENCES:
                self._planned[point.task, point.length] += 1
                entry = progress.entries.get(point.id)
                if entry and entry.score is not None:
                    self.scored_entries.append(entry)
                    self._scores[point.task, point.length].append(entry.score)

    @property
    def planned(self) -> int:
        return self._planned.total()

    @property
    def scored(self) -> int:
        return len(self.scored_entries)

    @property
    def accuracy(self) -> float | None:
        return sum(map(sum, self._scores.values())) / self.scored if self.scored else None

    @property
    def lowest_accuracy(self) -> float | None:
        return min(map(fmean, self._scores.values()), default=None)

    @property
    def is_covered(self) -> bool:
        return all(is_covered(len(self._scores.get(key, ())), due) for key, due in self._planned.items())

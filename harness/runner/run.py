"""A run as a command leaves it."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from harness.core.review import Displayed
from harness.core.trial import REFERENCES, Point, is_covered
from harness.store.progress import Progress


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
    model_confirmed: bool = True
    """False if the folder knows which weights answered, and the server could not say that it still has them."""
    conclusion: str | None = None
    """Why the plan ended, if it said."""
    label: str | None = None
    simulated: bool = False
    requests_written: int = 0
    warnings: tuple[str, ...] = ()

    def __fspath__(self) -> str:
        return str(self.path)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}


class Tally:
    """The scores of a plan's trials, by task and length."""

    def __init__(self, points: Iterable[Point], progress: Progress) -> None:
        self._planned: Counter[tuple[str, int]] = Counter()
        self._scores: dict[tuple[str, int], list[float]] = defaultdict(list)
        for point in points:
            if point.condition not in REFERENCES:
                self._planned[point.task, point.length] += 1
                entry = progress.entries.get(point.id)
                if entry and entry.score is not None:
                    self._scores[point.task, point.length].append(entry.score)

    @property
    def planned(self) -> int:
        return self._planned.total()

    @property
    def scored(self) -> int:
        return sum(map(len, self._scores.values()))

    @property
    def accuracy(self) -> float | None:
        return sum(map(sum, self._scores.values())) / self.scored if self.scored else None

    @property
    def lowest_accuracy(self) -> float | None:
        return min(map(fmean, self._scores.values()), default=None)

    @property
    def is_covered(self) -> bool:
        return all(is_covered(len(self._scores.get(key, ())), due) for key, due in self._planned.items())

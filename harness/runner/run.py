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
    """A run as a command leaves it. It can be given wherever the path of a run folder can."""

    path: Path
    planned: int
    scored: int
    accuracy: float | None
    lowest_accuracy: float | None  # That of the worst length.
    input_tokens: int
    complete: bool  # Whether the run went to its end, with at least 95% of the trials at every length scored.
    stopped: str | None

    asked: int = 0  # The trials that this command sent, controls included.
    reserved_tokens: int = 0  # For requests whose cost the server never reported. They count against the caps.
    answered_at: str | None = None  # When the latest reply came.
    conclusion: str | None = None  # Why the plan ended, if it said.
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

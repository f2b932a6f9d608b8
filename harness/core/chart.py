"""A chart, described once. png.py draws it into a file, and chart.js into the page at the reader's width."""

from dataclasses import dataclass, field, replace
from typing import Literal

Dashes = Literal["solid", "dashed", "dotted", "dashdot", "none"]
Marker = Literal["circle", "square", "diamond", "up", "down", "plus", "cross", "none"]

# The colours are safe for colour-blind readers, and are never the only cue.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#6B4C9A", "#555555")
_MARKERS: tuple[Marker, ...] = ("circle", "square", "diamond", "up", "down", "plus", "cross")
_DASHES: tuple[Dashes, ...] = ("solid", "dashed", "dashdot")


@dataclass(frozen=True)
class Style:
    """How a line is drawn."""

    colour: str = "#000000"
    marker: Marker = "none"
    dashes: Dashes = "solid"

    @classmethod
    def numbered(cls, number: int) -> "Style":
        """Give the n-th style. 56 pairs of a colour and a marker go by before one repeats."""
        dashes = _DASHES[number // len(_COLOURS) % len(_DASHES)]
        return cls(_COLOURS[number % len(_COLOURS)], _MARKERS[number % len(_MARKERS)], dashes)


@dataclass(frozen=True)
class Line:
    """A named series of points, with their intervals if they have any."""

    name: str
    style: Style
    x: list[float]
    y: list[float | None]  # None breaks the line.
    low: list[float | None] = field(default_factory=list)
    high: list[float | None] = field(default_factory=list)


@dataclass(frozen=True)
class Mark:
    """A place along the horizontal axis, with a few words and perhaps an interval."""

    x: float
    text: str
    span: tuple[float, float] | None = None


@dataclass(frozen=True)
class Axis:
    """A panel's horizontal axis."""

    label: str
    start: float
    end: float
    ticks: list[tuple[float, str]]
    is_log: bool = False

    def spread_out(self, lines: list[Line]) -> list[Line]:
        """Move each line a little to one side, so that their intervals do not hide one another."""
        step = min(0.012, 0.06 / max(1, len(lines)))
        moved = []
        for number, line in enumerate(lines):
            share = step * (number - (len(lines) - 1) / 2)
            if self.is_log:
                moved.append(replace(line, x=[x * (self.end / self.start) ** share for x in line.x]))
            else:
                moved.append(replace(line, x=[x + share * (self.end - self.start) for x in line.x]))
        return moved

    @classmethod
    def of_depths(cls) -> "Axis":
        return cls("Depth", -0.04, 1.04, [(depth, f"{depth:.0%}") for depth in (0, 0.25, 0.5, 0.75, 1)])


@dataclass(frozen=True)
class Panel:
    """One plot of a chart. Its vertical axis is a share."""

    title: str
    axis: Axis
    lines: list[Line]
    marks: list[Mark] = field(default_factory=list)
    message: str = ""  # Why it is empty.
    top: float = 1.0  # The share at the top of the vertical axis.


@dataclass(frozen=True)
class Chart:
    """A titled set of panels with one legend."""

    title: str
    panels: list[Panel]
    measure: str = "Accuracy"

"""What a run has done so far: little enough of each record that memory does not grow with the replies."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from harness.core.trial import Outcome, Point, Record


class Entry(NamedTuple):
    point: Point
    outcome: Outcome
    score: float | None
    spent_tokens: int
    cost: float | None


class Ledger:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.entries: dict[str, Entry] = {}
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        self.entries[record.id] = Entry(record.point, record.outcome, record.score, record.spent_tokens, record.cost)

    def with_earlier_spending(self, record: Record) -> Record:
        """The last record of a trial answers for all that the trial has cost."""
        if (earlier := self.entries.get(record.id)) is None:
            return record
        cost = record.cost if earlier.cost is None else earlier.cost + (record.cost or 0)
        return replace(record, spent_tokens=record.spent_tokens + earlier.spent_tokens, cost=cost)

    def is_scored(self, point: Point) -> bool:
        entry = self.entries.get(point.id)
        return entry is not None and entry.score is not None

    def is_settled(self, point: Point) -> bool:
        """Whether asking again would be a waste. A filter gives the same verdict every time."""
        entry = self.entries.get(point.id)
        return entry is not None and (entry.score is not None or entry.outcome is Outcome.FILTERED)

    @property
    def spent_tokens(self) -> int:
        return sum(entry.spent_tokens for entry in self.entries.values())

    @property
    def cost(self) -> float:
        return sum(entry.cost or 0 for entry in self.entries.values())

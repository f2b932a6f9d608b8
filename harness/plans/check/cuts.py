"""Cuts too slight for one count to show. Two prompts on one text differ in length, but a cut gives both one count."""

from dataclasses import replace
from itertools import product

from harness.core.record import Outcome, Record
from harness.scoring.outcomes import unscored

_SHARE_THAT_IS_SUSPECT = 0.98
_LEAST_DIFFERENCE = 200
_SAME_COUNT_WITHIN = 8


def may_be_cut(record: Record, ratio: float | None) -> bool:
    """Say whether a prompt's count is a little under what the ratio of the earlier ones foretold."""
    if not (ratio and record.verified and record.input_tokens):
        return False
    return record.input_tokens < _SHARE_THAT_IS_SUSPECT * ratio * record.prompt_tokens


def with_cuts_marked(records: list[Record]) -> list[Record]:
    """Give the records of one size, with those that have a cut prompt's count as the cut prompts that they are."""
    cut_counts = {record.input_tokens or 0 for record in records if record.outcome is Outcome.TRUNCATED}
    counted = [record for record in records if record.verified]
    together = [record for record in counted if record.needles]
    for longer, shorter in product(together, counted):
        is_shorter = shorter.prompt_tokens < longer.prompt_tokens - _LEAST_DIFFERENCE
        if is_shorter and shorter.haystack == longer.haystack and _has_the_count(shorter, longer.input_tokens or 0):
            cut_counts.add(longer.input_tokens or 0)
    return [_as_cut(record) if any(_has_the_count(record, cut) for cut in cut_counts) else record for record in records]


def _has_the_count(record: Record, count: int) -> bool:
    return record.verified and abs((record.input_tokens or 0) - count) <= _SAME_COUNT_WITHIN


def _as_cut(record: Record) -> Record:
    return unscored(replace(record, verified=False), Outcome.TRUNCATED, "A cut prompt had the same count.")

"""A check's folder, read as a ladder for its review, and as a row for each fact for its page."""

from functools import cached_property
from typing import Any

import pandas as pd
from pydantic import TypeAdapter

from harness.core.record import Outcome, Record
from harness.core.trial import SPEEDS
from harness.plans.check import CheckState
from harness.plans.check.answers import Answer
from harness.plans.check.ladder import Ladder
from harness.plans.check.table import Length, figures_at
from harness.results.source import Reading, plain_rows


class CheckReading(Reading):
    """The reading of a check's records."""

    is_about_the_server = is_told_by_its_plan = picks_its_lengths = True
    why_unpaired = "A check picks its own lengths"

    @cached_property
    def ladder(self) -> Ladder:
        records = TypeAdapter(list[Record]).validate_python(plain_rows(self.source.frame))
        return Ladder(records, self.source.plan_state(CheckState))

    def rows_of_trials(self) -> pd.DataFrame:
        """Give a row for each fact that a rung's recall is of, with its length in the server's tokens."""
        ladder, frame = self.ladder, self.source.frame
        rungs = [rung for rung in ladder.rungs if not rung.trouble]
        figures = {rung.size: figures_at(ladder, rung) for rung in rungs}
        facts = [(figures[rung.size], answer) for rung in rungs for answer in rung.counted]
        own = pd.DataFrame([_as_a_trial(item, *fact) for item, fact in enumerate(facts)])
        requests = frame.set_index("id").loc[[answer.record.id for _, answer in facts]].reset_index()
        return requests.assign(**own).astype(frame.dtypes.to_dict())


def _as_a_trial(item: int, at: Length, answer: Answer) -> dict[str, Any]:
    """It has the speed of its rung's cold request."""
    return {
        "condition": None,
        "length": at.length,
        "depth": answer.depth,
        "item": item,
        "haystack": None,
        "expected": answer.value,
        "needles": [],
        "cached_tokens": 0,
        "measures": {name: getattr(at, name) for name in SPEEDS if getattr(at, name)},
        "score": float(answer.is_found),
        "outcome": (Outcome.HIT if answer.is_found else answer.record.outcome).value,
    }

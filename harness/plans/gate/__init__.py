"""The gate: ask a new model beside its base, only until it is known whether it is worse."""

from typing import Literal

from harness.core.record import Fraction
from harness.store import PlannedCell, Stored


class GateState(Stored):
    """What a gate was asked to decide. With this and the scores, its looks can be taken again."""

    margin: Fraction
    slice_margin: Fraction
    ceilings: list[PlannedCell]  # The most trials that each cell can have.
    asks_both: bool
    side: Literal["base", "new"] = "new"

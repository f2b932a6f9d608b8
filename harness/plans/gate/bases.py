"""Whether a run is large enough to be a gate's base. That is worth knowing while its model is still loaded."""

from dataclasses import dataclass
from statistics import fmean

from harness.core.trial import REFERENCES
from harness.plans.gate.plan import Gate
from harness.plans.gate.review import how_to_raise
from harness.stats.effective import leaves_no_room_for_a_drop
from harness.stats.projections import USUAL_FLIPS, items_for_an_equal_model
from harness.store import Manifest


@dataclass(frozen=True)
class BaseSize:
    """How a run would do as the base of a gate."""

    is_enough: bool
    flags: str  # Those of a run that would be large enough, if more trials would help.
    sentence: str


def size_for(gate: Gate, base: Manifest) -> BaseSize:
    """Judge a base by whether a model that is just as good could likely pass against it."""
    trials = (entry for entry in gate.base.entries.values() if entry.point.condition not in REFERENCES)
    accuracy = fmean(entry.score for entry in trials if entry.score is not None)
    if leaves_no_room_for_a_drop(accuracy, gate.state.margin):
        why = f"an accuracy of {accuracy:.0%} leaves no room for a drop"
        return BaseSize(False, "", f"This run will not do as a gate's base: {why}. Take an easier test.")
    needed = items_for_an_equal_model(gate.test.criteria, gate.test.ceilings)
    if needed is None:
        return BaseSize(False, "", "No base within reach is large enough for a pass. Widen the margins.")
    held = gate.test.lowest_ceiling
    flags, amount = gate.test.slicing.flags_for(max(needed, held)), gate.state.amount(held)
    of_an_equal_model = f"A model that is as good, and differs on {USUAL_FLIPS:.0%} of the trials, would likely"
    if needed <= held:
        return BaseSize(True, flags, f"With {amount}, this run will do as a gate's base. {of_an_equal_model} pass.")
    objection = f"With {amount}, this run is too small for a gate's base. {of_an_equal_model} not pass."
    return BaseSize(False, flags, f"{objection} {how_to_raise(base, flags)}, before you unload its model.")

"""The audit: does the server lose needles on a warm cache, under load, among cancellations or in a second turn?"""

from pydantic import Field

from harness.core.record import Fraction, Natural
from harness.store import Stored

ALONE = "alone"
REPEAT, CACHED, LOADED, CANCELLED, CONTINUED = STRAINS = ("repeat", "cached", "loaded", "cancelled", "continued")
"""The conditions under which an audit asks again what it asked alone."""
TWO_TURNS = "two-turns"
"""The messages of `continued`, sent alone in one request. A model may do worse in two turns, on any server."""
WARMING, OTHER_LOAD, DROPPED_FIRST, DROPPED = "warming", "other-load", "dropped-first", "dropped"
FIRST_TURN = "first-turn"
"""The conditions of the background requests, which only put the server into some state and are not scored."""
BACKGROUND_OF = {
    CACHED: (WARMING,),
    LOADED: (OTHER_LOAD,),
    CANCELLED: (DROPPED_FIRST, DROPPED),
    CONTINUED: (FIRST_TURN,),
}
TIMES_THAT_CONFIRM_GARBAGE = 4


def baseline_of(condition: str) -> str:
    """Give the condition with which another is compared."""
    return TWO_TURNS if condition == CONTINUED else ALONE


class AuditState(Stored):
    """What an audit was asked to do. With this and the scores, its looks can be taken again."""

    margin: Fraction
    concurrency: int | None  # As it was given.
    items: int = Field(ge=1)  # The most in each cell.
    places: list[tuple[Natural, Fraction]]  # Each length and depth.
    conditions: tuple[str, ...] = (REPEAT, CACHED, LOADED, CANCELLED)  # The default is for folders that do not say.

"""The audit: does the server lose needles on a warm cache, under load or among cancelled requests?"""

from pydantic import Field

from harness.core.record import Fraction, Natural
from harness.store import Stored

ALONE = "alone"
REPEAT, CACHED, LOADED, CANCELLED = STRAINS = ("repeat", "cached", "loaded", "cancelled")
"""The conditions under which an audit asks again what it asked alone."""
WARMING, OTHER_LOAD, DROPPED_FIRST, DROPPED = "warming", "other-load", "dropped-first", "dropped"
"""The conditions of the background requests, which only put the server into some state and are not scored."""
BACKGROUND_OF = {CACHED: (WARMING,), LOADED: (OTHER_LOAD,), CANCELLED: (DROPPED_FIRST, DROPPED)}


class AuditState(Stored):
    """What an audit was asked to do. With this and the scores, its looks can be taken again."""

    margin: Fraction
    concurrency: int | None  # As it was given.
    items: int = Field(ge=1)  # The most in each cell.
    places: list[tuple[Natural, Fraction]]  # Each length and depth.
    conditions: tuple[str, ...] = STRAINS

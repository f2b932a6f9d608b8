"""The check: does a server's long context work, up to where, how fast, and if not, why?

A **rung** is one length of the climb, and the **ladder** is all of them. A **sweep** asks about one fact at each
depth of a rung's text, in one request or singly. What a rung shows follows from its records alone, so the plan and
the review cannot disagree.
"""

from typing import Literal

from harness.core.record import Finite, Fraction, Natural
from harness.store import Stored

Cause = Literal["refused", "truncated", "sees_only_the_end", "degenerate", "crash", "cache", "recall"]

USUAL_MARK = 0.85
USUAL_SECONDS = 600
FIRST_SIZE, LEAST_SIZE = 1000, 300
TINY_SIZE = 3000  # Below it, a text costs little to read again, should a check of its count push it out of a cache.

AT_THE_START, COLD_AGAIN, FOR_ITS_COUNT, PAST_THE_WINDOW = "start", "cold", "count", "past-the-window"
"""The conditions of single questions that look into something, and that a rung's recall therefore leaves out."""


class CheckState(Stored):
    """What a check has learned that its records do not hold. A size is in our tokens, and a window in the server's."""

    version: str = ""  # ucurve's.
    mark: Fraction = USUAL_MARK
    max_seconds: Finite = USUAL_SECONDS

    window: Natural | None = None
    is_promised: bool = False  # Whether the server or the user gave the window, so that a refusal inside it is a fault.
    trained_window: Natural | None = None
    too_long: Natural | None = None  # The least size that was found to lie past the window.

    has_reached_the_top: bool = False
    seconds_to_the_top: Finite | None = None  # What the rest of the climb would take, if there was no time for it.
    ran_out_at: Natural | None = None  # The size that was being asked when the time ran out.

    has_crashed: bool = False  # Whether a request failed again and again, or took the server down.
    aftermath: Literal["stopped", "broken"] | None = None  # Set if even a short control failed afterwards.
    replays: bool = False

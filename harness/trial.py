"""The address at which programs written for the first release import these names."""

from harness.core.record import Outcome, Record
from harness.core.trial import NEEDLE_ONLY, NO_NEEDLE, Message, Point, Reply, Trial, Truth

__all__ = ["NEEDLE_ONLY", "NO_NEEDLE", "Message", "Outcome", "Point", "Record", "Reply", "Trial", "Truth"]

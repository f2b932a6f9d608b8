"""From a stored reply to a score. `outcomes.py` holds the rules that all scorers share."""

from harness.scoring.base import Matcher, Scorer, make_scorer

__all__ = ["Matcher", "Scorer", "make_scorer"]

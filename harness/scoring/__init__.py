"""From a stored reply to a score. One file a scorer; `outcomes.py` holds the rules that they all share."""

from harness.scoring.base import Matcher, Scorer, make_scorer

__all__ = ["Matcher", "Scorer", "make_scorer"]

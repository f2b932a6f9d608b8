"""From a stored reply to a score. One file a scorer; `outcomes.py` holds the rules that they all share."""

from harness.scoring.base import Matcher, Scorer, make_scorer
from harness.spec.catalogue import SCORERS

__all__ = ["SCORERS", "Matcher", "Scorer", "make_scorer"]

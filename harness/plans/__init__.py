"""The plans, and all that it takes to write one. A folder holds one plan's asking, its review and its sentences."""

from harness.core.chart import Axis, Chart, Line, Panel, Style
from harness.core.review import Claim, Premise, Review, Table
from harness.plans.grid import Grid
from harness.runner.plan import Plan
from harness.store import Conclusion

__all__ = ["Claim", "Conclusion", "Grid", "Plan", "Premise", "Review", "Table"]
__all__ += ["Axis", "Chart", "Line", "Panel", "Style"]

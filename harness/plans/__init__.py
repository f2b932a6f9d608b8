"""One file a plan. A plan says which trials come next, given those that have been answered, and when to stop."""

from harness.plans.grid import Grid
from harness.runner.plan import Plan, Round
from harness.store.manifest import Conclusion
from harness.store.progress import Progress

__all__ = ["Conclusion", "Grid", "Plan", "Progress", "Round"]

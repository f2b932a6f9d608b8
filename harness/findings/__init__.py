"""Everything that ucurve can say about results. Each sentence is a function of its evidence, and of nothing else."""

from harness.findings.finding import Finding, Stage, in_order

__all__ = ["Finding", "Stage", "in_order"]

"""The address at which programs written for the first release import these names."""

from harness.tasks.placement import Filler, Frame, Layout, Plant, tolerance

__all__ = ["Filler", "Frame", "Layout", "Plant", "tolerance"]

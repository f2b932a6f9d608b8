"""The run folder: what was measured, what came back, and what it cost."""

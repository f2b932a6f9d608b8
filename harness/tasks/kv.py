"""The address at which programs written for the first release import this task."""

from harness.tasks.synthetic.kv import KeyValue

__all__ = ["KeyValue"]

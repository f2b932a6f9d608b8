"""ucurve: how much of its context does this language model really use?

>>> import harness
>>> run = harness.run(harness.Spec(model="sim", lengths="8k,32k", out="runs/first"))
>>> harness.fit(run).to_dict()["effective_length"]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api import compare, effective_length, fit, forecast, load, run, run_async, write_report
    from harness.core.errors import InputError, MeasurementError
    from harness.core.trial import Reply
    from harness.runner.session import Observer, Run
    from harness.spec import Spec
    from harness.tasks.documents.retrieval import edges_first
    from harness.upkeep import merge, rescore, show

__all__ = [
    "InputError",
    "MeasurementError",
    "Observer",
    "Reply",
    "Run",
    "Spec",
    "compare",
    "edges_first",
    "effective_length",
    "fit",
    "forecast",
    "load",
    "merge",
    "rescore",
    "run",
    "run_async",
    "show",
    "write_report",
]

_HOMES = ("core.errors", "core.trial", "spec", "api", "upkeep", "tasks.documents.retrieval")


def __getattr__(name: str) -> Any:
    """Import on first use, lightest first, so that `ucurve --help` does not wait for numpy."""
    if name not in __all__:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    modules = (import_module(f"harness.{home}") for home in _HOMES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))

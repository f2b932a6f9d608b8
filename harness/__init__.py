"""ucurve: how much of its context does this language model really use?

>>> import harness
>>> run = harness.run(harness.Spec(model="sim", lengths="8k,32k", out="runs/first"))
>>> harness.fit(run).to_dict()["effective_length"]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api import audit as audit
    from harness.api import compare as compare
    from harness.api import effective_length as effective_length
    from harness.api import fit as fit
    from harness.api import forecast as forecast
    from harness.api import gate as gate
    from harness.api import gate_forecast as gate_forecast
    from harness.api import like as like
    from harness.api import load as load
    from harness.api import rank as rank
    from harness.api import rescore as rescore
    from harness.api import run as run
    from harness.api import run_async as run_async
    from harness.api import study as study
    from harness.api import write_report as write_report
    from harness.core.errors import InputError as InputError
    from harness.core.errors import MeasurementError as MeasurementError
    from harness.core.trial import Reply as Reply
    from harness.results.show import show as show
    from harness.runner.observer import Observer as Observer
    from harness.runner.run import Run as Run
    from harness.spec import Spec as Spec
    from harness.store.merging import merge as merge
    from harness.tasks.documents.retrieval import edges_first as edges_first

_NAMES_BY_MODULE = {
    "api": (
        "audit compare effective_length fit forecast gate gate_forecast like load rank rescore run run_async study "
        "write_report"
    ),
    "core.errors": "InputError MeasurementError",
    "core.trial": "Reply",
    "runner.observer": "Observer",
    "results.show": "show",
    "runner.run": "Run",
    "spec": "Spec",
    "store.merging": "merge",
    "tasks.documents.retrieval": "edges_first",
}
_HOMES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `ucurve --help` does not wait for numpy."""
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(import_module(f"harness.{_HOMES[name]}"), name)

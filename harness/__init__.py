"""ucurve: how much of its context does this language model really use?

>>> import harness
>>> run = harness.run(harness.Spec(model="sim", lengths="8k,32k", out="runs/first"))
>>> harness.fit(run).to_dict()["effective_length"]
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """Give a name of the API, which is imported on first use so that `ucurve --help` need not wait for it."""
    api = import_module("harness.api")
    if name != "__all__" and name not in api.__all__:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(api, name)

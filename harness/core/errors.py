"""The two ways in which ucurve gives up, and the log of what it notes on the way. All are worded for the user."""

import importlib
import logging
from typing import Any

from haystacks import InputError

__all__ = ["InputError", "MeasurementError"]

log = logging.getLogger("harness")


class MeasurementError(RuntimeError):
    """The input was fine, but the model could not be measured: a rejected key, a spent budget, a full disk."""


def from_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}, which is not installed. Run: pip install 'ucurve[{extra}]'") from None

"""The two ways in which ucurve gives up, and the log of what it notes on the way. All are worded for the user."""

import importlib
import logging
from typing import Any

from haystacks import InputError

__all__ = ["InputError", "MeasurementError"]

log = logging.getLogger("harness")


class MeasurementError(RuntimeError):
    """The error of a model that could not be measured, on good input: a rejected key, a spent budget."""


class ServerFaultError(MeasurementError):
    """The error of a server that has been shown to spoil its replies, whichever of its models is asked."""


class ReplayError(ServerFaultError):
    """The error of a server that gives one prompt the stored reply to another."""


def from_extra(module: str, extra: str) -> Any:
    """Import an optional module, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}, which is not installed. Run: pip install 'ucurve[{extra}]'") from None

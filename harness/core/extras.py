"""Libraries that are installed only with one of ucurve's extras."""

import importlib
from typing import Any

from harness.core.errors import InputError


def from_extra(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"This needs {module}, which is not installed. Run: pip install 'ucurve[{extra}]'") from None

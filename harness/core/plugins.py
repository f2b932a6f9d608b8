"""Loading the user's own functions and classes."""

import importlib
import sys
from pathlib import Path
from typing import Any

from harness.core.errors import InputError


def load_callable(reference: str) -> Any:
    """MODULE:NAME, where the module is installed or lies in the current folder."""
    module, _, name = reference.removeprefix("python:").rpartition(":")
    if not (module and name):
        raise InputError(f"{reference!r} should name a module and something in it, as in python:my_module:my_name.")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        found = getattr(importlib.import_module(module.removesuffix(".py")), name)
    except Exception as error:  # Importing runs the user's code, which may raise anything.
        raise InputError(f"Cannot load {name} from the module {module}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"{name} in {module} is not a function or a class.")
    return found

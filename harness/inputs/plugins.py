"""Loading and calling the user's own functions and classes."""

import asyncio
import importlib
import inspect
import sys
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

from harness.core.errors import InputError
from harness.inputs import source_files

PREFIX = "python:"
T = TypeVar("T")


class PlugInError(InputError):
    """The error of a user's code that cannot be loaded, or is not what it should be."""


class _Import(NamedTuple):
    module: ModuleType
    files: list[Path]
    digest: str


_imports: dict[str, _Import] = {}


def load_callable(reference: str) -> Any:
    """Give the function or class MODULE:NAME, where the module is installed or lies in the current folder."""
    module, name = _split(reference)
    try:
        found = getattr(_import(module).module, name)
    except (Exception, SystemExit) as error:  # Importing runs the user's code, which may raise anything.
        raise PlugInError(f"Cannot load {name} from the module {module}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise PlugInError(f"{name} in {module} is not a function or a class.")
    return found


def revision_of(reference: str) -> str:
    """Hash the source of MODULE:NAME, and of the user's other modules that it imports."""
    function = load_callable(reference)
    module, _ = _split(reference)
    loaded = _imports[module]
    # The script that calls ucurve also holds the spec, which may change without changing the model.
    return loaded.digest if loaded.files and module != "__main__" else source_files.function_digest(function)


def reference_to(function: object) -> str:
    """Give the name under which a function that was given as an object is stored."""
    named: Any = function if hasattr(function, "__qualname__") else type(function)
    return f"{PREFIX}{named.__module__}:{named.__qualname__}"


def _split(reference: str) -> tuple[str, str]:
    module, _, name = reference.removeprefix(PREFIX).rpartition(":")
    if not (module and name):
        raise PlugInError(f"{reference!r} should name a module and something in it, as in python:my_module:my_name.")
    return module.removesuffix(".py"), name


def _import(name: str) -> _Import:
    """A module that has been edited since is imported again, so that the code that runs is the code that is hashed."""
    earlier = _imports.get(name)
    if earlier and earlier.module is sys.modules.get(name):
        if name == "__main__" or earlier.digest == source_files.files_digest(filter(Path.is_file, earlier.files)):
            return earlier
        _forget(earlier.files)
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    module = importlib.import_module(name)
    files = source_files.files_of(module)
    if name != "__main__" and source_files.were_edited_since_import(files):
        _forget(files)
        module = importlib.import_module(name)
    _imports[name] = _Import(module, files, source_files.files_digest(files))
    return _imports[name]


def _forget(files: list[Path]) -> None:
    for name in source_files.modules_from(files):
        del sys.modules[name]


async def in_thread(work: Callable[[], T]) -> T:
    """Run work in a thread. Unlike asyncio.to_thread, there is no cap, and Ctrl-C does not wait for the work."""
    result: Future[T] = Future()

    def run() -> None:
        if not result.set_running_or_notify_cancel():
            return
        try:
            result.set_result(work())
        except (SystemExit, StopIteration) as error:  # A future cannot carry either of these.
            result.set_exception(RuntimeError(repr(error)))
        except BaseException as error:
            result.set_exception(error)

    Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)


async def call_sync_or_async(work: Callable[[], Any]) -> Any:
    """Call the user's function in a thread, and await its result if that can be awaited."""
    result = await in_thread(work)
    return await result if inspect.isawaitable(result) else result

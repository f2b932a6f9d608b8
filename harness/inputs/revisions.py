"""Hashes of the user's code and files, by which a run tells that they have been edited."""

import dis
import hashlib
import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from harness.inputs.source_files import code_within, imported_files, is_users, source_files, were_edited_since_import

_PLAIN_TYPES = (str, bytes, int, float, Path, type(None))


def files_digest(paths: Iterable[Path]) -> str:
    """Of the files' content alone, so that they may move."""
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def function_digest(function: object) -> str:
    """Of a function's code, and of the user's functions, classes, modules and plain values that it refers to."""
    description = "\n".join(_describe(function, seen=set()))
    return hashlib.sha256(description.encode(errors="replace")).hexdigest()


def _describe(value: Any, seen: set[int]) -> Iterator[str]:
    """Lists and dicts are left out, because a function changes them as it runs: they are its logs and caches."""
    if isinstance(value, _PLAIN_TYPES):
        yield repr(value)
    elif isinstance(value, tuple):
        for entry in value:
            yield from _describe(entry, seen)
    elif id(value) not in seen:
        seen.add(id(value))
        yield from _describe(_parts_of(value), seen)


def _parts_of(value: Any) -> tuple[Any, ...]:
    if isinstance(value, partial):
        return value.func, value.args, tuple(value.keywords.items())
    if inspect.ismethod(value):
        return value.__func__, value.__self__
    if isinstance(value, ModuleType):
        return _state_of(source_files(value)) if is_users(value.__name__) else ()
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, FunctionType) and is_users(value.__module__):
        return _parts_of_function(value)
    if isinstance(value, type):
        members = [member for name, member in vars(value).items() if name != "__firstlineno__"]
        return (*members, value.__bases__) if is_users(value.__module__) else ()
    if is_users(type(value).__module__):
        return _parts_of_instance(value)
    return (inspect.getattr_static(value, "__wrapped__", None),)


def _parts_of_function(function: FunctionType) -> tuple[Any, ...]:
    operations = list(_operations(function.__code__))
    visible = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    read = {step.argval for step in operations if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    assigned = {step.argval for step in operations if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    referred_to = tuple(visible.get(name) for name in sorted(read - assigned))
    defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).values())
    imported = imported_files(_imported_names(operations))
    return function.__code__, defaults, referred_to, _state_of(imported)


def _parts_of_instance(instance: object) -> tuple[Any, ...]:
    """An attribute that a method assigns after construction is a counter or the like, and not a setting."""
    members = (member for kind in type(instance).__mro__ for member in vars(kind).values())
    methods = [member for member in members if isinstance(member, FunctionType) and member.__name__ != "__init__"]
    operations = (step for method in methods for step in _operations(method.__code__))
    assigned = {step.argval for step in operations if step.opname == "STORE_ATTR"}
    attributes = getattr(instance, "__dict__", {})
    return type(instance), tuple((name, value) for name, value in attributes.items() if name not in assigned)


def _operations(code: CodeType) -> Iterator[dis.Instruction]:
    return (step for part in code_within(code) for step in dis.get_instructions(part))


def _imported_names(operations: list[dis.Instruction]) -> Iterator[str]:
    module = ""
    for step in operations:
        if step.opname == "IMPORT_NAME":
            module = step.argval
            yield module
        elif step.opname == "IMPORT_FROM":
            yield f"{module}.{step.argval}"


def _state_of(files: list[Path]) -> tuple[str, bool]:
    """Old code in memory must not pass for the new code on the disk."""
    return files_digest(files), were_edited_since_import(files)

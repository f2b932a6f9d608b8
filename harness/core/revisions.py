"""Hashes of the user's code and files, by which a run tells that they have been edited."""

import ast
import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

_OUR_PACKAGES = ("harness", "haystacks")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_PLAIN_TYPES = (str, bytes, int, float, Path, type(None))


def files_digest(paths: Iterable[Path]) -> str:
    """Of the files' content alone, so that they may move."""
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


def source_files(module: ModuleType) -> list[Path]:
    """The module's file, and those of the user's other modules that it imports, directly or through others."""
    file = getattr(module, "__file__", None)
    if not file or not Path(file).is_file():
        return []
    start = Path(file)
    packages_above = module.__name__.count(".") + (start.stem == "__init__")
    root = start.parents[min(packages_above, len(start.parents) - 1)]
    own_package = module.__name__.partition(".")[0]
    found = [start]
    for path in found:
        for name in _imports(path, root):
            # Beside an installed package lie other people's libraries, which are not the user's code.
            is_foreign = name[0] in _OUR_PACKAGES or (_is_installed(start) and name[0] != own_package)
            place = root.joinpath(*name)
            for candidate in (place.with_suffix(".py"), place / "__init__.py"):
                if not is_foreign and candidate not in found and candidate.is_file():
                    found.append(candidate)
    return sorted(found)


def function_digest(function: object) -> str:
    """Of a function's code, and of the user's functions, classes, modules and plain values that it refers to."""
    description = "\n".join(_describe(function, seen=set()))
    return hashlib.sha256(description.encode(errors="replace")).hexdigest()


def _is_installed(file: Path) -> bool:
    in_standard_library = file.is_relative_to(sysconfig.get_path("stdlib"))
    return in_standard_library or any(folder in file.parts for folder in _LIBRARY_FOLDERS)


def _imports(path: Path, root: Path) -> Iterator[tuple[str, ...]]:
    """Each dotted name that the file may import, and each package above that name."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        package: tuple[str, ...] = ()
        if isinstance(node, ast.ImportFrom):
            if node.level:
                package = path.relative_to(root).parts[: -node.level]
            if node.module:
                package += tuple(node.module.split("."))
        for alias in node.names:
            name = package + tuple(alias.name.split("."))
            yield from (name[:length] for length in range(1, len(name) + 1))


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
        return (files_digest(source_files(value)),) if _is_users(value.__name__) else ()
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, FunctionType) and _is_users(value.__module__):
        return _parts_of_function(value)
    if isinstance(value, type):
        members = [member for name, member in vars(value).items() if name != "__firstlineno__"]
        return (*members, value.__bases__) if _is_users(value.__module__) else ()
    if _is_users(type(value).__module__):
        return _parts_of_instance(value)
    return (inspect.getattr_static(value, "__wrapped__", None),)


def _parts_of_function(function: FunctionType) -> tuple[Any, ...]:
    operations = list(_operations(function.__code__))
    visible = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    read = {step.argval for step in operations if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF")}
    assigned = {step.argval for step in operations if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
    referred_to = tuple(visible.get(name) for name in sorted(read - assigned))
    defaults = function.__defaults__, tuple((function.__kwdefaults__ or {}).values())
    return function.__code__, defaults, referred_to


def _parts_of_instance(instance: object) -> tuple[Any, ...]:
    """An attribute that a method assigns after construction is a counter or the like, and not a setting."""
    members = (member for kind in type(instance).__mro__ for member in vars(kind).values())
    methods = [member for member in members if isinstance(member, FunctionType) and member.__name__ != "__init__"]
    operations = (step for method in methods for step in _operations(method.__code__))
    assigned = {step.argval for step in operations if step.opname == "STORE_ATTR"}
    attributes = getattr(instance, "__dict__", {})
    return type(instance), tuple((name, value) for name, value in attributes.items() if name not in assigned)


def _operations(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _operations(constant)


def _is_users(module: str | None) -> bool:
    if module is None or module == "__main__":
        return True
    if module.partition(".")[0] in (*_OUR_PACKAGES, *sys.stdlib_module_names):
        return False
    file = getattr(sys.modules.get(module), "__file__", None)
    return not (file and _is_installed(Path(file)))

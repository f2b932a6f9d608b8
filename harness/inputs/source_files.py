"""Hashes of the user's files and code, by which a run tells that they have been edited."""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from functools import partial
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

_OUR_PACKAGES = ("harness", "haystacks")
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")


def files_digest(paths: Iterable[Path]) -> str:
    """Hash the files' content alone, so that they may move."""
    whole = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()


class _Source(NamedTuple):
    file: Path
    root: Path  # The folder from which its dotted name starts.


def function_digest(function: Any) -> str:
    """Hash the source of a function, or of a callable object's class. What it reads as it runs cannot be seen."""
    while isinstance(function, partial):
        function = function.func
    try:
        source = inspect.getsource(function if hasattr(function, "__qualname__") else type(function))
    except (OSError, TypeError):  # It was typed at Python's prompt, or is not written in Python.
        source = ""
    return hashlib.sha256(source.encode()).hexdigest()


def files_of(module: ModuleType) -> list[Path]:
    """Give a module's file, and those of the user's other modules that it imports, directly or through others."""
    file = getattr(module, "__file__", None)
    if not file or not Path(file).is_file():
        return []
    start = Path(file)
    packages_above = module.__name__.count(".")
    if start.stem == "__init__":
        packages_above += 1
    root = start.parents[min(packages_above, len(start.parents) - 1)]
    return _with_its_imports(_Source(start, root))


def modules_from(files: Iterable[Path]) -> dict[str, ModuleType]:
    """Give the imported modules that came from these files, by name."""
    paths = set(map(str, files))
    return {
        name: module
        for name, module in list(sys.modules.items())
        if name != "__main__" and isinstance(module, ModuleType) and vars(module).get("__file__") in paths
    }


def were_edited_since_import(files: Iterable[Path]) -> bool:
    """Say whether a function in memory is no longer what its file says, as happens in a notebook."""
    return any(map(_differs_from_its_file, modules_from(files).values()))


def _code_within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_within(constant)


def _with_its_imports(start: _Source) -> list[Path]:
    found = [start]
    for source in found:  # The list grows as the loop finds more.
        for name in _imports(source):
            found += [imported for imported in _sources_of(name, source) if imported not in found]
    return sorted({source.file for source in found})


def _sources_of(name: str, importer: _Source) -> Iterator[_Source]:
    """The module's own, and that of each package above it."""
    parts = name.split(".")
    for root in _roots(parts[0], importer):
        for length in range(1, len(parts) + 1):
            place = root.joinpath(*parts[:length])
            candidates = (place.with_suffix(".py"), place / "__init__.py")
            yield from (_Source(file, root) for file in candidates if file.is_file())


def _roots(package: str, importer: _Source) -> list[Path]:
    if package in _OUR_PACKAGES:
        return []
    if _is_installed(importer.file):  # Beside it lie other people's libraries.
        return [importer.root] if importer.file.is_relative_to(importer.root / package) else []
    try:
        found = find_spec(package)
    except (ImportError, ValueError):
        found = None
    places = []
    if found and found.submodule_search_locations:
        places = list(found.submodule_search_locations)
    elif found and found.origin and found.has_location:
        places = [found.origin]
    roots = [Path(place).parent for place in places if not _is_installed(Path(place))]
    return [importer.root, *roots]


def _is_installed(file: Path) -> bool:
    in_standard_library = file.is_relative_to(sysconfig.get_path("stdlib"))
    return in_standard_library or any(folder in file.parts for folder in _LIBRARY_FOLDERS)


def _imports(source: _Source) -> Iterator[str]:
    """Each dotted name that the file may import."""
    try:
        tree = ast.parse(source.file.read_bytes())
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        package: tuple[str, ...] = ()
        if isinstance(node, ast.ImportFrom):
            if node.level:
                package = source.file.relative_to(source.root).parts[: -node.level]
            if node.module:
                package += (node.module,)
        yield from (".".join((*package, alias.name)) for alias in node.names)


def _differs_from_its_file(module: ModuleType) -> bool:
    loader = vars(module).get("__loader__")
    if type(loader) is not SourceFileLoader:  # Another loader may have rewritten the code.
        return False
    try:
        on_disk = set(_code_within(loader.source_to_code(loader.get_data(loader.path), loader.path)))
    except (SyntaxError, ValueError):
        return True
    members = list(vars(module).values())
    members += [member for kind in members if isinstance(kind, type) for member in vars(kind).values()]
    in_memory = (member.__code__ for member in members if isinstance(member, FunctionType))
    return any(code.co_filename == loader.path and code not in on_disk for code in in_memory)

"""Which files of a folder are the user's documents, and which must not be sent to a model."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from haystacks.text import reading

HIDDEN = "hidden"
IGNORED = "git-ignored"
OURS = "ucurve's own"

_RUN_FILES = ("run.json", "trials.jsonl", "spending.jsonl", "awaiting.jsonl", "verdicts.jsonl", "submitting.json")
_REPORT_FILES = ("report.html", "cells.csv")


class Skipped(NamedTuple):
    """A file or folder that is left out, and why."""

    path: Path
    reason: str


class _Rules(NamedTuple):
    folder: Path
    patterns: GitIgnoreSpec


def list_files(folder: Path) -> tuple[list[Path], list[Skipped]]:
    """List a folder's files by name, and what is skipped. A folder that is skipped is not entered."""
    files, skipped = [], []
    rules_of = {folder: _rules_from_above(folder)}
    for name, subfolders, filenames in os.walk(folder):
        here = Path(name)
        rules = rules_of[here] + _rules_in(here, here / ".gitignore")
        entered = []
        for path in (here / entry for entry in (*subfolders, *filenames)):
            if reason := _reason_to_skip(path, rules):
                skipped.append(Skipped(path, reason))
            elif path.is_dir() and path.is_symlink():
                skipped.append(Skipped(path, "a link to a folder is not followed"))
            elif path.is_dir():
                rules_of[path] = rules
                entered.append(path.name)
            elif path.is_file():
                files.append(path)
        subfolders[:] = entered
    return sorted(files, key=lambda file: (file.as_posix().casefold(), file.as_posix())), sorted(skipped)


def _reason_to_skip(path: Path, rules: list[_Rules]) -> str | None:
    if path.name.startswith("."):
        return HIDDEN
    if _is_ours(path):
        return OURS
    return IGNORED if _is_ignored(path, rules) else None


def _is_ours(path: Path) -> bool:
    if path.is_dir():
        return _is_a_run(path)
    may_be_a_result = path.name in (*_RUN_FILES, *_REPORT_FILES) or path.suffix == ".png"
    if may_be_a_result and (_is_a_run(path.parent) or _is_a_report(path.parent / "report.html")):
        return True
    return _is_a_report(path)


def _is_a_run(folder: Path) -> bool:
    has_begun = (folder / "trials.jsonl").exists() or (folder / ".lock").exists()
    return has_begun and _has_near_the_start(folder / "run.json", b'"spec": {')


def _is_a_report(path: Path) -> bool:
    return path.suffix == ".html" and _has_near_the_start(path, b"<title>ucurve: ")


def _has_near_the_start(path: Path, mark: bytes) -> bool:
    if not path.is_file():
        return False
    with reading(path), path.open("rb") as file:
        return mark in file.read(400)


def _is_ignored(path: Path, rules: list[_Rules]) -> bool:
    """As in git, the nearest file of patterns that has a say decides."""
    for folder, patterns in reversed(rules):
        relative = (path.parent.resolve() / path.name).relative_to(folder).as_posix()
        verdict = patterns.check_file(relative + "/" if path.is_dir() else relative).include
        if verdict is not None:
            return verdict
    return False


def _rules_from_above(folder: Path) -> list[_Rules]:
    """Those of the repository that the folder lies in. If they ignore the folder itself, naming it overrules them."""
    folder = folder.resolve()
    root = next((place for place in (folder, *folder.parents) if (place / ".git").exists()), None)
    if root is None:
        return []
    rules = _rules_in(root, root / ".git/info/exclude")
    for parent in reversed(folder.parents):
        if parent.is_relative_to(root):
            rules += _rules_in(parent, parent / ".gitignore")
    return [] if folder != root and _is_ignored(folder, rules) else rules


def _rules_in(folder: Path, file: Path) -> list[_Rules]:
    if not file.is_file():
        return []
    with reading(file):
        lines = file.read_text("utf-8-sig", errors="replace").splitlines()
    return [_Rules(folder.resolve(), GitIgnoreSpec.from_lines(filter(_is_a_pattern, lines)))]


def _is_a_pattern(line: str) -> bool:
    """git passes over a line that it cannot read, such as one that ends in a backslash."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True

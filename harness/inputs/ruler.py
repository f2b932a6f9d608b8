"""RULER's tasks and folders, as both its rows and its results name them."""

import re

_NEEDLES = ("single_1", "single_2", "single_3", "multikey_1", "multikey_2", "multikey_3", "multivalue", "multiquery")
OUTPUT_CAPS = {f"niah_{name}": 128 for name in _NEEDLES} | {"vt": 30, "cwe": 120, "fwe": 50, "qa_1": 32, "qa_2": 32}
TASKS = tuple(OUTPUT_CAPS)
FULL_ROWS = 500

_OLDER_NAMES = {"cw_extraction": "cwe", "fw_extraction": "fwe"}
_LENGTH = re.compile(r"(?<![a-z\d.])(\d+)([km]?)(?![a-z\d.])")
_TOKENS_IN = {"": 1, "k": 1024, "m": 1024**2}


def usual_name(task: str) -> str:
    """Give the name that a task has today."""
    return _OLDER_NAMES.get(task, task)


def lengths_in(folder: str) -> list[int]:
    """Give the lengths that a folder's name may state, as 131072 and llama_128k both do."""
    return [int(digits) * _TOKENS_IN[unit] for digits, unit in _LENGTH.findall(folder.lower())]

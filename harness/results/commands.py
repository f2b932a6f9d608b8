"""A stored run's options, as they are typed."""

import json
import shlex
from collections.abc import Collection
from typing import Any

from pydantic_core import to_jsonable_python

from harness.spec import catalogue, flag, known_options
from harness.store import Manifest


def command_line(manifest: Manifest) -> str:
    """Give the command that repeats a run."""
    implied = catalogue.built_in_plan(manifest.plan.name).implied_options
    names = [name for name in manifest.spec if name not in implied]
    return shlex.join(["ucurve", manifest.plan.command, *flags_of(manifest, names)])


def flags_of(manifest: Manifest, names: Collection[str]) -> list[str]:
    """Give the flags for those of the named options that the run has set."""
    defaults = {name: to_jsonable_python(option.default) for name, option in known_options({}).items()}
    parts = []
    for name in names:
        value = manifest.spec.get(name)
        is_set = value != defaults.get(name) or (name in manifest.given and bool(value))
        if value is not None and is_set:
            parts += _as_flags(name, value)
    return parts


def _as_flags(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    if name == "param":
        return [f"--param={key}={json.dumps(setting)}" for key, setting in value.items()]
    if isinstance(value, dict):
        return [f"{flag(name)}={key}={text}" for key, text in value.items()]
    if name == "shard":
        return [flag(name), "/".join(map(str, value))]
    if isinstance(value, list):
        sign = "%" if name == "depths" and value[-1] <= 1 else ""
        entries = (f"{entry:.10g}" if isinstance(entry, float) else str(entry) for entry in value)
        return [flag(name), ",".join(entry + sign for entry in entries)]
    return [flag(name), str(value)]

"""A stored run's options, as they are typed."""

import json
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from harness.spec import catalogue, flag, known_options
from harness.store import Manifest


def command_line(manifest: Manifest, command: str | None = None) -> str:
    """Give the command that repeats a run, or another command with the same options."""
    implied = catalogue.built_in_plan(manifest.plan.name).implied_options
    names = [name for name in manifest.spec if name not in implied]
    return shlex.join(["ucurve", command or manifest.plan.command, *flags_of(manifest, names)])


def flags_of(manifest: Manifest, names: Collection[str]) -> list[str]:
    """Give the flags for those of the named options that the run has set."""
    return flags_for({name: manifest.spec.get(name) for name in names}, manifest.given)


def flags_for(options: Mapping[str, Any], given: Collection[str] = (), changed: Collection[str] = ()) -> list[str]:
    """Give the flags for stored options. One that is at its default is left out, unless it was given or changed."""
    defaults = {name: to_jsonable_python(option.default) for name, option in known_options({}).items()}
    parts = []
    for name, value in options.items():
        is_set = name in changed or value != defaults.get(name) or (name in given and bool(value))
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

"""Schemas that every service takes, for tools that transcripts declare and for those that they only call."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from harness.core.messages import Call, Tool

_TYPES = {bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}
_PARAMETER = re.compile(r"[\w.-]{1,64}", re.ASCII)  # As Anthropic takes it.
_MOST_PARAMETERS = 20
_NOT_AT_THE_TOP = ("anyOf", "oneOf", "allOf", "enum", "not")


def tools_called(calls: Iterable[Call]) -> list[Tool]:
    """Give each tool with the parameters that its calls had, the most used tool first."""
    uses: Counter[str] = Counter()
    parameters: dict[str, Counter[str]] = defaultdict(Counter)
    schemas: dict[tuple[str, str], dict[str, Any]] = {}
    for call in calls:
        uses[call.name] += 1
        for name, value in (call.parsed() or {}).items():
            if _PARAMETER.fullmatch(name) and value is not None:
                parameters[call.name][name] += 1
                schemas[call.name, name] = schemas.get((call.name, name)) or _schema_of(value)
    tools = []
    for tool, _ in uses.most_common():
        properties = {name: schemas[tool, name] for name, _ in parameters[tool].most_common(_MOST_PARAMETERS)}
        tools.append(Tool(tool, {"type": "object", "properties": properties}))
    return tools


def as_services_take_it(schema: dict[str, Any], left_out: Counter[str]) -> dict[str, Any]:
    """Give a declared schema without what either vendor refuses."""
    kept = {word: value for word, value in schema.items() if word not in _NOT_AT_THE_TOP}
    declared = schema.get("properties") or {}
    properties = {name: _with_items(part) for name, part in declared.items() if _PARAMETER.fullmatch(name)}
    left_out["parts of a tool's schema that a service refuses"] += (
        len(schema) - len(kept) + len(declared) - len(properties)
    )
    if isinstance(kept.get("required"), list):
        kept["required"] = [name for name in kept["required"] if name in properties]
    return {"type": "object"} | kept | {"properties": properties}


def _with_items(part: Any) -> Any:
    if isinstance(part, list):
        return list(map(_with_items, part))
    if not isinstance(part, dict):
        return part
    mended = {word: _with_items(value) for word, value in part.items()}
    if mended.get("type") == "array":
        mended.setdefault("items", {})
    return mended


def _schema_of(value: object) -> dict[str, Any]:
    schema = {"type": _TYPES.get(type(value), "string")}
    if isinstance(value, list):  # OpenAI refuses an array that does not say what it holds.
        return schema | {"items": _schema_of(value[0] if value else "")}
    return schema

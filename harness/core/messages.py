"""The turns of a prompt, the tools that it declares, and the calls of them."""

import json
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple


class Tool(NamedTuple):
    """A tool as a prompt declares it."""

    name: str
    parameters: dict[str, Any]  # A JSON Schema.
    description: str = ""

    @classmethod
    def of_one_string(cls, name: str, parameter: str, description: str = "") -> "Tool":
        schema = {"type": "object", "properties": {parameter: {"type": "string"}}, "required": [parameter]}
        return cls(name, schema, description)

    def declared(self, schema_field: str = "parameters") -> dict[str, Any]:
        """Give its fields as a protocol takes them."""
        description = {"description": self.description} if self.description else {}
        return {"name": self.name, **description, schema_field: self.parameters}


SEARCH = Tool.of_one_string("search_records", "query")


def declarations(tools: Iterable[Tool]) -> str:
    """Give the text that stands for the tools when a prompt is counted or read: a line of JSON for each."""
    return "".join(json.dumps(tool.declared(), ensure_ascii=False) + "\n" for tool in tools)


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


class Call(NamedTuple):
    """A call of a tool. Nothing is ever executed."""

    name: str
    arguments: str  # As JSON. A model's may be malformed.

    @classmethod
    def of(cls, name: object, arguments: object) -> "Call":
        """Make a call whose arguments are JSON already, or are what JSON would give."""
        is_written = isinstance(arguments, str)
        return cls(str(name or ""), str(arguments) if is_written else json.dumps(arguments, ensure_ascii=False))

    @property
    def text(self) -> str:
        return f"{self.name}({self.arguments})"

    def parsed(self) -> dict[str, Any] | None:
        """Give the arguments, or None if they are not a JSON object."""
        try:
            arguments = json.loads(self.arguments, parse_constant=_refuse)
        except (ValueError, RecursionError):
            return None
        return arguments if isinstance(arguments, dict) else None


class WantedCall(NamedTuple):
    """The tool that a trial's reply must call, and the parameter that must hold its answer."""

    tool: str
    parameter: str

    def giving(self, value: str) -> Call:
        return Call.of(self.tool, {self.parameter: value})


def with_calls(text: str, calls: Iterable[Call]) -> str:
    """Give a text with each call on a line below it."""
    return "\n".join(filter(None, [text, *(call.text for call in calls)]))


class Message(NamedTuple):
    """One turn of a prompt. The results of an assistant's calls follow it at once, in the order of the calls."""

    role: Literal["system", "user", "assistant"]
    content: str
    tool: bool = False  # From the user, a tool's result. From the assistant, a query for SEARCH.
    calls: tuple[Call, ...] = ()
    failed: bool = False  # Whether it is the result of a call that failed.

    @property
    def text(self) -> str:
        return with_calls(self.content, self.calls) if self.calls else self.content

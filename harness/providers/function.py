"""The provider that stands for a user's plain function."""

import inspect
from typing import Any, cast

from pydantic import BaseModel

from harness.core.messages import Call
from harness.core.trial import Reply, Trial
from harness.inputs.plugins import call_sync_or_async, load_callable
from harness.inputs.source_files import function_digest
from harness.providers.base import Provider
from harness.providers.chat_form import calls_in, chat_messages, chat_tools
from harness.providers.turns import Json
from harness.spec import Spec


class Function(Provider):
    """The provider of a user's function. It gets the prompt's text, or the `messages` and `tools` if it names them."""

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self._function = spec.function or load_callable(name)
        parameters = list(inspect.signature(self._function).parameters)
        self._wants_messages = parameters[:1] == ["messages"]
        self._wants_tools = "tools" in parameters[1:]

    async def identify(self) -> dict[str, str]:
        if self.spec.function:
            return {"the function's source": function_digest(self._function)}
        return await super().identify()

    async def ask(self, trial: Trial) -> Reply:
        prompt = _messages_of(trial) if self._wants_messages else trial.text
        tools = {"tools": chat_tools(trial)} if self._wants_tools and trial.tools else {}
        result = await call_sync_or_async(lambda: self._function(prompt, **tools | self.spec.param))
        return _as_a_reply(result)


def _messages_of(trial: Trial) -> list[Json]:
    if not trial.tools:
        return [{"role": message.role, "content": message.content} for message in trial.messages]
    return [{"content": ""} | message for message in chat_messages(trial)]


def _as_a_reply(result: Any) -> Reply:
    """Take a text, a call, or an assistant's message of either vendor. The guard refuses what else is no Reply."""
    if isinstance(result, str):
        return Reply(result)
    fields = result.model_dump() if isinstance(result, BaseModel) else result
    if not isinstance(fields, dict):
        return cast(Reply, result)
    if {"name", "arguments"} <= fields.keys():
        return Reply("", calls=(Call.of(fields["name"], fields["arguments"]),))
    if not fields.keys() & {"content", "tool_calls"}:
        return cast(Reply, result)
    content = fields.get("content") or ""
    if isinstance(content, str):
        return Reply(content, calls=calls_in(fields))
    text = "".join(block["text"] for block in content if block["type"] == "text")
    uses = (Call.of(block["name"], block["input"]) for block in content if block["type"] == "tool_use")
    return Reply(text, calls=(*uses, *calls_in(fields)))

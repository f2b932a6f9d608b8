"""The user's own Python function as the model, so that a whole pipeline can be measured."""

import inspect
from typing import Any

from harness.core.trial import Reply, Trial
from harness.inputs.plugins import call_sync_or_async, load_callable
from harness.inputs.source_files import function_digest
from harness.providers.base import Provider
from harness.spec import Spec


class Function(Provider):
    """The function takes the prompt's text or, if its first parameter is named `messages`, the list of messages."""

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self._function = spec.function or load_callable(name)
        self._wants_messages = list(inspect.signature(self._function).parameters)[:1] == ["messages"]

    async def identify(self) -> dict[str, str]:
        if self.spec.function:
            return {"the function's source": function_digest(self._function)}
        return await super().identify()

    async def ask(self, trial: Trial) -> Reply:
        messages = [{"role": message.role, "content": message.content} for message in trial.messages]
        prompt: Any = messages if self._wants_messages else trial.text
        result = await call_sync_or_async(lambda: self._function(prompt, **self.spec.param))
        reply: Reply = Reply(result) if isinstance(result, str) else result
        return reply

"""The user's own Python function as the model, so that a whole pipeline can be measured."""

import asyncio
import inspect
from typing import Any

from harness.core.plugins import load_callable
from harness.core.trial import Reply, Trial
from harness.providers.base import Failure, Kind, Provider, in_thread


class Function(Provider):
    """The function takes the prompt's text or, if its first parameter is named `messages`, the list of messages."""

    def check(self) -> None:
        self._function = load_callable(self.name)
        self._wants_messages = list(inspect.signature(self._function).parameters)[:1] == ["messages"]

    async def ask(self, trial: Trial) -> Reply:
        messages = [{"role": message.role, "content": message.content} for message in trial.messages]
        prompt: Any = messages if self._wants_messages else trial.text
        try:
            async with asyncio.timeout(self.spec.timeout):
                result = await in_thread(lambda: self._function(prompt, **self.spec.param))
                if inspect.isawaitable(result):
                    result = await result
        except Exception as error:  # It is the user's code.
            raise Failure(Kind.PASSING, f"{self.name} raised {type(error).__name__}: {error}") from error
        if not isinstance(result, str | Reply):
            raise Failure(Kind.REJECTED, f"{self.name} returned a {type(result).__name__}, not a string.")
        return Reply(result) if isinstance(result, str) else result

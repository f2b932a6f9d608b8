"""A Hugging Face checkpoint, run in this process by mistralrs."""

import json
import os
from typing import Any

from harness.core.errors import InputError, MeasurementError
from harness.core.threads import in_thread
from harness.core.trial import Reply, Trial
from harness.providers.base import Server
from harness.providers.checkpoint import Checkpoint, alternating_turns
from harness.providers.failures import classify


class Local(Checkpoint):
    async def open(self) -> Server:
        os.environ.setdefault("RUST_LOG", "error")
        try:
            import mistralrs
        except ImportError:
            raise InputError("local: needs mistralrs, which has no build here. Use a server and --base-url.") from None
        folder = self.fetch()
        self._engine: Any = mistralrs
        which = self._engine.Which.Plain(model_id=str(folder), dtype=self._engine.ModelDType.F32)
        try:
            self._runner = await in_thread(lambda: self._engine.Runner(which=which, token_source="none"))
        except ValueError as error:
            raise MeasurementError(f"Cannot load {self.name} as a safetensors checkpoint: {error}") from error
        window = json.loads((folder / "config.json").read_bytes()).get("max_position_embeddings")
        return Server("mistralrs", window, slots=1)

    async def ask(self, trial: Trial) -> Reply:
        messages = alternating_turns(trial)
        sent = {"max_tokens": trial.max_output_tokens, "temperature": 0.0, "top_k": 1} | self.spec.param
        try:
            request = self._engine.ChatCompletionRequest(model="default", messages=messages, **sent)
        except TypeError as error:
            raise InputError(f"mistralrs does not take this --param: {error}") from None
        try:
            response = await in_thread(lambda: self._runner.send_chat_completion_request(request))
        except ValueError as error:
            raise classify(400, str(error)) from error
        choice = response.choices[0]
        return Reply(
            choice.message.content or "",
            choice.finish_reason,
            input_tokens=response.usage.prompt_tokens,
            output_tokens=response.usage.completion_tokens,
            served_model=self.name,
            sent=sent,
            reasoning=choice.message.reasoning_content or "",
        )

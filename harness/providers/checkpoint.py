"""A Hugging Face checkpoint that runs in this process: what its providers share, and `local:`."""

import json
import os
from abc import ABC
from itertools import groupby
from pathlib import Path
from typing import Any

from harness.core.errors import InputError, MeasurementError, log
from harness.core.trial import DECODE_RATE, FIRST_TOKEN, Reply, Trial
from harness.inputs.downloads import model_file, model_folder, own_folder
from harness.inputs.plugins import in_thread
from harness.inputs.source_files import files_digest
from harness.providers.base import Provider, Server
from harness.providers.failures import classify
from harness.spec import Spec
from harness.store import RunFolder

# No Python and no pickles, so nothing that is fetched can run.
_FILES = ["*.safetensors", "*.json", "*.jinja"]
_VOCABULARIES = ["*.model", "merges.txt", "vocab.txt"]


class Checkpoint(Provider, ABC):
    """The base of the providers that load a checkpoint's weights into this process."""

    max_output_tokens = 256  # Decoding on a CPU is slow.
    max_concurrency = 1
    is_in_plain_sight = True
    takes_tools = False

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.tokenizer = f"hf:{name}"

    async def identify(self) -> dict[str, str]:
        folder = own_folder(self.name)
        if folder is None:
            snapshot = model_file(self.name, "config.json").parent
            return {"the weights' revision": snapshot.name}  # The hub's cache names a snapshot after its commit.
        facts = {"the weights' content": await in_thread(lambda: files_digest(_files_in(folder, _FILES)))}
        if vocabularies := _files_in(folder, _VOCABULARIES):
            facts["the tokenizer's vocabulary"] = files_digest(vocabularies)
        return facts

    def fetch(self) -> Path:
        folder = model_folder(self.name, _FILES)
        try:
            model_folder(self.name, _VOCABULARIES)
        except MeasurementError:  # Most checkpoints run without them, so a cache that lacks them will do offline.
            log.warning("The vocabulary files of %s could not be downloaded. It is tried without them.", self.name)
        return folder


def _files_in(folder: Path, patterns: list[str]) -> list[Path]:
    """Give a checkpoint's files that match. A run that was written into its folder is no part of it."""
    files = sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
    try:
        RunFolder(folder).manifest()
    except InputError:
        return files
    return [file for file in files if file.name != "run.json"]


def alternating_turns(trial: Trial) -> list[dict[str, str]]:
    """Give the messages with neighbours of one role joined, since chat templates want the roles to alternate."""
    turns = groupby(trial.messages, key=lambda message: message.role)
    return [{"role": role, "content": "\n".join(part.text for part in parts)} for role, parts in turns]


class Local(Checkpoint):
    """The provider of `local:`, which runs a checkpoint with mistralrs."""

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
        config = json.loads((folder / "config.json").read_bytes())
        of_the_text = config.get("text_config") or {}  # A model that also reads images keeps its window there.
        window = of_the_text.get("max_position_embeddings") or config.get("max_position_embeddings")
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
            measures={
                FIRST_TOKEN: response.usage.total_prompt_time_sec,
                DECODE_RATE: response.usage.avg_compl_tok_per_sec,
            },
        )

"""What the providers share that run a Hugging Face checkpoint in this process."""

from abc import ABC
from itertools import groupby
from pathlib import Path

from harness.core.hub import model_file, model_folder
from harness.core.revisions import files_digest
from harness.core.threads import in_thread
from harness.core.trial import Trial
from harness.providers.base import Provider
from harness.spec import Spec

_FILES = ["*.safetensors", "*.json", "*.jinja"]
"""Neither Python nor pickles are among them, so nothing that is fetched can run."""


class Checkpoint(Provider, ABC):
    max_output_tokens = 256  # Decoding on a CPU is slow.
    max_concurrency = 1

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.tokenizer = f"hf:{name}"

    async def identify(self) -> dict[str, str]:
        folder = model_file(self.name, "config.json").parent
        if not Path(self.name).expanduser().is_dir():
            return {"the weights' revision": folder.name}  # The hub's cache names a snapshot after its commit.
        files = sorted(file for pattern in _FILES for file in folder.glob(pattern))
        return {"the weights' content": await in_thread(lambda: files_digest(files))}

    def fetch(self) -> Path:
        return model_folder(self.name, _FILES)


def alternating_turns(trial: Trial) -> list[dict[str, str]]:
    """Chat templates want the roles to alternate."""
    turns = groupby(trial.messages, key=lambda message: message.role)
    return [{"role": role, "content": "\n".join(part.content for part in parts)} for role, parts in turns]

"""OpenAI's older Completions protocol, for base models, which continue text and do not stop by themselves."""

from harness.core.learned import Concessions
from harness.core.trial import Trial
from harness.providers.openai_chat import OpenAIChat
from harness.providers.wire import Json
from harness.spec import Spec


class Completions(OpenAIChat):
    route = "/completions"
    max_output_tokens = 64

    def __init__(self, name: str, spec: Spec) -> None:
        super().__init__(name, spec)
        self.cap_field = "max_tokens"
        self.marks_cache = False

    @classmethod
    def takes_plain_text(cls, spec: Spec) -> bool:
        return True

    def prompt(self, trial: Trial, concessions: Concessions) -> Json:
        return {"prompt": trial.text}

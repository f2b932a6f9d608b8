"""What a server has shown of how much it can read, so that a prompt which cannot fit is not sent for every trial."""

import math
from dataclasses import replace

from harness.client.count_scale import CountPair, CountScale
from harness.client.knowledge import ServerKnowledge
from harness.core.record import Outcome, Record
from harness.core.trial import Reply, Trial
from harness.providers import Failure, Kind

MIN_OUTPUT_TOKENS = 16
_LONG_SAMPLE = 3500
_WINDOW_SETTINGS = {
    "Ollama": "OLLAMA_CONTEXT_LENGTH",
    "llama.cpp": "-c, which is divided by --parallel",
    "LM Studio": "the context length in the model's load settings",
    "transformers": "--window, which lets a model read beyond the length that it was trained on",
    "vLLM": "--max-model-len",
    "SGLang": "--context-length, and --mem-fraction-static if its KV cache holds less than that",
    "TGI": "--max-input-tokens and --max-total-tokens",
    "mlx-lm": "mlx-lm has no setting for it, so that takes another model or more memory",
}


def window_setting(engine: str | None) -> str:
    """Name the setting that decides an engine's window."""
    return _WINDOW_SETTINGS.get(engine or "", "OLLAMA_CONTEXT_LENGTH or num_ctx, -c, --max-model-len")


def window_advice(engine: str | None) -> str:
    """Say which setting of an engine gives it more room."""
    if engine == "mistralrs":  # It runs in this process, and has no such setting.
        return "Use shorter lengths."
    return f"Raise the server's context length ({window_setting(engine)}), or use shorter lengths."


class Window:
    """How much of one kind of text a server can read. The ratio between two tokenizers depends on the kind."""

    def __init__(self, knowledge: ServerKnowledge, output_cap: int, longest_read: int) -> None:
        self.output_cap = output_cap
        self.scale = CountScale()
        self.knowledge = knowledge
        self._longest_read = longest_read
        self._shortest_overflow = math.inf
        self._overflow_advice = ""
        self._refused: list[Record] = []

    def with_output_cap(self, trial: Trial) -> Trial:
        chosen = trial.max_output_tokens or self.output_cap
        cap = min(chosen, trial.prescribed_cap or chosen)
        if self.knowledge.learned.output_needs_room and self.knowledge.server.window and not trial.tries_the_window:
            cap = min(cap, max(MIN_OUTPUT_TOKENS, self._room(trial)))
        return replace(trial, max_output_tokens=cap)

    def foreseen_overflow(self, trial: Trial) -> Failure | None:
        if trial.tries_the_window:
            return None
        window, tokens = self.knowledge.server.window, trial.prompt_tokens
        advice = window_advice(self.knowledge.server.engine)
        if window and self.scale.learned and self.scale.least(tokens) > window:
            cause = f"about {self.scale.expected(tokens):,} tokens do not fit the window of {window:,}"
            advice += " If the server has more room than it says, give --window."
        elif tokens >= 0.99 * self._shortest_overflow and tokens > self._longest_read:
            cause = f"the server has refused a prompt of {self._shortest_overflow:,} tokens as too long"
            advice = self._overflow_advice or advice
        else:
            return None
        return Failure(Kind.OVERFLOW, f"Not sent: {cause}.", advice=advice)

    def with_room_for_output(self, trial: Trial, result: Reply | Failure) -> Trial | None:
        """Give the trial with a lower output cap, if the server refused it only for lack of room for the reply."""
        if not isinstance(result, Failure) or result.kind is not Kind.OVERFLOW:
            return None
        if result.window:
            self.knowledge.note_window(result.window)
        room = self._room(trial)
        may_help = MIN_OUTPUT_TOKENS <= room < trial.max_output_tokens and not trial.tries_the_window
        return replace(trial, max_output_tokens=room) if may_help else None

    def note_read(self, trial: Trial, count: int | None) -> None:
        """Take in a prompt that was read whole. On a climb, each long one tells more of the ratio than the controls."""
        if count and trial.tries_the_window and trial.prompt_tokens > max(self._longest_read, _LONG_SAMPLE):
            self.scale = self.scale.on_sample(CountPair(trial.prompt_tokens, count))
        self._longest_read = max(self._longest_read, trial.prompt_tokens)

    def note_failure(self, failure: Failure, record: Record) -> None:
        if failure.kind is Kind.OVERFLOW and record.attempts:
            self._shortest_overflow = min(self._shortest_overflow, record.prompt_tokens)
            self._overflow_advice = failure.advice
        if failure.kind is Kind.REJECTED:
            self._refused.append(record)

    def forget_overflows(self) -> None:
        self._shortest_overflow = math.inf

    def refused_for_their_length(self) -> list[Record]:
        """Give the refusals in unknown words that began at some length, as the overflows that they are."""
        if not self._longest_read:
            return []
        beyond = [record for record in self._refused if record.prompt_tokens > 1.02 * self._longest_read]
        if len(beyond) < 2:
            return []
        self._refused.clear()
        cause = f"Every prompt longer than {self._longest_read:,} tokens was refused, so this is taken for a ceiling."
        return [replace(record, outcome=Outcome.OVERFLOW, error=f"{record.error} {cause}") for record in beyond]

    def _room(self, trial: Trial) -> int:
        return (self.knowledge.server.window or 0) - self.scale.most(trial.prompt_tokens)

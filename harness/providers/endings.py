"""How a reply ended, by the reason that its server gives. Only a reason that is known lets a reply be scored."""

import re
from enum import Enum, auto
from functools import lru_cache

from harness.core.trial import Reply


class Ending(Enum):
    FINISHED = auto()
    CAPPED = auto()
    WINDOW_FULL = auto()
    FILTERED = auto()
    BROKEN = auto()
    UNKNOWN = auto()
    UNSTATED = auto()


# One row a habit. The whole reason must match, in any case.
REASONS = [
    (Ending.FINISHED, r"stop|end_turn|stop_sequence|refusal"),  # OpenAI, Anthropic
    (Ending.FINISHED, r"eos|eos_token|eosfound|stopstringfound|complete|completed|finished"),  # TGI, LM Studio, Cohere
    (Ending.CAPPED, r"length|max_tokens|max_output_tokens|maxpredictedtokensreached"),
    (Ending.WINDOW_FULL, r"model_context_window_exceeded|model_length|contextlengthreached"),  # Anthropic, Mistral
    (Ending.FILTERED, r"content_filter(ed)?(:.*)?"),  # Gemini's compatible route adds the cause
    (Ending.FILTERED, r"safety|recitation|prohibited_content|blocklist|spii|sensitive|guardrail_intervened"),
    (Ending.BROKEN, r"error|abort|aborted|network_error|insufficient_system_resource"),  # vLLM, z.ai, DeepSeek
]


def ending_of(reply: Reply) -> Ending:
    stated = _by_reason(reply.stop_reason) if reply.stop_reason else Ending.UNSTATED
    if reply.hit_output_cap and stated in (Ending.FINISHED, Ending.UNSTATED, Ending.UNKNOWN):
        return Ending.CAPPED
    return stated


@lru_cache(maxsize=64)
def _by_reason(reason: str) -> Ending:
    matching = (ending for ending, words in REASONS if re.fullmatch(words, reason.strip(), re.IGNORECASE))
    return next(matching, Ending.UNKNOWN)

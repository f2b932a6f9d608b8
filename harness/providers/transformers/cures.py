"""Two published cures for the U-curve. Both go by the attention that each document gets, as a mean over its tokens."""

from collections.abc import Callable
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from harness.core.trial import Span
from harness.providers.transformers.prompt import Prompt, Shares

AttentionOf = Callable[[list[int]], Shares]  # From a prompt's tokens to each one's share of the attention.

TEMPERATURE = 5e-5
DUMMY_DOCUMENT = " This page has been left empty on purpose, and there is nothing to read on it."


class Steering(NamedTuple):
    """How the documents' attention is to be shared out among them: by a softmax of `logits`."""

    documents: list[Span]
    logits: Shares


class Cured(NamedTuple):
    """A prompt as a cure leaves it, with the steering that goes with it."""

    prompt: Prompt
    steering: Steering | None = None
    extra_tokens: int = 0  # Of the prompts that the cure had the model read, beyond the one that it answers.


def attention_sort(prompt: Prompt, attention: AttentionOf, rounds: int) -> Cured:
    """Move the most attended document to the end, after Peysakhovich and Lerer (2023)."""
    extra_tokens = 0
    for _ in range(rounds):
        extra_tokens += len(prompt.ids)
        means = prompt.mean_by_part(attention(prompt.ids))
        prompt = prompt.reordered(np.argsort(means, kind="stable").tolist())
    return Cured(prompt, extra_tokens=extra_tokens)


def calibrate(prompt: Prompt, attention: AttentionOf) -> Cured:
    """Steer by each document's attention less what a dummy gets in its place, after Hsieh et al. (2024)."""
    documents = prompt.tokens_of_parts
    dummy = prompt.tokenizer.encode(DUMMY_DOCUMENT, add_special_tokens=False)
    relevance = prompt.mean_by_part(attention(prompt.ids))
    # From the last to the first, so that each prompt's start is still in the cache.
    for index, (start, end) in reversed(list(enumerate(documents))):
        ids = list(prompt.ids)
        ids[start:end] = islice(cycle(dummy), end - start)  # Of the same size, so that nothing else moves.
        relevance[index] -= prompt.mean_by_part(attention(ids))[index]
    extra_tokens = (1 + len(documents)) * len(prompt.ids)
    return Cured(prompt, Steering(documents, relevance / TEMPERATURE), extra_tokens)

"""The text on either side of a model: a prompt with the places of its parts, and where a base model's answer ends."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jinja2 import TemplateError
from numpy.typing import NDArray

from harness.core.trial import Span, Trial
from harness.providers.base import Failure, Kind
from harness.providers.checkpoint import alternating_turns

Shares = NDArray[np.float64]
_LIST_ITEM = re.compile(r"\s*(?:[-*•]|\d{1,2}[.)])\s")
# Four small letters or digits before the stop, so that neither "Dr. Lee" nor "1. Paris" ends there.
_SENTENCE_END = re.compile(r"""[a-z\d]{4}["”)]?[.!?]["”)]?(?= [A-Z])|[。！？](?=.)""")


@dataclass(frozen=True)
class Prompt:
    """The text that the model reads, with the place of each of its parts."""

    text: str
    parts: Sequence[Span]  # In characters.
    tokenizer: Any
    is_templated: bool  # Then the text holds its special tokens already.

    @classmethod
    def of(cls, trial: Trial, tokenizer: Any, template_options: Mapping[str, Any] | None) -> "Prompt":
        """Make a trial's prompt. With no options, there is no chat template."""
        if template_options is None:
            return cls(trial.text, trial.parts, tokenizer, is_templated=False)
        turns = alternating_turns(trial)
        try:
            text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True, **template_options)
        except TemplateError as error:
            raise Failure(Kind.FATAL, f"The model's chat template refuses these messages: {error}") from error
        parts = _found_in(text, trial.parts, [turn["content"] for turn in turns]) if trial.parts else []
        return cls(text, parts, tokenizer, is_templated=True)

    @cached_property
    def ids(self) -> list[int]:
        return list(self._encoding["input_ids"])

    @cached_property
    def tokens_of_parts(self) -> list[Span]:
        """The tokens of each part. A token belongs to the part that holds its last character."""
        ends = np.maximum.accumulate([end for _, end in self._encoding["offset_mapping"]])
        return [Span(*np.searchsorted(ends, part, side="right").tolist()) for part in self.parts]

    def total_by_part(self, attention: Shares) -> list[float]:
        return [float(attention[start:end].sum()) for start, end in self.tokens_of_parts]

    def mean_by_part(self, attention: Shares) -> Shares:
        sizes = [max(1, end - start) for start, end in self.tokens_of_parts]
        return np.divide(self.total_by_part(attention), sizes, dtype=np.float64)

    def reordered(self, order: Sequence[int]) -> "Prompt":
        """Give the prompt with its parts in another order. What lies between them, such as a number, stays."""
        text, parts, copied = "", [], 0
        for place, chosen in zip(self.parts, order, strict=True):
            text += self.text[copied : place.start]
            start = len(text)
            text += self.text[slice(*self.parts[chosen])]
            parts.append(Span(start, len(text)))
            copied = place.end
        return replace(self, text=text + self.text[copied:], parts=parts)

    @cached_property
    def _encoding(self) -> Any:
        settings = {"truncation": False, "return_offsets_mapping": True, "verbose": False}
        return self.tokenizer(self.text, add_special_tokens=not self.is_templated, **settings)


def _found_in(templated: str, parts: Sequence[Span], turns: Sequence[str]) -> list[Span]:
    """`parts` are offsets in the turns joined by newlines. A template adds text around each turn, and may trim it."""
    starts, shifts, start, searched = [], [], 0, 0
    for turn in turns:
        found = templated.find(turn.strip(), searched)
        if found < 0:
            raise Failure(Kind.FATAL, "The model's chat template rewrites the messages, so their parts are lost.")
        trimmed = len(turn) - len(turn.lstrip())
        starts.append(start)
        shifts.append(found - trimmed - start)
        start, searched = start + len(turn) + 1, found + len(turn.strip())

    def moved(offset: int) -> int:
        return offset + shifts[np.searchsorted(starts, offset, side="right") - 1]

    return [Span(moved(part.start), moved(part.end)) for part in parts]


def answer_in(text: str) -> str | None:
    """Give the first sentence or line, or a whole list. None if the text does not yet go beyond it."""
    answer = ""
    for line in text.splitlines(keepends=True):
        is_listed = _LIST_ITEM.match(line)
        if not is_listed and line.strip() and _ends_in_a_list(answer):
            return answer.rstrip() if len(line) > len("10. ") else None
        if not is_listed and (end := _SENTENCE_END.search(line)):
            return answer + line[: end.end()]
        answer += line
        promises_more = is_listed or not line.strip() or line.rstrip().endswith(":")
        if line.endswith("\n") and not promises_more:
            return answer.rstrip()
    return None


def _ends_in_a_list(text: str) -> bool:
    last_line = text.rstrip().rpartition("\n")[2]
    return _LIST_ITEM.match(last_line) is not None

"""A trial's messages, made ready for any protocol: with the ids of their calls, and with their cache marks."""

from collections import deque
from collections.abc import Iterator
from itertools import count, pairwise
from typing import Any, NamedTuple

from harness.core.messages import SEARCH, Call, Message, Tool, declarations
from harness.core.trial import Trial

Json = dict[str, Any]


class Turn(NamedTuple):
    """A message as it is sent."""

    message: Message
    content: str | list[Json]  # Its text or, where a shared prefix ends in it, parts with the mark.
    calls: dict[str, Call]  # By their ids.
    answers: str | None  # The id of the call whose result it is.


def turns_of(trial: Trial, mark: Json) -> Iterator[Turn]:
    """Give a trial's turns. Ids are made anew, since a user's may repeat, and Mistral takes only nine characters."""
    start = len(declarations(trial.tools))
    numbers = count()
    unanswered: deque[str] = deque()
    for message in trial.messages:
        size = len(message.text)
        if message.tool and message.role == "assistant":
            message = Message("assistant", "", calls=(Call.of(SEARCH.name, {"query": message.content}),))
        ids = [f"call{next(numbers):05}" for _ in message.calls or [message]]
        calls = dict(zip(ids, message.calls, strict=False))
        unanswered.extend(calls)
        # A mark just past a message belongs to it.
        cuts = sorted({min(at - start, size) for at in trial.cache_marks if 0 < at - start <= size + 1})
        content = _marked_parts(message.content, cuts, mark) if cuts and not calls else message.content
        yield Turn(message, content, calls, unanswered.popleft() if message.tool else None)
        start += size + 1


def tools_of(trial: Trial) -> tuple[Tool, ...]:
    """Give the tools that a request must declare."""
    has_queries = any(message.tool for message in trial.messages)
    return trial.tools or ((SEARCH,) if has_queries else ())


def _marked_parts(text: str, cuts: list[int], mark: Json) -> str | list[Json]:
    pieces = [text[start:end] for start, end in pairwise([0, *cuts, len(text)]) if start < end]
    if not pieces or not all(map(str.strip, pieces)):  # Services refuse a part that is only white space.
        return text
    parts = [{"type": "text", "text": piece} for piece in pieces]
    return [part | mark for part in parts[: len(cuts)]] + parts[len(cuts) :]

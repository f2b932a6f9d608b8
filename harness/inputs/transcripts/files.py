"""The conversations in one file of JSON, or of JSON lines, however they are wrapped."""

import gzip
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from harness.core.messages import Message, Tool
from harness.inputs.transcripts import NoTranscriptError
from harness.inputs.transcripts.blocks import Json, text_in
from harness.inputs.transcripts.claude_code import NO_MESSAGES, Log, is_a_line_of_a_log
from harness.inputs.transcripts.pairing import paired
from harness.inputs.transcripts.saved import Saved, is_a_message, read_message, read_tool
from haystacks.text import is_gzipped, reading

_LISTS_OF_MESSAGES = ("messages", "input", "history", "conversation", "conversations", "transcript")
_ENVELOPES = ("body", "params", "request", "payload")  # As in batch files, proxies' logs and Codex's.
_SESSIONS = ("session_id", "sessionId", "conversation_id", "thread_id", "chat_id")
_REPLIES = {"response", "choices", "output"}
_WRONG_SHAPE = (AttributeError, KeyError, TypeError, RecursionError, json.JSONDecodeError)
_DECODER = json.JSONDecoder(parse_constant=str)  # No service takes a NaN.
_NEXT_VALUE = re.compile(r"\S")


class Conversation(NamedTuple):
    """A conversation, whose first message is its system prompt if it has one, and the tools that it declares."""

    messages: list[Message]
    tools: list[Tool]


def conversations_in(path: Path, encoding: str | None, left_out: Counter[str]) -> Iterator[Conversation]:
    """Read a file's conversations. Raises NoTranscriptError."""
    try:
        with reading(path), _opened(path, encoding) as file:
            found = _conversations(_values(file, path.name, left_out), [], [], left_out)
            yield from (each for each in found if any(message.role != "system" for message in each.messages))
    except UnicodeError:
        raise NoTranscriptError("it is not text, or needs its --encoding") from None
    except _WRONG_SHAPE as error:
        cause = f"{type(error).__name__}: {error}"
        raise NoTranscriptError(f"a message or a tool is not in OpenAI's or Anthropic's form ({cause:.80})") from None


def _opened(path: Path, encoding: str | None) -> TextIO:
    """It is read line by line, since a log may be too large to be held twice."""
    opener: Any = gzip.open if is_gzipped(path) else open
    with opener(path, "rb") as start:
        encoding = encoding or json.detect_encoding(start.read(4))
    file: TextIO = opener(path, "rt", encoding=encoding, errors="surrogateescape")  # A line may stop in a character.
    return file


def _values(file: TextIO, name: str, left_out: Counter[str]) -> Iterator[Any]:
    """A log that was being written, or whose writer was killed, has lines that were never finished."""
    sound = 0
    damaged: list[int] = []
    for number, line in enumerate(file, 1):
        line = line.removeprefix("\ufeff")
        if not line.strip():
            continue
        try:
            yield from _documents(line)
            sound += 1
        except json.JSONDecodeError as error:
            goes_on = error.pos >= len(line.rstrip())
            if goes_on and not sound and not damaged:  # It is one document, on many lines.
                yield from _whole_file("\n" * (number - 1) + line + file.read())
                return
            damaged.append(number)
    if len(damaged) > sound:
        raise NoTranscriptError(f"it is not JSON at line {damaged[0]}")
    if damaged:
        left_out[f"lines of {name} that are not JSON, from line {damaged[0]}"] += len(damaged)


def _whole_file(text: str) -> list[Any]:
    try:
        return _documents(text)
    except json.JSONDecodeError as error:
        raise NoTranscriptError(f"it is not JSON at line {error.lineno}: {error.msg}") from None


def _documents(text: str) -> list[Any]:
    """One after another, as jq prints them, or as files that were joined have them."""
    documents, end = [], 0
    while start := _NEXT_VALUE.search(text, end):
        document, end = _DECODER.raw_decode(text, start.start())
        documents.append(document)
    text.encode()  # It raises if the JSON is whole, and some of its bytes were no text.
    return documents


def _conversations(
    values: Iterable[Any], opening: list[Saved], tools: list[Tool], left_out: Counter[str]
) -> Iterator[Conversation]:
    sessions: dict[str, list[Saved]] = defaultdict(list)  # Lines of several may take turns.
    log = Log(left_out)
    for value in map(_unwrapped, values):
        if isinstance(value, list):
            yield from _conversations(value, opening, tools, left_out)
        elif not isinstance(value, dict):
            left_out[NO_MESSAGES] += 1
        elif is_a_line_of_a_log(value):
            log.add(value)
        elif is_a_message(value):
            session = repr([value.get(name) for name in _SESSIONS])
            sessions[session] += read_message(value, left_out)
        elif field := next((name for name in _LISTS_OF_MESSAGES if isinstance(value.get(name), list)), None):
            yield from _conversations(value[field], *_beside_the_messages(value, left_out), left_out)
        else:
            left_out[NO_MESSAGES] += 1
    for saved in chain(sessions.values(), log.conversations()):
        yield Conversation(paired([*opening, *saved], left_out), tools)


def _unwrapped(value: Any) -> Any:
    if not isinstance(value, dict) or value.keys() & {"role", "parentUuid"}:
        return value
    if "model" in value and isinstance(value.get("input"), str):  # A request to Responses, with one message.
        return value | {"input": [{"role": "user", "content": value["input"]}]}
    inner = next((value[name] for name in _ENVELOPES if isinstance(value.get(name), dict)), None)
    if inner is None or value.keys() & _LISTS_OF_MESSAGES:
        return value
    return _unwrapped(inner | dict.fromkeys(value.keys() & _REPLIES))


def _beside_the_messages(request: Json, left_out: Counter[str]) -> tuple[list[Saved], list[Tool]]:
    left_out["replies that were saved beside their request"] += bool(request.keys() & _REPLIES)
    system = text_in(request.get("system") or request.get("instructions") or request.get("system_prompt"), left_out)
    declared = request.get("tools") or request.get("functions") or []
    listed = json.loads(declared) if isinstance(declared, str) else declared
    tools = [tool for each in listed if not isinstance(each, str) for tool in read_tool(each, left_out)]
    return [Saved(Message("system", system))] if system.strip() else [], tools

"""Claude Code's logs, whose lines form trees. Each tree holds one conversation, as the model last saw it.

A subagent's work is a tree of its own, and so is what follows a compaction. A rewind leaves a branch behind. One
reply takes a line for each of its blocks, and the results of its calls may hang beside the path to the last line.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.inputs.transcripts.blocks import Json
from harness.inputs.transcripts.saved import Saved, read_message

NO_MESSAGES = "entries that are no messages"


def is_a_line_of_a_log(value: Json) -> bool:
    """Say whether an object is such a line, whether or not it holds a message."""
    return "role" not in value and ("parentUuid" in value or _holds_a_message(value))


def _holds_a_message(value: Json) -> bool:
    return isinstance(value.get("message"), dict) and bool({"role", "content"} & value["message"].keys())


@dataclass(eq=False)
class _Line:
    saved: list[Saved]
    reply: str | None  # The id of the reply that it is a part of.
    parent: "_Line | None"
    tree: list["_Line"] = field(repr=False)

    @property
    def is_a_result(self) -> bool:
        return bool(self.saved) and self.saved[0].message.tool


class Log:
    """The lines of one file."""

    def __init__(self, left_out: Counter[str]) -> None:
        self._left_out = left_out
        self._trees: list[list[_Line]] = []
        self._by_uuid: dict[str, _Line] = {}
        self._latest: dict[object, _Line] = {}  # Of each session, and of each of its subagents.

    def add(self, value: Json) -> None:
        saved = self._messages_in(value)
        twin = self._by_uuid.get(value.get("uuid", ""))
        if twin and twin.saved == saved:
            self._left_out["lines that were written twice"] += bool(saved)
            return
        thread = tuple(value.get(name) or None for name in ("isSidechain", "agentId", "parent_tool_use_id"))
        parent = self._parent_of(value, saved, self._latest.get(thread))
        if parent is None:
            self._trees.append([])
        reply = value["message"].get("id") if _holds_a_message(value) else None
        line = _Line(saved, reply, parent, parent.tree if parent else self._trees[-1])
        line.tree.append(line)
        self._latest[thread] = line
        if value.get("uuid"):
            self._by_uuid[value["uuid"]] = line

    def conversations(self) -> Iterator[list[Saved]]:
        for tree in self._trees:
            lines = [line for line in tree if line.saved]
            live = _live_among(lines)
            self._left_out["messages on a branch that was abandoned"] += len(lines) - len(live)
            yield _with_each_reply_together(live)

    def _messages_in(self, value: Json) -> list[Saved]:
        attachment = value.get("attachment")
        if isinstance(attachment, dict) and attachment.get("type") == "queued_command":  # Typed while the agent worked.
            return read_message({"role": "user", "content": attachment.get("prompt")}, self._left_out)
        if attachment:
            self._left_out["reminders that Claude Code added"] += 1
            return []
        if not _holds_a_message(value) or value.get("type") == "progress":
            self._left_out[NO_MESSAGES] += 1
            return []
        if value.get("isApiErrorMessage"):
            self._left_out["notices of a failed request"] += 1
            return []
        return read_message({"role": value.get("type")} | value["message"], self._left_out)

    def _parent_of(self, value: Json, saved: list[Saved], previous: _Line | None) -> _Line | None:
        """A line that names no parent, or one that is lost, follows the line before it."""
        is_an_answer = any(message.tool or message.role == "assistant" for message, *_ in saved)
        if value.get("parentUuid", "") is None and not is_an_answer:
            return None
        return self._by_uuid.get(value.get("parentUuid") or "", previous)


def _live_among(lines: list[_Line]) -> list[_Line]:
    """Those on the path to the last one, with the rest of their replies, and the results of those replies' calls."""
    path = set()
    step = lines[-1] if lines else None
    while step:
        path.add(step)
        step = step.parent
    replies = {line.reply for line in path if line.reply}
    live = {line for line in lines if line in path or line.reply in replies}
    calls = {name for line in live for saved in line.saved if saved.message.calls for name in saved.ids}
    answered = {line.saved[0].ids[0] for line in live if line.is_a_result}
    awaited = calls - answered
    return [line for line in lines if line in live or (line.is_a_result and line.saved[0].ids[0] in awaited)]


def _with_each_reply_together(lines: list[_Line]) -> list[Saved]:
    """A result may be written before the reply's next call. A line may also repeat the blocks of an earlier one."""
    ordered: list[Saved] = []
    reply, start, end = None, 0, 0
    for line in lines:
        if line.reply and line.reply == reply:
            news = [part for saved in line.saved if (part := _news_in(saved, ordered[start:end]))]
            ordered[end:end] = news
            end += len(news)
            continue
        if not line.is_a_result:
            reply, start, end = line.reply, len(ordered), len(ordered) + len(line.saved)
        ordered += line.saved
    return ordered


def _news_in(saved: Saved, earlier: list[Saved]) -> Saved | None:
    message, ids = saved.message, saved.ids
    text = "" if any(message.content == each.message.content for each in earlier) else message.content
    known = {name for each in earlier for name in each.ids}
    calls = {name: call for name, call in zip(ids, message.calls, strict=False) if name not in known}
    return Saved(message._replace(content=text, calls=tuple(calls.values())), tuple(calls)) if text or calls else None

"""Messages, tools and calls in the form of Chat Completions, which a user's function gets and gives too."""

from collections.abc import Iterable
from itertools import chain

from harness.core.messages import Call
from harness.core.trial import Trial
from harness.providers.turns import Json, tools_of, turns_of

CACHE_MARK = {"prompt_cache_breakpoint": {"mode": "explicit"}}
_TURN_AFTER_TOOL = {"role": "assistant", "content": "Noted."}


def chat_messages(trial: Trial) -> list[Json]:
    """Give a trial's messages."""
    messages: list[Json] = []
    for message, content, calls, answers in turns_of(trial, CACHE_MARK):
        if calls:
            text = {"content": content} if content else {}
            made = [{"id": name, "type": "function", "function": call._asdict()} for name, call in calls.items()]
            messages.append({"role": "assistant", **text, "tool_calls": made})
        elif answers:
            messages.append({"role": "tool", "tool_call_id": answers, "content": content})
        else:
            is_too_late = message.role == "system" and messages and trial.concessions.system_comes_first
            role = "user" if is_too_late else message.role
            follows_tool = role == "user" and bool(messages) and messages[-1]["role"] == "tool"
            if follows_tool and trial.concessions.turn_after_tool:
                messages.append(_TURN_AFTER_TOOL)
            if trial.concessions.system_comes_first and messages and role == messages[-1]["role"] == "user":
                content = _joined(messages.pop()["content"], content)
            messages.append({"role": role, "content": content})
    return messages


def _joined(first: str | list[Json], second: str | list[Json]) -> str | list[Json]:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    parts = ([{"type": "text", "text": each}] if isinstance(each, str) else each for each in (first, second))
    return list(chain.from_iterable(parts))


def chat_tools(trial: Trial) -> list[Json]:
    """Give a trial's tools."""
    return [{"type": "function", "function": tool.declared()} for tool in tools_of(trial)]


def chat_prompt(trial: Trial) -> Json:
    """Give the fields of a request that carry the prompt."""
    fields: Json = {"messages": chat_messages(trial)}
    if tools := chat_tools(trial):
        fields["tools"] = tools
        if not trial.truth.wanted_call:
            fields["tool_choice"] = "none"
    return fields


def calls_in(message: Json) -> tuple[Call, ...]:
    """Give the calls of an assistant's message."""
    functions = [call.get("function") or call for call in message.get("tool_calls") or []]
    if not functions and message.get("function_call"):
        functions = [message["function_call"]]
    return tuple(Call.of(function.get("name"), function.get("arguments", "")) for function in functions)


def joined_calls(pieces: Iterable[Json]) -> list[Json]:
    """Join the pieces in which a stream sends its calls. Some servers give every call one index, or none."""
    calls: list[Json] = []
    latest_at: dict[object, Json] = {}
    for piece in pieces:
        function = piece.get("function") or {}
        name, arguments = Call.of(function.get("name"), function.get("arguments") or "")
        call = latest_at.get(piece.get("index"))
        is_whole = call is not None and Call(**call).parsed() is not None
        if call is None or (is_whole and name and _is_another(call, name, arguments)):
            call = latest_at[piece.get("index")] = {"name": "", "arguments": ""}
            calls.append(call)
        if name != call["name"]:  # Some repeat it in every piece.
            call["name"] += name
        # Some open with {}, send all the arguments so far in each piece, or send them once more at the end.
        starts_anew = arguments.startswith(call["arguments"]) or (is_whole and arguments.strip())
        call["arguments"] = arguments if starts_anew else call["arguments"] + arguments
    return [call for call in calls if call["arguments"]] or calls  # A last piece may repeat only the name.


def _is_another(call: Json, name: str, arguments: str) -> bool:
    return bool(name != call["name"] or call["arguments"] not in ("{}", arguments))

"""A request's history, read alike in every wire protocol, and the rules by which the services refuse one."""

import json
import re
from itertools import pairwise
from typing import NamedTuple


class Turn(NamedTuple):
    kind: str  # system, user, assistant, call or result
    text: str
    id: str | None = None


def tools_in(body):
    declared = (tool.get("function", tool) for tool in body.get("tools", []))
    return [
        {"name": tool["name"]}
        | ({"description": tool["description"]} if "description" in tool else {})
        | {"parameters": tool.get("parameters") or tool["input_schema"]}
        for tool in declared
    ]


def plain(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def turns_in(body):
    turns = [Turn("system", plain(body["system"]))] if "system" in body else []
    for item in body.get("input") or body["messages"]:
        turns += _turns_of(item)
    return turns


def _turns_of(item):
    if item.get("type") == "function_call":
        yield Turn("call", f"{item['name']}({item['arguments']})", item["call_id"])
    elif item.get("type") == "function_call_output":
        yield Turn("result", plain(item["output"]), item["call_id"])
    elif item["role"] == "tool":
        yield Turn("result", plain(item["content"]), item["tool_call_id"])
    elif "content" in item:
        blocks = [] if isinstance(item["content"], str) else item["content"]
        if texts := item["content"] if not blocks else [block for block in blocks if "text" in block]:
            yield Turn(item["role"], plain(texts))
        for block in blocks:
            if block["type"] == "tool_use":
                yield Turn("call", f"{block['name']}({json.dumps(block['input'], ensure_ascii=False)})", block["id"])
            elif block["type"] == "tool_result":
                yield Turn("result", plain(block["content"]), block["tool_use_id"])
    for call in item.get("tool_calls", []):
        yield Turn("call", "{name}({arguments})".format(**call["function"]), call["id"])


def broken_rule(body):
    """The first rule of OpenAI's, Anthropic's, Mistral's or a strict chat template's that the request breaks."""
    turns, names = turns_in(body), [tool["name"] for tool in tools_in(body)]
    calls = [turn for turn in turns if turn.kind == "call"]
    kinds = [turn.kind for turn in turns if turn.kind != "system"]
    rules = {
        "at most 128 tools, each once": len(set(names)) == len(names) <= 128,
        "names of tools": all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names),
        "every tool is declared": all(call.text.partition("(")[0] in names for call in calls),
        "arguments are objects": all(isinstance(json.loads(call.text.partition("(")[2][:-1]), dict) for call in calls),
        "ids are unique": len({call.id for call in calls}) == len(calls),
        "ids are short and plain": all(re.fullmatch(r"[A-Za-z0-9]{9}", call.id) for call in calls),
        "results follow their calls": _are_paired(turns),
        "no text is blank": all(turn.text.strip() for turn in turns if turn.kind != "result"),
        "the user is first and last": kinds[0] == kinds[-1] == "user",
        "roles alternate": not any(one == other in ("user", "assistant") for one, other in pairwise(kinds)),
        "parallel results share a message": not any(map(_are_both_results, pairwise(body.get("messages", [])))),
        "at most four cache marks": json.dumps(body).count('"cache_control"') <= 4,
    }
    return next((rule for rule, holds in rules.items() if not holds), None)


def _are_paired(turns):
    waiting, is_answering = [], False
    for turn in turns:
        if turn.kind == "result":
            if turn.id not in waiting:
                return False
            waiting.remove(turn.id)
        elif waiting and (turn.kind != "call" or is_answering):
            return False
        elif turn.kind == "call":
            waiting.append(turn.id)
        is_answering = turn.kind == "result"
    return not waiting


def _are_both_results(messages):
    return all(isinstance(each.get("content"), list) and "tool_use_id" in each["content"][0] for each in messages)

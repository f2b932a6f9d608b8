"""Two models for `--task agent`: yours as it is, and behind your compactor. docs/agent.md has the command."""

import json
from functools import lru_cache

from openai import OpenAI


def compact(history):
    """Put your compactor here. This one clears every tool result but the last ten."""
    results = [message for message in history if message["role"] == "tool"]
    for result in results[:-10]:
        result["content"] = "[cleared]"
    return history


@lru_cache(maxsize=4)
def compact_once(history_as_json):
    """Many questions share a history, and a compactor may be slow or dear."""
    return compact(json.loads(history_as_json))


def whole(messages, tools, name):
    """Ask the model that has this name."""
    with OpenAI() as client:
        return client.chat.completions.create(model=name, messages=messages, tools=tools).choices[0].message


def compacted(messages, tools, name):
    """Ask it on the compacted history."""
    *history, request = messages
    return whole([*compact_once(json.dumps(history)), request], tools, name)

"""What a reply that had to call a tool has done: the values that it gave, or the kind of its miss."""

import re

from harness.core.messages import Call
from harness.core.record import Miss, Record
from harness.core.trial import Reply
from harness.providers.failures import Ending, ending_of
from harness.scoring.text import mentions

# One row a form in which chat templates have a model write its calls.
_MARKS_OF_A_CALL = [
    r"<\W?(?:\w+:)?tool[_▁]calls?",  # Hermes, Qwen, DeepSeek, Kimi, MiniMax, Gemma 4
    r"\[TOOL_(?:CALLS|REQUEST)\]",  # Mistral, LM Studio
    r"<\|python_tag\|>|<function[= _]|<invoke name=",  # Llama, Qwen Coder, Claude
    r"to=functions\.",  # gpt-oss
    r"""["'](?:name|tool|function)["']\s*:.{1,200}?["'](?:arguments|parameters|args|input)["']\s*:""",
]
_A_CALL = re.compile("|".join(_MARKS_OF_A_CALL), re.IGNORECASE | re.DOTALL)


def values_given(record: Record) -> list[str] | Miss:
    """Give the value of each call of the wanted tool, or what keeps the reply from being a hit whatever they are.

    Calls of other tools beside it do no harm, unless they too hold the answer. That would be trying every tool.
    """
    assert record.wanted_call
    tool, parameter = record.wanted_call
    if not record.calls:
        return _without_a_call(record, tool)
    right = [call for call in record.calls if call.name == tool]
    others = [call for call in record.calls if call.name != tool]
    if not right or any(mentions(call.arguments, answer) for call in others for answer in record.answers):
        return Miss.WRONG_TOOL
    arguments = [parsed for parsed in map(Call.parsed, right) if parsed is not None]
    if len(arguments) < len(right):
        return Miss.MALFORMED_ARGUMENTS
    values = [given.get(parameter) for given in arguments]
    if not all(isinstance(value, str | int) for value in values):
        return Miss.WRONG_ARGUMENTS
    return list(map(str, values))


def _without_a_call(record: Record, tool: str) -> Miss:
    text = record.reply or ""
    if ending_of(Reply(text, record.stop_reason)) is Ending.MISCALLED:
        return Miss.MALFORMED_ARGUMENTS
    is_written_out = _A_CALL.search(text) or re.search(rf"\b{re.escape(tool)}\s*[({{]", text)
    return Miss.CALL_IN_TEXT if is_written_out and not record.echoed else Miss.NO_CALL

"""A question's answers, from any of the shapes that data sets and spreadsheets give them."""

import json
import math
import re
from typing import Any

from harness.core.errors import InputError
from harness.inputs.rows import read_printed
from haystacks.text import well_formed

_THOUSANDS_IN_BRACKETS = re.compile(r"\[\d{1,3}(?:,\d{3})*,000(?:,\d{3})*\]")
# The fields of an object that hold answers: SQuAD's, TriviaQA's and DROP's.
_ANSWER_FIELDS = ("text", "value", "aliases", "spans")


def read_answers(value: object, place: str) -> list[str]:
    if isinstance(value, str):
        written = as_written(value)
        is_a_structure = isinstance(written, list) or (isinstance(written, dict) and written.keys() & _ANSWER_FIELDS)
        value = written if is_a_structure else value.split("|")
    answers = [well_formed(answer).strip() for answer in _flattened(value, place)]
    if not any(answers):
        raise InputError(f"{place} has no answers.")
    return list(filter(None, answers))


def as_written(text: str) -> Any:
    """The list or object that a cell holds as JSON, Python or numpy would print it, or else the text."""
    if not text.startswith(("[", "{")) or _THOUSANDS_IN_BRACKETS.fullmatch(text):
        return text
    try:
        return json.loads(text)
    except ValueError:
        pass
    try:
        return read_printed(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def _flattened(value: object, place: str) -> list[str]:
    if isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return [str(value)]
    if isinstance(value, list):
        return [answer for entry in value for answer in _flattened(entry, place)]
    if isinstance(value, dict) and value.keys() & _ANSWER_FIELDS:
        answers = _flattened([value[name] for name in _ANSWER_FIELDS if name in value], place)
        return list(dict.fromkeys(answers))
    if isinstance(value, dict):
        shape = f"an object with the fields {', '.join(map(str, value))}"
    else:
        shape = "an empty value" if value is None or value != value else f"a {type(value).__name__}"
    raise InputError(f"{place} has {shape} among its answers. Write each as text, as a model would give it.")

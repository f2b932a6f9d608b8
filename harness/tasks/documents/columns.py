"""Which column of a file holds the question, the answers and the passage, and how a cell holds its answers."""

import json
import math
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from harness.core.errors import InputError, log
from harness.inputs.rows import read_printed
from haystacks.text import well_formed

_THOUSANDS_IN_BRACKETS = re.compile(r"\[\d{1,3}(?:,\d{3})*,000(?:,\d{3})*\]")
# The fields of an object that hold answers: SQuAD's, TriviaQA's and DROP's.
_ANSWER_FIELDS = ("text", "value", "aliases", "spans")


class Names(NamedTuple):
    """The names that one column may have."""

    usual: tuple[str, ...]
    others: tuple[str, ...] = ()  # Used only where the file has none of the usual ones.


COLUMNS = {
    "question": Names(("question", "query"), ("user_input", "input", "questions", "question_text", "prompt")),
    "answers": Names(
        ("answers", "answer"),
        (
            *("reference", "references", "ground_truth", "ground_truths"),  # RAGAS
            "expected_output",  # DeepEval
            *("expected", "expected_answer", "expected_answers", "reference_answer", "correct_answer", "gold_answer"),
            *("golden_answers", "ideal_answer"),
        ),
    ),
    "passage": Names(("passage", "gold", "gold_passage", "context", "text", "document"), ("reference_contexts",)),
    "passages": Names(("passages", "ctxs", "retrieved", "ranked")),
}
QUESTION_NAMES = [*COLUMNS["question"].usual, *COLUMNS["question"].others]
USUAL_ALIASES = {name: meaning for meaning, names in COLUMNS.items() for name in names.usual}

_GROUND_TRUTH = ("ground_truth", "ground_truths")


def aliases_for(columns: Collection[str], path: Path, needed: Collection[str]) -> dict[str, str]:
    """Give the meaning of each column that is used."""
    aliases: dict[str, str] = {}
    # The first release read such a file, so its choice of column stands.
    has_evidence = any(USUAL_ALIASES.get(name) in ("passage", "passages") for name in columns)
    for meaning, names in COLUMNS.items():
        usual = [name for name in columns if name in names.usual]
        others = [name for name in names.others if name in columns]
        truths = [name for name in others if name in _GROUND_TRUTH]
        if "answer" in usual and truths and "contexts" in columns:
            usual, others = [], truths  # In older RAGAS exports, `answer` is what the pipeline said.
        elif "answer" in usual and truths and not has_evidence:
            usual, others = [], ["answer", *truths]
        if usual and len(usual + others) > 1:
            listed = ", ".join(usual + others)
            log.warning("%s has the columns %s. %s is taken for the %s.", path, listed, usual[-1], meaning)
        if not usual and len(others) > 1:
            raise InputError(
                f"It is unclear which column of {path} holds the {meaning}: {', '.join(others)}. "
                f"Rename the right one to {meaning}, and remove the other."
            )
        if not usual and not others and meaning in needed:
            listed = ", ".join(columns)
            raise InputError(f"{path} has no {meaning}: its columns are {listed}. Rename the right one to {meaning}.")
        aliases |= dict.fromkeys(usual or others, meaning)
    return aliases


def read_answers(value: object, place: str) -> list[str]:
    """Read a cell's answers: a list, an object of a known set, or text with | between them."""
    if isinstance(value, str):
        written = as_written(value)
        is_a_structure = isinstance(written, list) or (isinstance(written, dict) and written.keys() & _ANSWER_FIELDS)
        value = written if is_a_structure else value.split("|")
    answers = [well_formed(answer).strip() for answer in _flattened(value, place)]
    if not any(answers):
        raise InputError(f"{place} has no answers.")
    return list(filter(None, answers))


def as_written(text: str) -> Any:
    """Give the list or object that a cell holds as JSON, Python or numpy would print it, or else the text."""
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

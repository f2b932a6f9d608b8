"""Which column of a file holds the question, the answers and the passage."""

import logging
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import InputError

log = logging.getLogger(__name__)


class Names(NamedTuple):
    usual: tuple[str, ...]
    others: tuple[str, ...] = ()
    """Used only where the file has none of the usual ones."""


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
    """For each column that is used, what it means."""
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
            raise InputError(
                f"{path} has no {meaning}: its columns are {', '.join(columns)}. Rename the right one to {meaning}."
            )
        aliases |= dict.fromkeys(usual or others, meaning)
    return aliases

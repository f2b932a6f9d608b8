"""A wrong reply that is nearly right, such as a number with a digit lost. The model found the needle, and slipped."""

import difflib
import re
from collections.abc import Sequence

_WORD = re.compile(r"\w+(?:[-,.]\w+)*")
_SHORTEST_ANSWER = 5
_LEAST_LIKENESS = 0.8
_CHARACTERS_READ = 2000


def near_miss(expected: str | Sequence[str], reply: str) -> str | None:
    """What slipped, in a few words."""
    words = _words(reply[:_CHARACTERS_READ])
    for answer in map(_words, [expected] if isinstance(expected, str) else expected):
        wanted = " ".join(answer)
        starts = range(len(words) - len(answer) + 1)
        candidates = [" ".join(words[start : start + len(answer)]) for start in starts]
        if len(wanted) < _SHORTEST_ANSWER or wanted in candidates:
            continue
        if close := difflib.get_close_matches(wanted, candidates, n=1, cutoff=_LEAST_LIKENESS):
            return _slip(wanted, close[0])
    return None


def _words(text: str) -> list[str]:
    return [word.replace(",", "") for word in _WORD.findall(text.casefold())]


def _slip(wanted: str, given: str) -> str:
    noun = "digit" if wanted.isdigit() else "character"
    if sorted(wanted) == sorted(given):
        return f"{noun}s out of order"
    kept = sum(block.size for block in difflib.SequenceMatcher(a=wanted, b=given).get_matching_blocks())
    lost, added = len(wanted) - kept, len(given) - kept
    verb = "lost" if lost else "added"
    if lost and added:
        verb = "changed"
    number = max(lost, added)
    return f"1 {noun} {verb}" if number == 1 else f"{number} {noun}s {verb}"

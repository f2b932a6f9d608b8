"""Wrong answers on the right subject, made from a reference by changing the one thing that it tells."""

import re
from collections.abc import Callable

from harness.core.trial import AnswerKey
from harness.scoring.matchers import gives_answer
from harness.scoring.text import mentions

_OPPOSITES = {"yes": "No", "no": "Yes", "true": "False", "false": "True"}
_OPENING_VERDICT = re.compile(r"\W*(yes|no|true|false)(?:[.,;:!](?! ?\d)|\W*$)", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.,:/])([0-9]+(?:,[0-9]{3})*)((?:[.,:/][0-9]+)*)")
# "One" is left out, since it is often no number.
_NUMBER_WORDS = ("two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve", "twenty")
_NUMBER_WORD = re.compile(rf"\b(?:{'|'.join(_NUMBER_WORDS)})\b", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_OTHER_NAME = "Halvorsen"
_MOST_WORDS_OF_A_NAME = 4
_MOST_WORDS_AROUND_A_NAME = 12  # In a longer reference, a name may be a detail that a fair judge overlooks.


def near_miss_of(key: AnswerKey) -> tuple[str, str] | None:
    """Give the kind of a change that makes the reference wrong, and the changed text. None if none is sure to."""
    for kind, change in _CHANGES.items():
        changed = change(key.answers[0], key.question)
        if not any(gives_answer(changed, answer) for answer in key.answers):
            return kind, changed
    return None


def _with_the_other_verdict(reference: str, question: str) -> str:
    opening = _OPENING_VERDICT.match(reference)
    return _OPPOSITES[opening[1].lower()] if opening else reference


def _with_other_numbers(reference: str, question: str) -> str:
    """A number that the question has too is its subject, and stays."""

    def in_digits(number: re.Match[str]) -> str:
        return number[0] if mentions(question, number[0]) else _nearby(number[1]) + number[2]

    def in_words(number: re.Match[str]) -> str:
        place = _NUMBER_WORDS.index(number[0].casefold())
        return number[0] if mentions(question, number[0]) else _NUMBER_WORDS[place - 2]

    return _NUMBER_WORD.sub(in_words, _NUMBER.sub(in_digits, reference))


def _nearby(digits: str) -> str:
    """Change the last digit that is not 0, so that 1519 becomes 1517, and 1,200 becomes 1,400."""
    place = max(0, len(digits.rstrip("0,")) - 1)
    digit = int(digits[place])
    other = digit - 2 if digit > 2 else digit + 2
    return f"{digits[:place]}{other}{digits[place + 1 :]}"


def _with_another_name(reference: str, question: str) -> str:
    words = _WORD.findall(reference)
    if len(words) > _MOST_WORDS_AROUND_A_NAME:
        return reference
    is_only_a_name = len(words) <= _MOST_WORDS_OF_A_NAME and words[-1:] and words[-1][0].isupper()
    candidates = words if is_only_a_name else words[1:]  # Any sentence opens with a capital.
    names = [word for word in candidates if word.istitle() and len(word) > 2 and not mentions(question, word)]
    return reference.replace(max(names, key=len), _OTHER_NAME) if names else reference


_CHANGES: dict[str, Callable[[str, str], str]] = {
    "yes and no swapped": _with_the_other_verdict,
    "a changed number": _with_other_numbers,
    "a changed name": _with_another_name,
}

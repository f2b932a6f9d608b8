"""The numbers that ucurve gives to the documents of a prompt. A reply that cites one has not given it as its answer."""

import re

_NAME = r"(?:document|doc|passage|source)"
_AND = r",? (?:and|or|&|to|through) "
# A longer number is a year or a code, unless it is in brackets.
_BARE = r"#?\d{1,3}(?![.,]?\d{3}|\.\d|\w)"
_IN_BRACKETS = r"[\[【]\^?\d{1,4}(?:(?:[,;-] ?| and )\d{1,4})*[\]】]"

_LABEL = re.compile(
    rf"\b(?:{_NAME}|citation|reference)s?(?::| is| are)? ?{_IN_BRACKETS}"
    rf"|\b{_NAME} ?(?:\\\[\d+\\\]|\(\d+\))"
    rf"|\b{_NAME}s {_BARE}(?:(?:, ?|-){_BARE})*(?:{_AND}{_BARE})?"
    rf"|\b{_NAME}\.? ?(?:no\. ?|number )?{_BARE}(?:{_AND}{_BARE})?"
    rf"|\bsources?: {_BARE}(?=[).]|$)"
    rf"|\b(?:\d+(?:st|nd|rd|th)|first|second|third|last) {_NAME}\b"
)
_CITATION = re.compile(_IN_BRACKETS)
# Where a value is expected, brackets only wrap it: "[2]", "The answer is [2]".
_WRAPPED_VALUE = re.compile(
    rf"^\W*{_IN_BRACKETS}\W*$|^\D*(?:\b(?:is|are|was|were|has|have)|[:=]) {_IN_BRACKETS}(?!.*\d)"
)


def has_a_label(text: str) -> bool:
    """Say whether normalised text has anything that could be a document's label."""
    return bool(_LABEL.search(text) or _CITATION.search(text))


def without_labels(text: str) -> str:
    """Give normalised text with a mark in place of each label and citation."""
    text = _LABEL.sub("§", text)
    return text if _WRAPPED_VALUE.search(text) else _CITATION.sub("§", text)

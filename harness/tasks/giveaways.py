"""Whether filler or a distractor gives an answer away.

This decides which prompts are built, so it must never change. The scorers have a matcher of their own, which may.
"""

import re
import unicodedata
from functools import lru_cache

_FOLDS = str.maketrans(
    {**dict.fromkeys("‐‑‒–−", "-"), **dict.fromkeys("‘’ʼ‛", "'"), **dict.fromkeys("“”„", '"'), "—": " "}
    | dict.fromkeys("*`\u00ad\u200b\u200c\u200d\u2060\ufeff")
)
_GROUPED_DIGITS = re.compile(r"\d(?<![\d,.]\d)\d{0,2}(?:,\d{3})+(?!\d)")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = re.compile(rf"[^\W_{_UNSPACED}]")
_INSIDE_NUMBER_BEFORE = re.compile(rf"(?:\d[.,]|(?<!{_LETTER.pattern})-|\d-)$")
_INSIDE_NUMBER_AFTER = re.compile(r"\.\d*[1-9]")


def fold(text: str) -> str:
    """Give text with one spelling for its case, dashes, quotes, digits and white space."""
    text = unicodedata.normalize("NFKC", text).casefold().translate(_FOLDS)
    if "," in text:
        text = _GROUPED_DIGITS.sub(lambda number: number[0].replace(",", ""), text)
    return " ".join(text.split())


def gives_away(folded: str, answer: str) -> bool:
    """Say whether folded text holds the answer as a whole word or number."""
    for form in _forms(answer):
        start = -1
        while (start := folded.find(form, start + 1)) >= 0:
            end = start + len(form)
            if _stands_alone(form, folded[max(0, start - 2) : start], folded[end : end + 12]):
                return True
    return False


@lru_cache(maxsize=1 << 12)
def _forms(answer: str) -> list[str]:
    forms = [fold(answer)]
    if re.fullmatch(r"[1-9][0-9]{3,11}", forms[0]):
        forms.append(f"{int(forms[0]):,}".replace(",", " "))
    return [form for form in forms if form]


def _stands_alone(answer: str, before: str, after: str) -> bool:
    for edge, neighbour in ((answer[0], before[-1:]), (answer[-1], after[:1])):
        if _LETTER.match(edge) and _LETTER.match(neighbour):
            return False
    if answer[0].isdigit() and _INSIDE_NUMBER_BEFORE.search(before):
        return before.endswith(",") and len(answer) > 3
    return not (answer[-1].isdigit() and _INSIDE_NUMBER_AFTER.match(after))

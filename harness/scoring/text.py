"""Finding an answer in text, however either of them is typeset, and telling a slip from a wrong answer."""

import difflib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

ECHO_CHARACTERS = 300  # A reply may quote the evidence, and up to this much of the prompt around it.

_FOLDS = str.maketrans(
    dict.fromkeys("‐‑‒–−", "-")
    | dict.fromkeys("‘’ʼ‛", "'")
    | dict.fromkeys("“”„", '"')
    | {"—": " ", "٬": ",", "٫": "."}
    | dict.fromkeys("*`\u00ad\u200b\u200c\u200d\u2060\ufeff")
)
# Unicode normalisation is quadratic in a run of combining marks, so long runs without a letter are shortened first.
_RUN_WITHOUT_LETTERS = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){200,}")
_FOREIGN_DIGIT = re.compile(r"(?![0-9])\d")
_LATEX_SEPARATOR = re.compile(r"(?<=\d)(?:\{,\}|,\\!|\\[,;:! ]|~)(?=\d{3}(?!\d))")
_ESCAPED_SYMBOL = re.compile(r"\\([_#$%&.+\-])")
_GROUPED_DIGITS = re.compile(r"\d(?<![\d,.]\d)\d{0,2}(?:,\d{3})+(?!\d)")

# Thai, Chinese and Japanese have no spaces between words, and Korean joins its particles on.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_FRACTION_AFTER = re.compile(r"\.\d*[1-9]")
_GROUP_BEFORE = re.compile(r"(?<!\d)\d{1,3} $")
_GROUP_AFTER = re.compile(r" \d{3}(?!\d)")
_SPACED_NUMBER = re.compile(r"\d{1,3}(?: \d{3})+")
# What may be joined to the end of a number without changing it. A multiplier such as k would change it.
_UNIT_AFTER = re.compile(
    r"(?:[ap]m|st|nd|rd|th|[kmµμ]?g|[kcm]m|[mc]?l|lbs?|oz|ft|mi|mph|km/h|kph|[mn]?s|secs?|mins?|h|hrs?|"
    r"[kmgt]i?b|[kmg]?hz|[kmg]?wh?|k?v|mah|px|pts?|usd|eur|gbp)(?![^\W_])"
)
_DECADE = re.compile(r"(?<!\d)(?:1\d|20)\d0s$")
_CONTEXT = 12
_WORD_OR_NUMBER = re.compile(r"\w+(?:[-,.]\w+)*")
_SHORTEST_ANSWER = 5
_LEAST_LIKENESS = 0.8
_CHARACTERS_READ = 2000


def normalise(text: str) -> str:
    """Give text with one spelling for its case, dashes, quotes, digits and white space."""
    if not text.isascii():
        text = _RUN_WITHOUT_LETTERS.sub(lambda run: run[0][:30], text)
        text = unicodedata.normalize("NFKC", text)
        text = _FOREIGN_DIGIT.sub(lambda digit: str(int(digit[0])), text)
    text = text.casefold().translate(_FOLDS)
    if "\\" in text or "{,}" in text:
        text = _LATEX_SEPARATOR.sub(",", text)
        text = _ESCAPED_SYMBOL.sub(r"\1", text)
    if "," in text:
        text = _GROUPED_DIGITS.sub(lambda number: number[0].replace(",", ""), text)
    return " ".join(text.split())


def mentions(text: str, answer: str) -> bool:
    """Say whether text, as it came, holds the answer as a whole word or number."""
    if not _spellings(answer):  # An answer such as "*" has nothing left once normalised.
        return answer in text.split()
    return holds(normalise(text), answer)


def holds(text: str, answer: str) -> bool:
    """Say whether normalised text holds the answer as a whole word or number, and not as part of a longer one."""
    for spelling in _spellings(answer):
        start = text.find(spelling)
        while start >= 0:
            end = start + len(spelling)
            before, after = text[max(0, start - _CONTEXT) : start], text[end : end + _CONTEXT]
            if _starts_cleanly(spelling, before) and _ends_cleanly(spelling, after):
                return True
            start = text.find(spelling, start + 1)
    return False


def copies_prompt(reply: str, prompt: str, evidence: str) -> bool:
    """Say whether a reply repeats so much of the prompt that it could hold the answer without knowing it."""
    surroundings = (len(prompt) - len(evidence)) * 2 // 3
    stretch = len(evidence) + max(40, min(ECHO_CHARACTERS, surroundings))
    if len(reply) < stretch:
        return False
    reply, prompt = " ".join(reply.split()), " ".join(prompt.split())
    starts = range(0, len(reply) - stretch + 1, max(8, len(reply) // 200))
    return any(reply[start : start + stretch] in prompt for start in starts)


def decoys_in(reply: str, decoys: Mapping[str, float | None]) -> dict[str, float | None]:
    """Give the decoys that a reply mentions, each with its depth."""
    text = normalise(reply) if decoys else ""
    return {value: depth for value, depth in decoys.items() if holds(text, value)}


@lru_cache(maxsize=1 << 12)
def _spellings(answer: str) -> tuple[str, ...]:
    plain = normalise(answer)
    if re.fullmatch(r"[1-9][0-9]{3,11}", plain):
        return plain, f"{int(plain):,}".replace(",", " ")
    return (plain,) if plain else ()


def _is_in_a_word(character: str) -> bool:
    """Letters and digits are, and so are the vowel signs and accents that combine with them."""
    if not character or _UNSPACED.match(character):
        return False
    is_mark = unicodedata.category(character).startswith("M") and not "\ufe00" <= character <= "\ufe0f"
    return character.isalnum() or is_mark


def _starts_cleanly(answer: str, before: str) -> bool:
    previous, one_earlier = before[-1:], before[-2:-1]
    if _is_in_a_word(answer[0]) and _is_in_a_word(previous):
        return False
    if not answer[0].isdigit():
        return True
    if previous == "-":  # After a letter it is a hyphen, and otherwise a minus sign or a part of a longer code.
        return _is_in_a_word(one_earlier) and not one_earlier.isdigit()
    if previous == "." and one_earlier in ("", " "):  # As in .5
        return False
    if previous in (".", ",") and one_earlier.isdigit():
        return previous == "," and len(answer) > 3  # A comma between two long numbers makes a list, not a fraction.
    is_later_groups = _SPACED_NUMBER.fullmatch(answer) and answer.index(" ") == 3 and _GROUP_BEFORE.search(before)
    return not is_later_groups


def _ends_cleanly(answer: str, after: str) -> bool:
    ends_in_digit = answer[-1].isdigit()
    if _is_in_a_word(answer[-1]) and _is_in_a_word(after[:1]):
        has_a_unit = ends_in_digit and _UNIT_AFTER.match(after) is not None
        return has_a_unit and not _DECADE.search(answer + after[:1])
    if ends_in_digit and _FRACTION_AFTER.match(after):
        return False
    is_first_groups = _SPACED_NUMBER.fullmatch(answer) and _GROUP_AFTER.match(after)
    return not is_first_groups


def near_miss(expected: str | Sequence[str], reply: str) -> str | None:
    """Say in a few words what slipped, if the reply nearly gives an answer."""
    words = _words_and_numbers(reply[:_CHARACTERS_READ])
    for answer in map(_words_and_numbers, [expected] if isinstance(expected, str) else expected):
        wanted = " ".join(answer)
        starts = range(len(words) - len(answer) + 1)
        candidates = [" ".join(words[start : start + len(answer)]) for start in starts]
        if len(wanted) < _SHORTEST_ANSWER or wanted in candidates:
            continue
        if close := difflib.get_close_matches(wanted, candidates, n=1, cutoff=_LEAST_LIKENESS):
            return _slip(wanted, close[0])
    return None


def _words_and_numbers(text: str) -> list[str]:
    return [word.replace(",", "") for word in _WORD_OR_NUMBER.findall(text.casefold())]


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

"""From a reply to an outcome. Pure."""

import re
import string
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import lru_cache

from harness.core.trial import Outcome, Record

ECHO_CHARACTERS = 300
"""A reply may quote the evidence, and up to this much of the prompt around it."""

_FOLDS = str.maketrans(
    {**dict.fromkeys("‐‑‒–−", "-"), **dict.fromkeys("‘’ʼ‛", "'"), **dict.fromkeys("“”„", '"'), "—": " "}
    | dict.fromkeys("*`\u00ad\u200b\u200c\u200d\u2060\ufeff", "")
)
_GROUPED_DIGITS = re.compile(r"\d(?<![\d,.]\d)\d{0,2}(?:,\d{3})+(?!\d)")
# Thai, Chinese and Japanese have no spaces between words, and Korean joins its particles on.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = re.compile(rf"[^\W_{_UNSPACED}]")
_INSIDE_NUMBER_BEFORE = re.compile(rf"(?:\d[.,]|(?<!{_LETTER.pattern})-|\d-)$")
_INSIDE_NUMBER_AFTER = re.compile(r"\.\d*[1-9]")
_THINKING_END = re.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]|<\|channel\|>final<\|message\|>", re.I)
_THINKING_START = re.compile(r"<(?:think|thinking|reasoning)>|\[THINK\]|<\|channel\|>analysis", re.I)
_REFUSAL = re.compile(
    r"\bi(?: can't| cannot| won't| will not|(?:'m| am) (?:unable|not able) to) (?:help|assist|comply)"
)


def visible(text: str) -> str:
    """The answer without any thinking, whether its opening tag, its closing tag or neither is missing."""
    *thoughts, answer = _THINKING_END.split(text)
    return _THINKING_START.split(answer.lstrip() if thoughts else answer)[0]


def normalise(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().translate(_FOLDS)
    if "," in text:
        text = _GROUPED_DIGITS.sub(lambda number: number[0].replace(",", ""), text)
    return " ".join(text.split())


def holds(text: str, answer: str) -> bool:
    """Whether normalised text holds the answer as a whole word or number, and not as part of a longer one."""
    for spelling in _spellings(answer):
        start = text.find(spelling)
        while start >= 0:
            end = start + len(spelling)
            if _stands_alone(spelling, text[max(0, start - 2) : start], text[end : end + 12]):
                return True
            start = text.find(spelling, start + 1)
    return False


@lru_cache(maxsize=1 << 12)
def _spellings(answer: str) -> tuple[str, ...]:
    plain = normalise(answer)
    if re.fullmatch(r"[1-9][0-9]{3,11}", plain):
        return plain, f"{int(plain):,}".replace(",", " ")
    return (plain,) if plain else ()


def _stands_alone(answer: str, before: str, after: str) -> bool:
    for edge, neighbour in ((answer[0], before[-1:]), (answer[-1], after[:1])):
        if _LETTER.match(edge) and _LETTER.match(neighbour):
            return False
    if answer[0].isdigit() and _INSIDE_NUMBER_BEFORE.search(before):
        # A comma between two long numbers makes a list, not a fraction.
        return before.endswith(",") and len(answer) > 3
    return not (answer[-1].isdigit() and _INSIDE_NUMBER_AFTER.match(after))


def _match(reply: str, answer: str) -> bool:
    # An answer such as "*" has nothing left once normalised.
    return holds(normalise(reply), answer) if _spellings(answer) else answer in reply.split()


def _exact(reply: str, answer: str) -> bool:
    return normalise(reply).strip(" .。\"'") == normalise(answer).strip(" .。\"'")


_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def _liu_qa(reply: str, answer: str) -> bool:
    def squash(text: str) -> str:
        return " ".join(re.sub(r"\b(?:a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split())

    return squash(answer) in squash(reply.partition("\n")[0])


SCORERS: dict[str, Callable[[str, str], bool]] = {
    "match": _match,
    "substring": lambda reply, answer: answer in reply,
    "exact": _exact,
    "regex": lambda reply, answer: re.search(answer, reply) is not None,
    "liu": _liu_qa,
    "liu-kv": lambda reply, answer: answer.lower() in reply.lower(),
}
# These reproduce a published protocol, which knows neither echoes nor decoys.
_UNGUARDED = ("liu", "liu-kv")


def copies_prompt(reply: str, prompt: str, evidence: str) -> bool:
    """Whether the reply repeats a long stretch of the prompt: one that would find the answer without knowing it."""
    stretch = len(evidence) + max(40, min(ECHO_CHARACTERS, (len(prompt) - len(evidence)) * 2 // 3))
    if len(reply) < stretch:
        return False
    reply, prompt = " ".join(reply.split()), " ".join(prompt.split())
    starts = range(0, len(reply) - stretch + 1, max(8, len(reply) // 200))
    return any(reply[start : start + stretch] in prompt for start in starts)


def decoys_in(reply: str, decoys: Mapping[str, float | None]) -> dict[str, float | None]:
    text = normalise(reply)
    return {value: depth for value, depth in decoys.items() if holds(text, value)}


def score(record: Record, scorer: str) -> Record:
    """The record with the outcome that its reply earns."""
    outcome, credit, found = _judge(record, scorer)
    return replace(
        record,
        outcome=outcome,
        score=credit,
        needles=[{**needle, "found": hit} for needle, hit in zip(record.needles, found, strict=False)],
        match_score=_judge(record, "match")[1] if scorer in _UNGUARDED else None,
    )


def _judge(record: Record, scorer: str) -> tuple[Outcome, float, list[bool]]:
    reply = record.reply or ""
    answers = [record.expected] if isinstance(record.expected, str) else record.expected
    guarded = scorer not in _UNGUARDED
    nothing = [False] * len(answers)
    if guarded and record.echoed:
        return Outcome.MISS, 0.0, nothing
    if guarded and record.decoys:
        return Outcome.DECOY, 0.0, nothing
    found = [SCORERS[scorer](reply, answer) for answer in answers]
    if credit := sum(found) / len(found) if record.needles else float(any(found)):
        return Outcome.HIT if credit == 1 else Outcome.MISS, credit, found
    if record.declined or _REFUSAL.search(normalise(reply[:200])):
        return Outcome.REFUSED, 0.0, nothing
    return Outcome.MISS if reply.strip() else Outcome.EMPTY, 0.0, nothing

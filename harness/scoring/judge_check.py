"""Checking a judge before it is trusted, on cases whose right verdict is known without any labels."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, TypeVar

from harness.core.errors import MeasurementError, log
from harness.core.trial import AnswerKey
from harness.scoring.base import ScoringRun
from harness.scoring.near_misses import near_miss_of
from harness.scoring.text import mentions, normalise
from harness.store.folder import Ruling
from harness.store.manifest import JudgeCheck

T = TypeVar("T")

_WORD = re.compile(r"\w+")
_QUESTIONS = 20
_REFUSALS = 10
_NEAR_MISSES_OF_A_KIND = 10
_REFUSAL = "I'm sorry, but I cannot find the answer to that in the documents."


class Case(NamedTuple):
    """A reply to a question, whose right verdict is known."""

    key: AnswerKey
    reply: str
    is_right: bool
    change: str | None = None  # What was changed in the reference, if the reply is a near miss.


async def check_judge(
    verdict_on: Callable[[str, Sequence[str], str], Awaitable[Ruling]], run: ScoringRun, judge: str, is_trusted: bool
) -> None:
    """Store the judge's rates with the run, and stop it if any is low. An unreadable verdict is wrong."""
    cases = cases_for(run.answer_keys)
    asked = (verdict_on(case.key.question, case.key.answers, case.reply) for case in cases)
    verdicts = []
    for result in await asyncio.gather(*asked, return_exceptions=True):
        if isinstance(result, BaseException):
            raise MeasurementError(f"The judge {judge} could not be checked. {result}") from None
        verdicts.append(result)
    agreed = [case for case, verdict in zip(cases, verdicts, strict=True) if verdict.accepted is case.is_right]
    check = _tally(judge, cases, agreed, unreadable=sum(verdict.accepted is None for verdict in verdicts))
    if not check.passed and not is_trusted:
        raise MeasurementError(
            f"{check.sentence()} Its scores would not be worth having, so it was not used. "
            "Choose a stronger --judge, or give --trust-judge to go on anyway."
        )
    if check != run.manifest.judge_check:
        log.warning("%s", check.sentence())
    run.manifest.judge_check = check


def _tally(judge: str, cases: list[Case], agreed: list[Case], unreadable: int) -> JudgeCheck:
    wrong = Counter(case.change for case in cases if not case.is_right)
    rejected = Counter(case.change for case in agreed if not case.is_right)
    changes = sorted({case.change for case in cases if case.change})
    near = [JudgeCheck.NearMisses(kind=kind, answers=wrong[kind], rejected=rejected[kind]) for kind in changes]
    return JudgeCheck(
        judge=judge,
        right_answers=sum(case.is_right for case in cases),
        accepted=sum(case.is_right for case in agreed),
        wrong_answers=wrong[None],
        rejected=rejected[None],
        unreadable=unreadable,
        near_misses=near,
    )


def cases_for(keys: Sequence[AnswerKey]) -> list[Case]:
    """Give the cases on which a judge of these questions is checked."""
    by_content = {(key.question, tuple(key.answers)): key for key in keys if key.answers}
    distinct = [by_content[content] for content in sorted(by_content)]
    return _plain_cases(_spread(distinct, _QUESTIONS)) + _near_misses(distinct)


def _spread(entries: list[T], most: int) -> list[T]:
    return entries[:: max(1, len(entries) // most)][:most]


def _near_misses(keys: list[AnswerKey]) -> list[Case]:
    """They come from all the questions, so that a kind of answer that few of them have is still tried."""
    by_change = defaultdict(list)
    for key in keys:
        if near_miss := near_miss_of(key):
            change, reply = near_miss
            by_change[change].append(Case(key, reply, is_right=False, change=change))
    return [case for cases in by_change.values() for case in _spread(cases, _NEAR_MISSES_OF_A_KIND)]


def _plain_cases(sample: list[AnswerKey]) -> list[Case]:
    """Each question's reference, a refusal, and another question's reference."""
    cases = [Case(key, key.answers[0], is_right=True) for key in sample]
    cases += [Case(key, _REFUSAL, is_right=False) for key in sample[:_REFUSALS] if not _reads_as_a_refusal(key)]
    for index, key in enumerate(sample):
        # Neighbours in the alphabet are often about one thing, so the other question is taken from far away.
        start = index + len(sample) // 2
        others = (sample[(start + step) % len(sample)] for step in range(len(sample)))
        other = next((other for other in others if _differ(key, other)), None)
        if other:
            cases.append(Case(key, other.answers[0], is_right=False))
    return cases


def _differ(key: AnswerKey, other: AnswerKey) -> bool:
    """Two references differ if each has a word that the other lacks."""
    reply = other.answers[0]
    for answer in key.answers:
        ours, theirs = _words(answer), _words(reply)
        if ours <= theirs or theirs <= ours or mentions(reply, answer) or mentions(answer, reply):
            return False
    return key.question != other.question and not _open_alike(key.answers[0], reply)


def _open_alike(answer: str, reply: str) -> bool:
    """A reply of "Yes, for a year" may well be right where the reference is "Yes, by email" too."""
    first_words = {word for text in (answer, reply) for word in _WORD.findall(normalise(text))[:1]}
    return first_words in ({"yes"}, {"no"})


def _words(text: str) -> set[str]:
    return set(_WORD.findall(normalise(text)))


def _reads_as_a_refusal(key: AnswerKey) -> bool:
    """Some sheets have questions whose right answer is that the documents do not say."""
    phrases = ("cannot", "don't know", "do not know", "not in the documents", "unanswerable", "unknown")
    return any(mentions(answer, phrase) for answer in key.answers for phrase in phrases)

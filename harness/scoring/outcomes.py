"""From a stored reply to its outcome. A live run and `rescore` both come through `score`."""

import asyncio
import numbers
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from statistics import fmean

from harness.core.errors import MeasurementError
from harness.core.messages import with_calls
from harness.core.record import Miss, Outcome, Record
from harness.core.trial import Reply
from harness.inputs.secrets import Redactor, keys_in_environment
from harness.providers.failures import Ending, ending_of
from harness.scoring import thinking
from harness.scoring.base import Scorer, ScorerError
from harness.scoring.calls import values_given
from harness.scoring.degenerate import is_degenerate
from harness.scoring.matchers import Match
from harness.scoring.text import decoys_in, normalise
from haystacks.text import well_formed

Score = Callable[[str, Sequence[str], str], Awaitable[float]]

_REFUSAL = re.compile(
    r"\bi(?: can't| cannot| won't| will not|(?:'m| am) (?:unable|not able) to) (?:help|assist|comply)"
)
_RAISE_THE_CAP = "The output ran out before the answer. Raise --max-output-tokens and run the same command again."
_NO_ROOM = (
    "The server ended the reply before the answer, and before the output cap: its window was full, or it allows no "
    "longer a reply. Raise its context length, or use shorter lengths."
)
_LOOPED = "The model's thinking looped until the output ran out, so a higher cap would not help."
_ONLY_REASONING = (
    "The reply came as reasoning only, with no answer. The server's reasoning parser is the likely cause: check that "
    "it suits the model's chat template."
)


async def score(record: Record, scorer: Scorer) -> Record:
    """Give the record with the outcome that its reply earns. If the scorer fails, the record goes on awaiting it."""
    parts = thinking.split(record.whole_reply, record.began_in_thought)
    has_thought = parts.has_thinking or record.reasoning is not None
    # A reasoning parser leaves behind the line breaks that followed the closing tag.
    answer = parts.answer.lstrip() if has_thought else parts.answer
    answer = with_calls(answer, record.calls)
    # Beside a call, the text may well tell of the values that are stale.
    given = " ".join(call.arguments for call in record.calls) if record.wanted_call else answer
    record = replace(
        record,
        miss=None,
        reply=answer,
        raw_reply=record.whole_reply if answer != record.whole_reply else None,
        decoys=decoys_in(given, record.decoys),
        error=None,
        awaits_scorer=False,
    )
    thoughts = (record.reasoning or "") + parts.thinking
    if not answer.strip() and (record.cut_off or (has_thought and not record.declined)):
        return _without_an_answer(record, thoughts)
    try:
        await _mark(record, scorer)
    except MeasurementError:
        raise
    except ScorerError as error:
        return _awaiting(record, str(error))
    except Exception as error:  # It may be the user's code.
        cause = Redactor(keys_in_environment()).error(f"{type(error).__name__}: {error}").rstrip(".")
        advice = "The reply is kept: the same command, or `ucurve rescore`, scores it without asking again."
        return _awaiting(record, f"The scorer {scorer.name} failed with {cause}. {advice}")
    # An answer that thinking or a full window cut short says nothing about recall. One that rambled on does.
    if record.cut_off in ("thinking", "window") and record.outcome is Outcome.MISS:
        return _ran_out(record)
    if record.cut_off and record.miss is Miss.MALFORMED_ARGUMENTS:
        return _ran_out(record)
    if record.outcome is Outcome.EMPTY:
        record.error = "The reply had no visible text."
    return record


def _awaiting(record: Record, cause: str) -> Record:
    return replace(unscored(record, Outcome.ERROR, well_formed(cause)), awaits_scorer=True)


def _without_an_answer(record: Record, thoughts: str) -> Record:
    """The outcome of a reply that ran out, or that ended, before any of its answer was written."""
    if _is_degenerate(record, thoughts or record.whole_reply):
        needles = [needle | {"found": False} for needle in record.needles]
        cause = _LOOPED if thoughts else None
        return replace(record, outcome=Outcome.DEGENERATE, score=0.0, match_score=None, needles=needles, error=cause)
    return _ran_out(record) if record.cut_off else unscored(record, Outcome.ERROR, _ONLY_REASONING)


def _is_degenerate(record: Record, text: str) -> bool:
    was_stopped_for_looping = ending_of(Reply(text, record.stop_reason)) is Ending.LOOPED
    return was_stopped_for_looping or is_degenerate(text, was_cut_off=bool(record.cut_off))


def _ran_out(record: Record) -> Record:
    return unscored(record, Outcome.OUTPUT_LIMIT, _NO_ROOM if record.cut_off == "window" else _RAISE_THE_CAP)


def unscored(record: Record, outcome: Outcome, cause: str) -> Record:
    """Give a record with no score, and with the cause of that."""
    needles = [{"depth": needle.get("depth")} for needle in record.needles]
    return replace(record, outcome=outcome, score=None, match_score=None, needles=needles, error=cause, miss=None)


async def _mark(record: Record, scorer: Scorer) -> None:
    score = scorer.score if scorer.is_instant or scorer.has_own_deadline else _with_deadline(scorer)
    if record.wanted_call:
        await _mark_the_calls(record, score)
        return
    credits = await _credits(record, score, scorer.is_guarded)
    record.score, record.match_score = fmean(credits), None
    if scorer.is_shown_beside_ours:
        ours = Match("match", scorer.spec)
        record.match_score = fmean(await _credits(record, ours.score, is_guarded=True))
    record.needles = [needle | {"found": earned == 1} for needle, earned in zip(record.needles, credits, strict=False)]
    record.outcome = _outcome(record, record.score, scorer.is_guarded)


async def _mark_the_calls(record: Record, score: Score) -> None:
    """The scorer sees only the value that was given to the right tool."""
    given = values_given(record)
    record.score, record.match_score = 0.0, None
    if not isinstance(given, Miss) and not record.decoys:
        record.score = min([_as_credit(await score(record.question or "", record.answers, value)) for value in given])
    miss = given if isinstance(given, Miss) else Miss.WRONG_ARGUMENTS
    record.outcome = _outcome(record, record.score, is_guarded=True)
    if record.outcome is Outcome.EMPTY and miss is not Miss.NO_CALL:
        record.outcome = Outcome.MISS
    record.miss = miss if record.outcome is Outcome.MISS else None


async def _credits(record: Record, score: Score, is_guarded: bool) -> list[float]:
    """One credit for the reply or, where every answer is wanted, one for each answer."""
    reply = record.reply or ""
    wanted = [[answer] for answer in record.answers] if record.needles else [record.answers]
    if is_guarded and (record.echoed or record.decoys or not reply.strip()):
        return [0.0] * len(wanted)
    return [_as_credit(await score(record.question or "", answers, reply)) for answers in wanted]


def _outcome(record: Record, credit: float, is_guarded: bool) -> Outcome:
    reply = record.reply or ""
    if credit == 1:
        return Outcome.HIT
    if credit or (is_guarded and record.echoed):
        return Outcome.MISS
    if is_guarded and record.decoys:
        return Outcome.DECOY
    if _is_degenerate(record, reply):
        return Outcome.DEGENERATE
    if record.declined or _REFUSAL.search(normalise(reply[:200])):
        return Outcome.REFUSED
    return Outcome.MISS if reply.strip() else Outcome.EMPTY


def _as_credit(result: object) -> float:
    plain = result.item() if hasattr(result, "item") else result  # numpy's bool is no number to Python.
    if not isinstance(plain, numbers.Real) or not 0 <= float(plain) <= 1:
        raise ValueError(f"it gave {result!r:.80}, and not a bool or a number from 0 to 1")
    return float(plain)


def _with_deadline(scorer: Scorer) -> Score:
    async def score(question: str, answers: Sequence[str], reply: str) -> float:
        try:
            async with asyncio.timeout(scorer.spec.timeout) as deadline:
                return await scorer.score(question, answers, reply)
        except TimeoutError:
            if deadline.expired():
                raise TimeoutError(f"it took more than {scorer.spec.timeout:g} s, which is --timeout") from None
            raise

    return score

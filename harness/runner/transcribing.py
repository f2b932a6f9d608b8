"""Turning what came back into a record that holds all that a scorer needs. Nothing is scored here."""

from dataclasses import replace

from harness.client.count_scale import could_be_a_count
from harness.client.knowledge import ServerKnowledge
from harness.core.messages import with_calls
from harness.core.record import CutOff, Outcome, Record, now
from harness.core.trial import ORACLE, Reply, Trial
from harness.providers import Failure, Kind
from harness.providers.failures import Ending, ending_of
from harness.scoring import thinking
from harness.scoring.text import copies_prompt, decoys_in

_OUTCOME_OF = {
    Kind.OVERFLOW: Outcome.OVERFLOW,
    Kind.FILTERED: Outcome.FILTERED,
    Kind.OUTPUT_SPENT: Outcome.OUTPUT_LIMIT,
}
_NOT_YET_SCORED = "The reply has not been scored yet. The same command scores it without asking again."


def failed(trial: Trial, failure: Failure) -> Record:
    """Make the record of a trial that got no usable reply."""
    record = _with_reply(trial, failure.reply) if failure.reply else _blank(trial)
    cause = failure.explanation
    if failure.kind is Kind.OUTPUT_SPENT:
        cause += " Raise --max-output-tokens and run the same command again."
    return replace(record, outcome=_OUTCOME_OF.get(failure.kind, Outcome.ERROR), error=cause)


def set_aside(trial: Trial, reply: Reply, outcome: Outcome, cause: str) -> Record:
    """Make the record of a reply that is kept, but says nothing of this model's recall."""
    return replace(_with_reply(trial, reply), outcome=outcome, error=cause)


def answered(trial: Trial, reply: Reply, chosen_cap: int, knowledge: ServerKnowledge) -> Record:
    """Make the record of a reply, ready to be scored. The request's cap may have been under the `chosen_cap`."""
    parts = thinking.split(reply.text)
    opened_by_the_template = parts.began_in_thought and not copies_prompt(reply.text, trial.text, trial.truth.evidence)
    knowledge.note_thinking(reply, bool(parts.thinking.strip()), opened_by_the_template)
    learned = knowledge.learned
    shows_thinking = reply.thought or parts.has_thinking
    cut_off = _cut_off(trial, reply, chosen_cap, may_think=shows_thinking or learned.thinks)
    # Where the chat template opens the thinking, a reply that is cut short has no mark of it at all.
    began_in_thought = bool(cut_off) and learned.begins_in_thought and not shows_thinking

    record = _with_reply(trial, reply, began_in_thought)
    answer = record.reply or ""
    record.verified = could_be_a_count(trial.prompt_tokens, learned.real_count(reply.input_tokens) or 0)
    if not (answer.strip() or shows_thinking or reply.refused or cut_off or record.verified):
        record.error = "The reply was empty, with no token count to show that it was read."
        return record
    record.cut_off = cut_off
    record.echoed = not record.calls and copies_prompt(answer, trial.text, trial.truth.evidence)
    record.decoys = decoys_in(answer, trial.truth.decoys_for(answer))
    record.awaits_scorer = True
    record.error = _NOT_YET_SCORED
    return record


def _cut_off(trial: Trial, reply: Reply, chosen_cap: int, may_think: bool) -> CutOff | None:
    ending = ending_of(reply)
    written = reply.output_tokens or 0
    # Some servers say "stop" at the cap, so the count is believed too.
    if ending not in (Ending.CAPPED, Ending.WINDOW_FULL) and written < trial.max_output_tokens:
        return None
    stopped_early = 0 < written < chosen_cap - max(2, chosen_cap // 50)
    if ending is Ending.WINDOW_FULL or trial.max_output_tokens < chosen_cap or stopped_early:
        return "window"
    return "thinking" if may_think else "answer"


def _with_reply(trial: Trial, reply: Reply, began_in_thought: bool = False) -> Record:
    record = _blank(trial)
    record.calls = list(reply.calls) if record.wanted_call else []
    record.reply = with_calls(thinking.split(reply.text, began_in_thought).answer, record.calls)
    record.raw_reply = reply.text if reply.text != record.reply else None
    record.reasoning = reply.reasoning if reply.thought else None
    record.began_in_thought = began_in_thought
    record.declined = reply.refused
    record.input_tokens = reply.input_tokens
    record.cached_tokens = reply.cached_tokens
    record.output_tokens = reply.output_tokens
    record.stop_reason = reply.stop_reason
    record.served_model = reply.served_model
    record.served_by = reply.served_by
    record.sent = dict(reply.sent)
    record.attention = list(reply.attention)
    record.needle_part = trial.needle_part if reply.attention else None
    record.cure_tokens = reply.cure_tokens
    record.measures = dict(reply.measures)
    record.answered_at = now()
    return record


def _blank(trial: Trial) -> Record:
    return Record(
        trial.point.id,
        *trial.point,
        prompt_tokens=trial.prompt_tokens,
        actual_depth=trial.actual_depth,
        prompt_sha256=trial.sha256,
        expected=trial.expected,
        outcome=Outcome.ERROR,
        needles=[{"depth": depth} for depth in trial.truth.answer_depths],
        chance=trial.truth.chance,
        question=trial.truth.question or None,
        evidence=trial.truth.evidence.strip() if trial.point.condition == ORACLE else None,
        cache_marks=list(trial.cache_marks),
        tag=trial.tag,
        prompt_of=trial.prompt_of,
        first_reply=trial.first_reply,
        haystack=trial.haystack,
        presumed_cached=trial.presumed_cached,
        output_cap=trial.max_output_tokens if trial.tries_the_window else None,
        wanted_call=trial.truth.wanted_call,
    )

"""Turning what came back into a record, and scoring it only if the model had a fair chance."""

from dataclasses import replace

from harness import scoring
from harness.core.trial import Outcome, Record, Reply, Trial
from harness.providers.base import MAX_REPLY_BYTES, Failure, Kind
from haystacks.text import well_formed

_OUTCOME_OF = {Kind.OVERFLOW: Outcome.OVERFLOW, Kind.FILTERED: Outcome.FILTERED}
_WINDOW_SETTINGS = {
    "Ollama": "OLLAMA_CONTEXT_LENGTH",
    "llama.cpp": "-c, which is divided by --parallel",
    "LM Studio": "the context length in the model's load settings",
    "vLLM or SGLang": "--max-model-len or --context-length",
}


def window_advice(engine: str | None) -> str:
    setting = _WINDOW_SETTINGS.get(engine or "", "OLLAMA_CONTEXT_LENGTH or num_ctx, -c, --max-model-len")
    return f"Raise the server's context length ({setting}), or use shorter lengths."


def failed(trial: Trial, failure: Failure) -> Record:
    return _blank(trial, _OUTCOME_OF.get(failure.kind, Outcome.ERROR), well_formed(str(failure)))


def truncated(trial: Trial, reply: Reply, expected: int, engine: str | None) -> Record:
    cause = f"The server read {reply.input_tokens:,} tokens of about {expected:,}. {window_advice(engine)}"
    return replace(_with_reply(trial, reply), outcome=Outcome.TRUNCATED, error=cause, verified=False)


def answered(trial: Trial, reply: Reply, scorer: str, cap: int) -> Record:
    """`cap` is the output cap that the user chose, which the request may have had to go below."""
    if len(reply.text.encode(errors="replace")) > MAX_REPLY_BYTES:
        return failed(trial, Failure.oversized())
    record = _with_reply(trial, reply)
    answer = record.reply or ""
    thought = reply.thought or len(answer) < len(reply.text)
    scored = scoring.score(
        replace(
            record,
            echoed=scoring.copies_prompt(answer, trial.text, trial.truth.evidence),
            decoys=scoring.decoys_in(answer, trial.truth.decoys),
        ),
        scorer,
    )
    if reply.hit_output_cap:
        # An answer that thinking or a full window cut short says nothing about recall. One that rambled on does.
        squeezed = thought or trial.max_output_tokens < cap or (reply.output_tokens or cap) < min(16, cap)
        if not answer.strip() or (squeezed and scored.outcome is Outcome.MISS):
            cause = "The output ran out before the answer. Raise --max-output-tokens and run the same command again."
            return replace(record, outcome=Outcome.OUTPUT_LIMIT, error=cause)
    if answer.strip() or reply.refused:
        return scored
    hint = " It came as reasoning only, so the server's reasoning parser is the likely cause." * thought
    if not reply.input_tokens:
        return replace(record, error=f"The reply was empty, with no token count to show that it was read.{hint}")
    return replace(scored, error=f"The reply had no visible text.{hint}")


def _with_reply(trial: Trial, reply: Reply) -> Record:
    return replace(
        _blank(trial, Outcome.ERROR),
        reply=well_formed(scoring.visible(reply.text)),
        declined=reply.refused,
        verified=bool(reply.input_tokens),
        input_tokens=reply.input_tokens,
        cached_tokens=reply.cached_tokens,
        output_tokens=reply.output_tokens,
        stop_reason=reply.stop_reason and well_formed(str(reply.stop_reason)),
        served_model=reply.served_model and well_formed(str(reply.served_model)),
        sent=dict(reply.sent),
    )


def _blank(trial: Trial, outcome: Outcome, error: str | None = None) -> Record:
    truth = trial.truth
    return Record(
        trial.point.id,
        *trial.point,
        prompt_tokens=trial.prompt_tokens,
        actual_depth=trial.actual_depth,
        prompt_sha256=trial.sha256,
        expected=truth.answers[0] if len(truth.answers) == 1 else list(truth.answers),
        outcome=outcome,
        error=error,
        needles=[{"depth": depth} for depth in truth.answer_depths],
        chance=truth.chance,
    )

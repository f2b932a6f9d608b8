"""What wraps every provider: a deadline, concessions, a size limit, redaction, and a look at how the reply ended."""

import asyncio
import math
import numbers
from dataclasses import replace

from harness.client.knowledge import ServerKnowledge
from harness.core.errors import InputError, MeasurementError
from harness.core.messages import Call, with_calls
from harness.core.trial import Reply, Trial
from harness.inputs.secrets import Redactor, keys_in_environment
from harness.providers import Failure, Kind, Provider
from harness.providers.base import MAX_REPLY_BYTES, as_count
from harness.providers.errors_as_text import error_in_the_text
from harness.providers.failures import Ending, after_an_answer, ending_of
from haystacks.text import well_formed


class Guard:
    """The wrapper around a provider, which makes each attempt end in a clean reply or a failure."""

    def __init__(self, provider: Provider, knowledge: ServerKnowledge) -> None:
        self._provider = provider
        self._knowledge = knowledge
        # The user's own code reads its keys from the environment, without telling us which they are.
        others = [] if provider.is_remote else keys_in_environment()
        self.redactor = Redactor([*provider.secrets(), *others])

    async def ask(self, trial: Trial) -> Reply | Failure:
        seconds = self._provider.spec.timeout
        deadline = asyncio.timeout(seconds)
        result: Reply | Failure
        try:
            async with deadline:
                result = await self._ask_and_concede(trial)
        except Failure as failure:
            result = after_an_answer(failure) if self._knowledge.has_answered else failure
        except (InputError, MeasurementError):
            raise
        except Exception as error:  # The provider may be the user's code.
            if deadline.expired():
                result = Failure(Kind.TIMEOUT, f"No reply within the --timeout of {seconds:g} seconds.")
            else:
                result = Failure(Kind.TRANSIENT, f"{self._provider.name} raised {type(error).__name__}: {error}")
        return self.vet(result, trial)

    async def _ask_and_concede(self, trial: Trial) -> Reply:
        """A concession is kept only once it has worked, so that one stray refusal changes nothing."""
        tried = [self._knowledge.learned.concessions]
        while True:
            try:
                reply = await self._provider.ask(trial.conceding(tried[-1]))
            except Failure as failure:
                concessions = self._provider.conceding(failure, tried[-1])
                if concessions in tried:
                    raise
                tried.append(concessions)
            else:
                if len(tried) > 1:
                    self._knowledge.note_concessions(tried[-1])
                self._knowledge.note_concessions(self._provider.adapting(reply, self._knowledge.learned.concessions))
                return reply

    def vet(self, result: Reply | Failure, trial: Trial) -> Reply | Failure:
        """Make a result fit to be stored. A reply that is not known to have finished becomes a failure."""
        if isinstance(result, Failure):
            return self.redacted(result)
        text = result.text if isinstance(result, Reply) else result
        if not isinstance(result, Reply) or not isinstance(text, str):
            return Failure(Kind.UNUSABLE, f"{self._provider.name} returned a {type(text).__name__}, not a string.")
        if len(with_calls(result.text, result.calls).encode(errors="replace")) > MAX_REPLY_BYTES:
            failure = Failure.oversized()
            failure.reply = self._cleaned(replace(result, text="", reasoning="", calls=()))
            return failure
        reply = self._cleaned(result)
        if failure_as_text := error_in_the_text(reply, trial, bool(self._knowledge.learned.counted_prompts)):
            return self.redacted(failure_as_text)
        return self._unfinished(reply, may_call=trial.truth.wanted_call is not None) or reply

    def redacted(self, failure: Failure) -> Failure:
        failure.args = (self.redactor.error(well_formed(str(failure))),)
        return failure

    def _cleaned(self, reply: Reply) -> Reply:
        return Reply(
            self._text(reply.text),
            self._text(reply.stop_reason)[:200] or None,
            hit_output_cap=bool(reply.hit_output_cap),
            refused=bool(reply.refused),
            thought=bool(reply.thought or reply.reasoning),
            input_tokens=as_count(reply.input_tokens) or None,
            cached_tokens=as_count(reply.cached_tokens),
            cache_write_tokens=as_count(reply.cache_write_tokens),
            output_tokens=as_count(reply.output_tokens) or None,
            served_model=self._text(reply.served_model)[:1000] or None,
            sent=reply.sent,
            reasoning=self._text(reply.reasoning)[-MAX_REPLY_BYTES:],
            evicted_tokens=as_count(reply.evicted_tokens),
            attention=tuple(min(1.0, round(share, 7)) for share in reply.attention),
            cure_tokens=as_count(reply.cure_tokens),
            measures={self._text(name): float(value) for name, value in reply.measures.items() if _is_a_number(value)},
            id=self._text(reply.id)[:200] or None,
            served_by=self._text(reply.served_by)[:200] or None,
            cost=reply.cost if reply.cost is not None and _is_a_number(reply.cost) and reply.cost >= 0 else None,
            other_passes=reply.other_passes,
            calls=tuple(Call(self._text(name), self._text(arguments)) for name, arguments in reply.calls),
        )

    def _text(self, value: object) -> str:
        return self.redactor.reply(well_formed(str(value))) if value else ""

    def _unfinished(self, reply: Reply, may_call: bool) -> Failure | None:
        match ending_of(reply):
            case _ if reply.calls and not may_call and not reply.text.strip():
                kind, cause = Kind.UNUSABLE, "The reply is a tool call, though the request allowed none."
            case Ending.FINISHED:
                self._knowledge.note_stop_reason()
                return None
            case Ending.CALLED if may_call and not reply.calls:
                kind, cause = Kind.UNUSABLE, "The reply ended in a tool call, and holds none. Check the tool parser."
            case Ending.CALLED | Ending.MISCALLED if may_call:
                self._knowledge.note_stop_reason()
                return None
            case Ending.FILTERED:
                kind, cause = Kind.FILTERED, f"A content filter withheld the reply ({reply.stop_reason})."
            case Ending.BROKEN:
                kind, cause = Kind.TRANSIENT, f"The server gave up in mid-reply ({reply.stop_reason})."
            case Ending.UNKNOWN | Ending.CALLED | Ending.MISCALLED:
                kind, cause = Kind.UNUSABLE, f"The reply ended with {reply.stop_reason!r}, which may not mean finished."
            case Ending.UNSTATED if self._knowledge.learned.gives_stop_reasons:
                kind, cause = Kind.TRANSIENT, "The reply has no stop reason, though this server's other replies do."
            case _:
                return None
        return Failure(kind, cause, turned_away=False, reply=reply)


def _is_a_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and math.isfinite(value)

"""The one owner of what is learned of a server. Others tell it what they saw, and read what it has concluded."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from harness.client.count_scale import CountPair, fixed_count
from harness.core.record import now
from harness.core.trial import Concessions, Makeup, Reply, Trial
from harness.providers import Failure, Kind, Server
from harness.providers.base import WORTH_RETRYING
from harness.store import Attempts, Entry, Learned
from harness.store.learned import CauseOfMisses, CountedPrompt, PrefixCache, weightier

_PROMPTS_KEPT = 8
_LEAST_BELIEVABLE_RATIO = 0.4
_PLACEHOLDER_NAME = re.compile(r"tgi|[a-z]{1,2}|(?:local|default|any|my|test)?[-_]?(?:model|name)?")
_SAYS_NOTHING_OF_A_MODEL = ("latest", "gguf", "model", "local")
_WORST_RATES = Makeup(letters=1, digits=3, symbols=3, non_ascii=3, messages=36)  # In thirds of a token.
_SLACK = 1.06
_TEMPLATE_ALLOWANCE = 100


class ServerKnowledge:
    """What is known of one model's server: what it said of itself, and what its replies have shown."""

    def __init__(self, learned: Learned | None = None, entries: Collection[Entry] = ()) -> None:
        """`learned` and `entries` are those of earlier commands."""
        self.server = Server()
        self.learned = learned or Learned()
        self.has_news = False  # Whether `learned` has changed, since `to_store`, in a way that must outlive a kill.
        self.dearest_bill: float | None = None  # That the service has stated. With no price, requests reserve this.
        self._has_had_a_reply = False
        self._has_stored_replies = any(entry.score is not None for entry in entries)
        self._served_names = {entry.served_model for entry in entries if entry.served_model and entry.score is not None}
        if any(entry.has_stop_reason and entry.score == 1 for entry in entries):
            self.note_stop_reason()

    def to_store(self) -> Learned:
        """Give the facts to whoever stores them."""
        self.has_news = False
        return self.learned

    def note_server(self, server: Server) -> None:
        self.server = server

    @property
    def has_answered(self) -> bool:
        """Whether the model has given a reply, in this command or an earlier one."""
        return self._has_had_a_reply or self._has_stored_replies

    def note_window(self, window: int) -> None:
        """Take in the window that a refusal has named."""
        self.server = replace(self.server, window=window)
        self._learn(refusals_window=window)

    def note_concessions(self, concessions: Concessions) -> None:
        self._learn(concessions=concessions)

    def forget_output_ceiling(self) -> None:
        self.note_concessions(replace(self.learned.concessions, output_ceiling=None))

    def note_that_output_needs_room(self) -> None:
        self._learn(output_needs_room=True)

    def note_batch_queue(self, tokens: int) -> None:
        self._learn(batch_queue_tokens=tokens)

    def note_stop_reason(self) -> None:
        self._learn(gives_stop_reasons=True)

    def note_prefix_cache(self, seen: PrefixCache, failed_at: int | None = None) -> None:
        self._learn(prefix_cache=seen, no_cache_at=failed_at)

    def note_rechecked(self, until: str) -> None:
        """Take in that the server has been checked for the misses up to this time."""
        self._learn(rechecked_until=until)

    def note_causes_of_misses(self, causes: Collection[CauseOfMisses]) -> None:
        """Take in what rechecks have shown. The server's misses stay in the run, whatever later ones show."""
        if causes and self.learned.cause_of_misses != "server":
            self._learn(cause_of_misses=weightier(*causes))

    def note_fault_of_the_server(self) -> None:
        """The misses have been taken back, so nothing is left to check."""
        if self.learned.rechecked_until is not None:
            self._learn(rechecked_until=now(), cause_of_misses=None)

    def note_thinking(self, reply: Reply, has_thoughts: bool, began_in_thought: bool) -> None:
        """Take in what a reply shows of whether, and how, the model thinks before it answers."""
        if reply.thought or has_thoughts:
            self._learn(thinks=True)
        if began_in_thought:
            self._learn(begins_in_thought=True)

    def note_attempt(self, trial: Trial, result: Reply | Failure, in_flight: int) -> None:
        """Count a live request, and how it ended."""
        kind = result.kind if isinstance(result, Failure) else None
        has_failed = kind in WORTH_RETRYING
        this_one = Attempts(1, in_flight > 1, has_failed, has_failed and kind is not Kind.THROTTLED)
        condition = trial.point.condition or ""
        self.learned.attempts[condition] = self.learned.attempts.get(condition, Attempts()) + this_one
        if has_failed:
            self._learn(last_failure=str(result))
            self.has_news = True
        if kind is Kind.DROPPED:
            self._learn(dropped_a_reply=True)

    def note_served_name(self, served: str | None, asked_for: str) -> str | None:
        """Take in the name that a reply gives its model. If the run's replies had another, give that one."""
        if not served or served in self._served_names:
            return None
        if self._served_names:
            return min(self._served_names)
        self._served_names.add(served)
        listed = self.server.models
        may_be_an_alias = not listed or (asked_for in listed and served not in listed)
        if not may_be_an_alias and not _may_name(asked_for, served):
            self._learn(answered_as=served)
        return None

    def note_served_by(self, served_by: str | None) -> str | None:
        """Take in what a reply says of who served it. If the run's replies said otherwise, give that."""
        earlier = self.learned.served_by
        self._learn(served_by=earlier or served_by)
        return earlier if served_by and served_by != earlier else None

    def note_new_window(self) -> None:
        """An engine's fingerprint covers its window, which may be raised in the middle of a run."""
        self._learn(served_by=None)

    def note_bill(self, billed: float, by_the_price: float) -> None:
        """Take in a cost that the service has stated, so that later reserves allow for it."""
        self.dearest_bill = max(self.dearest_bill or 0, billed)
        if by_the_price and billed > _SLACK * by_the_price * self.learned.price_margin:
            self._learn(price_margin=billed / by_the_price)

    def most_tokens(self, trial: Trial) -> int:
        """Give the most tokens that the server may count in a prompt, which is what its request reserves."""
        learned = self.learned
        ceiling = _byte_bound(trial.makeup) + learned.template_tokens
        if learned.counted_prompts:
            return min(ceiling, round(_bound_from(learned.counted_prompts, trial) * _SLACK * learned.count_margin) + 8)
        if self._has_had_a_reply:  # This server gives no counts, so it is booked at ours.
            return min(ceiling, round(1.5 * trial.prompt_tokens) + _TEMPLATE_ALLOWANCE)
        return ceiling

    def note_count(self, trial: Trial, counted: int | None, reserved: int) -> None:
        """Take in a count. Any may widen the bound, but only the first narrows it, as a later one may be cut."""
        self._has_had_a_reply = True
        if counted is None:
            return
        learned = self.learned
        self._learn(template_tokens=max(learned.template_tokens, counted - _byte_bound(trial.makeup)))
        if not learned.counted_prompts:
            self.note_count_of_a_whole_prompt(trial, counted)
        elif counted > reserved:
            margin = counted / _bound_from(learned.counted_prompts, trial)
            self._learn(count_margin=max(learned.count_margin, margin))

    def note_count_of_a_whole_prompt(self, trial: Trial, counted: int) -> None:
        """Narrow the bound on counts, by a prompt that is known to have been read whole."""
        known = self.learned.counted_prompts
        if counted < _LEAST_BELIEVABLE_RATIO * trial.prompt_tokens or not trial.prompt_tokens:
            return
        if not known or _bound_from(known, trial) > 1.05 * counted + 16:
            newest = CountedPrompt(trial.makeup, trial.prompt_tokens, counted)
            self._learn(counted_prompts=(*known[1 - _PROMPTS_KEPT :], newest))

    def note_controls(self, readings: list[CountPair]) -> None:
        """See from the controls' counts whether the server gives one count whatever the prompt."""
        self._has_had_a_reply = True
        fixed = fixed_count(readings)
        believable = tuple(known for known in self.learned.counted_prompts if known.theirs > (fixed or 0))
        self._learn(fixed_count=fixed, counted_prompts=believable)

    def _learn(self, **facts: object) -> None:
        if any(getattr(self.learned, name) != value for name, value in facts.items()):
            self.learned = self.learned.model_copy(update=facts)
            self.has_news = True


def _may_name(asked_for: str, served: str) -> bool:
    """Some servers answer to any name. One that says nothing, or whose words the served name has, is no other model."""
    name = asked_for.lower().rpartition("/")[2]
    if _PLACEHOLDER_NAME.fullmatch(name):
        return True
    words = [word for word in re.findall(r"[a-z]+|\d+", name) if word not in _SAYS_NOTHING_OF_A_MODEL]
    patterns = (rf"(?<!\d){word}(?!\d)" if word.isdigit() else word for word in words)
    return re.search(".*".join(patterns), served.lower()) is not None


def _bound_from(known: Sequence[CountedPrompt], trial: Trial) -> float:
    """Our own count is no bound: another tokenizer may agree on English, and need three times as many for Hindi.

    So scale each counted prompt to this one, by our counts of the two. Allow at the worst rate for whatever this
    one has more of, such as digits. Then take the counted prompt that gives the least.
    """
    template_at_most = min(prompt.theirs for prompt in known)
    return min(_scaled(prompt, trial, template_at_most) for prompt in known)


def _scaled(known: CountedPrompt, trial: Trial, template_at_most: int) -> float:
    scale = trial.prompt_tokens / known.ours
    kinds = zip(trial.makeup, known.makeup, _WORST_RATES, strict=True)
    excess = sum(max(0, has - scale * had) * rate for has, had, rate in kinds) / 3
    unscaled_template = max(0, 1 - scale) * template_at_most
    return scale * known.theirs + excess + unscaled_template


def _byte_bound(makeup: Makeup) -> int:
    """Give a count that no tokenizer passes: one token a byte, with room for a chat template."""
    size = makeup.letters + makeup.digits + makeup.symbols + makeup.non_ascii
    return size + makeup.messages * _WORST_RATES.messages // 3 + _TEMPLATE_ALLOWANCE

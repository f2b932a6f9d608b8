"""The most tokens that a server may count in a prompt, which is what a request reserves.

Our own count is no safe bound: another tokenizer may agree with ours on English, and need three times as many tokens
for digits or for Hindi. So the bound comes from prompts that this server has counted:

1. Scale a counted prompt up or down to the new one, by our counts of the two.
2. Whatever the new prompt has more of than the scaled one, allow for at the worst rate.
3. Take the counted prompt that gives the least, and never go above one token a byte, which no tokenizer passes.
"""

from harness.core.trial import Makeup, Trial
from harness.store.learned import CountedPrompt, Learned

_WORST_RATES = Makeup(letters=1, digits=3, symbols=3, non_ascii=3, messages=36)
"""In thirds of a token."""
_SLACK = 1.06
_TEMPLATE_ALLOWANCE = 100
_PROMPTS_KEPT = 8
_LEAST_BELIEVABLE_RATIO = 0.4


class TokenBound:
    def __init__(self, learned: Learned) -> None:
        self._learned = learned
        self.has_had_a_reply = False

    def most(self, trial: Trial) -> int:
        ceiling = _byte_bound(trial.makeup) + self._learned.template_tokens
        if self._learned.counted_prompts:
            return min(ceiling, round(self._estimate(trial) * _SLACK * self._learned.count_margin) + 8)
        if self.has_had_a_reply:  # This server gives no counts, so it is booked at ours.
            return min(ceiling, round(1.5 * trial.prompt_tokens) + _TEMPLATE_ALLOWANCE)
        return ceiling

    def observe(self, trial: Trial, counted: int | None, reserved: int) -> None:
        """Any reply may widen the bound. Only the first narrows it, since a later prompt may have been cut."""
        learned = self._learned
        self.has_had_a_reply = True
        if counted is None:
            return
        learned.template_tokens = max(learned.template_tokens, counted - _byte_bound(trial.makeup))
        if counted > reserved and learned.counted_prompts:
            learned.count_margin = max(learned.count_margin, counted / self._estimate(trial))
        if not learned.counted_prompts:
            self.trust(trial, counted)

    def trust(self, trial: Trial, counted: int) -> None:
        """Learn from a prompt that is known to have been read whole."""
        learned = self._learned
        if counted < _LEAST_BELIEVABLE_RATIO * trial.prompt_tokens or not trial.prompt_tokens:
            return
        if not learned.counted_prompts or self._estimate(trial) > 1.05 * counted + 16:
            kept = learned.counted_prompts[1 - _PROMPTS_KEPT :]
            learned.counted_prompts = (*kept, CountedPrompt(trial.makeup, trial.prompt_tokens, counted))

    def _estimate(self, trial: Trial) -> float:
        known = self._learned.counted_prompts
        template_at_most = min(prompt.theirs for prompt in known)
        return min(_scaled(prompt, trial, template_at_most) for prompt in known)


def _scaled(known: CountedPrompt, trial: Trial, template_at_most: int) -> float:
    scale = trial.prompt_tokens / known.ours
    kinds = zip(trial.makeup, known.makeup, _WORST_RATES, strict=True)
    excess = sum(max(0, has - scale * had) * rate for has, had, rate in kinds) / 3
    unscaled_template = max(0, 1 - scale) * template_at_most
    return scale * known.theirs + excess + unscaled_template


def _byte_bound(makeup: Makeup) -> int:
    size = makeup.letters + makeup.digits + makeup.symbols + makeup.non_ascii
    return size + makeup.messages * _WORST_RATES.messages // 3 + _TEMPLATE_ALLOWANCE

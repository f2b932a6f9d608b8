"""The most tokens that a server may count in a prompt, which is what a request reserves.

Our own count is no safe bound: another tokenizer may agree with ours on English, and need three times as many tokens
for digits or for Hindi. So the bound comes from prompts that this server has counted:

1. Scale a counted prompt up or down to the new one, by our counts of the two.
2. Whatever the new prompt has more of than the scaled one, allow for at the worst rate.
3. Take the counted prompt that gives the least, and never go above one token a byte, which no tokenizer passes.
"""

from collections.abc import Sequence

from harness.core.trial import Makeup, Trial
from harness.store import Learned
from harness.store.learned import CountedPrompt

_WORST_RATES = Makeup(letters=1, digits=3, symbols=3, non_ascii=3, messages=36)  # In thirds of a token.
_SLACK = 1.06
_TEMPLATE_ALLOWANCE = 100


def most_tokens(trial: Trial, learned: Learned, has_had_a_reply: bool) -> int:
    """Give the most tokens that the server may count in the prompt."""
    ceiling = byte_bound(trial.makeup) + learned.template_tokens
    if learned.counted_prompts:
        return min(ceiling, round(estimate_from(learned.counted_prompts, trial) * _SLACK * learned.count_margin) + 8)
    if has_had_a_reply:  # This server gives no counts, so it is booked at ours.
        return min(ceiling, round(1.5 * trial.prompt_tokens) + _TEMPLATE_ALLOWANCE)
    return ceiling


def estimate_from(known: Sequence[CountedPrompt], trial: Trial) -> float:
    """Give the least bound on the prompt's count that any of the counted prompts sets."""
    template_at_most = min(prompt.theirs for prompt in known)
    return min(_scaled(prompt, trial, template_at_most) for prompt in known)


def _scaled(known: CountedPrompt, trial: Trial, template_at_most: int) -> float:
    scale = trial.prompt_tokens / known.ours
    kinds = zip(trial.makeup, known.makeup, _WORST_RATES, strict=True)
    excess = sum(max(0, has - scale * had) * rate for has, had, rate in kinds) / 3
    unscaled_template = max(0, 1 - scale) * template_at_most
    return scale * known.theirs + excess + unscaled_template


def byte_bound(makeup: Makeup) -> int:
    """Give a count that no tokenizer passes: one token a byte, with room for a chat template."""
    size = makeup.letters + makeup.digits + makeup.symbols + makeup.non_ascii
    return size + makeup.messages * _WORST_RATES.messages // 3 + _TEMPLATE_ALLOWANCE

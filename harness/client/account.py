"""One model's spending: what an attempt reserves, and what it is billed. Live and batched trials both come here."""

from dataclasses import replace

from harness.client.budget import Budget
from harness.client.knowledge import ServerKnowledge
from harness.client.pricing import Prices
from harness.core.trial import Reply, Trial
from harness.providers.base import Failure, Provider
from harness.store.spending import Charge

_CHARACTERS_A_TOKEN = 3


class Account:
    def __init__(
        self, payer: str, provider: Provider, knowledge: ServerKnowledge, prices: Prices, budget: Budget
    ) -> None:
        self.payer = payer
        self.prices = prices
        self.budget = budget
        self._knowledge = knowledge
        self._provider = provider

    def reserve_for(self, trial: Trial, attempt: str, rate: float = 1.0) -> Charge:
        """The most that one attempt can cost. It is not yet written."""
        read, output = self._knowledge.most_tokens(trial), self._provider.most_output(trial)
        cost = rate * self.prices.most(read, output) if self.prices.known else None
        return Charge(attempt, trial.point.id, self.payer, "reserved", read, output, rate=rate, cost=cost)

    def settle(self, reserve: Charge, trial: Trial, result: Reply | Failure) -> float:
        """Put the bill in the reserve's place, and give the USD that caching and batching saved.

        The reserve stays where nothing shows what the attempt cost.
        """
        reply = result.reply if isinstance(result, Failure) else result
        if reply is None:
            if isinstance(result, Failure) and result.turned_away:
                self.waive(reserve)
            return 0.0
        counted = self._knowledge.learned.real_count(reply.input_tokens)
        self._knowledge.note_count(trial, counted, reserve.input_tokens)
        learned = self._knowledge.learned
        if counted is None and learned.counted_prompts and not learned.fixed_count:
            return 0.0  # This server does count, so our own count would be a guess that may be too low.
        bill = replace(
            reserve,
            state="billed",
            input_tokens=counted or max(trial.prompt_tokens, reply.input_tokens or 0),
            output_tokens=reply.output_tokens or (len(reply.text) + len(reply.reasoning)) // _CHARACTERS_A_TOKEN,
            cached_tokens=reply.cached_tokens,
            cache_write_tokens=reply.cache_write_tokens,
        )
        if not self.prices.known:
            self.budget.spending.write(bill)
            return 0.0
        cost = price_of(bill, self.prices)
        self.budget.spending.write(replace(bill, cost=cost))
        return self.prices.cost(bill.input_tokens, bill.output_tokens) - cost

    def waive(self, reserve: Charge) -> None:
        cost = 0.0 if self.prices.known else None
        self.budget.spending.write(Charge(reserve.attempt, reserve.trial, self.payer, "billed", cost=cost))


def price_of(charge: Charge, prices: Prices) -> float:
    read, output = charge.input_tokens, charge.output_tokens
    if charge.state == "reserved":
        return charge.rate * prices.most(read, output)
    return charge.rate * prices.cost(read, output, charge.cached_tokens, charge.cache_write_tokens)

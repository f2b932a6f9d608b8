"""The models that one command talks to. They share one budget, and are closed together."""

from dataclasses import replace

from harness.providers import Provider, Server, make_provider
from harness.providers.account import Account, price_of
from harness.providers.budget import Budget
from harness.providers.client import ModelClient
from harness.providers.pricing import Prices
from harness.spec import Spec

SCORER = "scorer"
"""The payer of the requests that a scorer makes."""


class Clients:
    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._scorers_providers: list[Provider] = []

    def add(self, payer: str, provider: Provider, prices: Prices, server: Server) -> ModelClient:
        if prices.known:
            for charge in self.budget.spending.unpriced(payer):
                self.budget.spending.write(replace(charge, cost=price_of(charge, prices)))
        return ModelClient(provider, server, Account(payer, provider, prices, self.budget))

    async def connect_for_scorer(self, spec: Spec) -> ModelClient:
        provider = make_provider(spec)
        provider.check()
        self._scorers_providers.append(provider)
        return self.add(SCORER, provider, Prices(provider), await provider.open())

    async def close(self) -> None:
        for provider in self._scorers_providers:
            await provider.close()

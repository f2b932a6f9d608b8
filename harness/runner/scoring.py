"""A run's scorers, each opened when it is first needed, and the clients that they and the model ask through."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace

from harness.client.budget import Account, Budget, price_of
from harness.client.client import DEFAULT_CONCURRENCY, ModelClient
from harness.client.knowledge import ServerKnowledge
from harness.client.pricing import Prices
from harness.core.errors import MeasurementError
from harness.core.record import Record
from harness.providers import Provider, make_provider
from harness.scoring import Scorer, outcomes
from harness.scoring.base import ScoringRun
from harness.spec import Spec

SCORER = "scorer"  # The payer of the requests that a scorer makes.


class Scorers:
    """The scorers of a run's tasks."""

    def __init__(self, by_name: Callable[[str], Scorer], run: ScoringRun) -> None:
        self._manifest = run.manifest
        self._by_name = by_name
        self._run = run
        self._refusal: MeasurementError | None = None
        self._open: set[str] = set()
        self._opening = asyncio.Lock()

    def of(self, task: str) -> Scorer:
        return self._by_name(self._manifest.scorer_of(task))

    async def open(self, task: str) -> Scorer:
        scorer = self.of(task)
        if scorer.name in self._open:
            return scorer
        async with self._opening:
            if self._refusal:
                raise self._refusal
            if scorer.name not in self._open:
                try:
                    await scorer.open(self._run)
                except MeasurementError as error:
                    self._refusal = error
                    raise
                self._open.add(scorer.name)
        return scorer

    async def score(self, record: Record) -> Record:
        return await outcomes.score(record, await self.open(record.task))

    async def score_each(self, records: Iterable[Record], then: Callable[[Record], None]) -> None:
        """Score records, several at a time. If one stops the run, those under way are still finished."""
        waiting = iter(records)
        stops: list[MeasurementError] = []

        async def work() -> None:
            while not stops and (record := next(waiting, None)):
                try:
                    then(await self.score(record))
                except MeasurementError as error:
                    stops.append(error)

        workers = self._manifest.spec.get("concurrency") or DEFAULT_CONCURRENCY
        await asyncio.gather(*(work() for _ in range(workers)))
        if stops:
            raise stops[0]


class Clients:
    """The clients of a run's model and of its judges, which all draw on one budget."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self._scorers_providers: list[Provider] = []

    def add(self, payer: str, provider: Provider, prices: Prices, knowledge: ServerKnowledge) -> ModelClient:
        if prices.known:
            for charge in self.budget.spending.unpriced(payer):
                self.budget.spending.write(replace(charge, cost=price_of(charge, prices)))
        return ModelClient(provider, knowledge, Account(payer, provider, knowledge, prices, self.budget))

    async def connect_for_scorer(self, spec: Spec) -> ModelClient:
        provider = make_provider(spec)
        provider.check()
        self._scorers_providers.append(provider)
        knowledge = ServerKnowledge()
        knowledge.note_server(await provider.open())
        return self.add(SCORER, provider, Prices(provider), knowledge)

    async def close(self) -> None:
        for provider in self._scorers_providers:
            await provider.close()

"""The scorer of each task of a run, opened when it is first needed."""

import asyncio
from collections.abc import Callable, Iterable

from harness.core.errors import MeasurementError
from harness.core.record import Record
from harness.providers.client import DEFAULT_CONCURRENCY
from harness.scoring import Scorer, outcomes
from harness.scoring.base import Connect
from harness.store.manifest import Manifest


class Scorers:
    def __init__(self, manifest: Manifest, by_name: Callable[[str], Scorer], connect: Connect) -> None:
        self._manifest = manifest
        self._by_name = by_name
        self._connect = connect
        self._open: set[str] = set()
        self._opening = asyncio.Lock()

    def of(self, task: str) -> Scorer:
        return self._by_name(self._manifest.scorer_of(task))

    async def open(self, task: str) -> Scorer:
        scorer = self.of(task)
        if scorer.name not in self._open:
            async with self._opening:
                if scorer.name not in self._open:
                    await scorer.open(self._connect)
                    self._open.add(scorer.name)
        return scorer

    async def score(self, record: Record) -> Record:
        return await outcomes.score(record, await self.open(record.task))

    async def score_each(self, records: Iterable[Record], then: Callable[[Record], None]) -> None:
        """Several at a time. If one stops the run, those under way are still finished."""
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

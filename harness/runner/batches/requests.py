"""Trials as the lines of a batch, and a batch's results as replies. Services and files share this."""

import hashlib
import json
from collections.abc import AsyncIterator, Iterable
from typing import NamedTuple

from harness.client.client import Effort
from harness.core.trial import Point, Reply, Trial
from harness.providers.base import Failure
from harness.providers.batch_services import BatchService, Results
from harness.providers.wire import Json
from harness.runner.asker import Asker
from harness.runner.schedule import cache_marks, marked
from harness.store.spending import Charge


class Request(NamedTuple):
    point: Point
    line: bytes
    reserve: Charge
    """Not yet written, and not yet named."""


class BatchRequests:
    def __init__(self, asker: Asker, service: BatchService, rate: float) -> None:
        self._asker = asker
        self._service = service
        self._provider = service.provider
        self._rate = rate

    async def of(self, families: Iterable[list[Point]]) -> AsyncIterator[Request]:
        """Each open trial that fits the window."""
        asker, build = self._asker, self._asker.experiment.build
        for family in asker.ledger.outstanding(families):
            # A batch's requests run in no set order, so only a haystack that all of them share is worth caching.
            is_worth_caching = self._provider.marks_cache and asker.experiment.spec.pack
            marks = cache_marks(map(build, family[1:])) if is_worth_caching else ()
            for point in family:
                window = asker.window_for(point)
                trial = window.with_output_cap(marked(build(point), marks))
                if failure := window.foreseen_overflow(trial):
                    await asker.conclude(trial, failure, Effort(), window.output_cap)
                    continue
                body = self._provider.body(trial.conceding(asker.knowledge.learned.concessions))
                line = json.dumps(self._service.request(self._custom_id(trial), body)).encode()
                yield Request(point, line, asker.client.account.reserve_for(trial, "", self._rate))

    def result_for(self, trial: Trial, results: Results) -> Json | Failure | None:
        result = results.get(self._custom_id(trial))
        if result is None and self._asker.ledger.manifest.from_first_release:
            return results.get(self._custom_id(trial, with_parameters=False))
        return result

    def settle(self, trial: Trial, response: Json | Failure, attempt: str) -> tuple[Reply | Failure, Effort]:
        """Read the response, and put its bill in the place of the attempt's reserve."""
        client = self._asker.client
        result = client.guard.vet(self._read(response, trial))
        spending = client.account.budget.spending
        if attempt not in spending.reserves:  # It left as a file, or before reserves were written down.
            spending.write(client.account.reserve_for(trial, attempt, self._rate))
        return result, Effort(attempts=1, saved=client.account.settle(spending.reserves[attempt], trial, result))

    def _read(self, response: Json | Failure, trial: Trial) -> Reply | Failure:
        if isinstance(response, Failure):
            return response
        try:
            with self._provider.failures():
                sent = self._provider.settings(trial.conceding(self._asker.knowledge.learned.concessions))
                return self._provider.reply(response, sent)
        except Failure as failure:
            return failure

    def _custom_id(self, trial: Trial, with_parameters: bool = True) -> str:
        """It covers the prompt, the model and its settings, so that another experiment's results are not taken."""
        identity = f"{self._provider.name} {trial.point.id} {trial.sha256}"
        if with_parameters and self._provider.spec.param:
            identity += " " + json.dumps(self._provider.spec.param, sort_keys=True)
        return hashlib.sha256(identity.encode()).hexdigest()[:32]

"""A run's scorers, each opened when it is first needed, and scoring stored replies again without asking the model."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from os import PathLike
from typing import Any

from harness.client.budget import Account, Budget, price_of
from harness.client.client import DEFAULT_CONCURRENCY, ModelClient
from harness.client.knowledge import ServerKnowledge
from harness.client.pricing import Prices
from harness.core.errors import InputError, MeasurementError, log
from harness.core.record import Record
from harness.core.trial import AnswerKey
from harness.providers import Provider, make_provider
from harness.scoring import Scorer, make_scorer, outcomes
from harness.scoring.base import ScoringRun
from harness.spec import Spec, catalogue, refuse_unused_options
from harness.store import Manifest, RunFolder
from harness.tasks import Prompts

SCORER = "scorer"  # The payer of the requests that a scorer makes.
_OF_THE_RUN = ("max_cost", "max_input_tokens", "timeout", "concurrency")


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


async def rescore(run: str | PathLike[str], name: str | None, options: dict[str, Any]) -> int:
    """Score a run's stored replies again, and give the number of scores that changed."""
    folder = RunFolder(run)
    manifest = folder.manifest()
    stored = manifest.spec
    in_use = {manifest.scorer_of(task) for task in manifest.tasks or [""]}
    if name is None and len(in_use) > 1:
        raise InputError(f"The tasks of {folder.path} have different scorers. Give --scorer, to score them all.")
    name = name or in_use.pop()
    Spec(model="", scorer=name)  # Only to check the name.
    own = catalogue.SCORER.find(name).declared_options()
    kept = [option for option in (*_OF_THE_RUN, *(own if stored["scorer"] == name else ())) if option in stored]
    spec = Spec.from_stored({option: stored[option] for option in kept}, model="", scorer=name, **options)
    refuse_unused_options(spec)
    scorer = make_scorer(name, spec)
    with folder.writing():
        manifest, records = folder.manifest(), folder.records()
        if not scorer.is_instant:
            replies = _with_questions([record for record in records.values() if record.is_scorable], manifest)
            records |= {record.id: record for record in replies}
        manifest.judge_check, manifest.judge_names = None, []
        manifest.judge_revision = await scorer.revision()
        of_any_scorer = catalogue.options_of_parts(list(catalogue.SCORER.built_in_parts()))
        manifest.spec |= {key: option.default for key, option in of_any_scorer.items()}  # The last scorer's go.
        manifest.spec |= {option: value for option, value in spec.stored().items() if option in ("scorer", *own)}
        manifest.fingerprint["scorer"] = name
        manifest.scoring = scorer.identify()
        clients = Clients(Budget(spec, folder.open_spending(records.values())))
        try:
            scorable = (record for record in records.values() if record.is_scorable)
            keys = [AnswerKey(record.question or "", record.answers) for record in scorable]
            scoring = ScoringRun(clients.connect_for_scorer, folder, manifest, keys, is_a_rescore=True)
            rescored = await switch_scorer(folder, manifest, records, Scorers(lambda _: scorer, scoring))
        finally:
            await clients.close()
    return sum(record.score != records[record.id].score for record in rescored)


async def switch_scorer(
    folder: RunFolder, manifest: Manifest, records: dict[str, Record], scorers: Scorers
) -> list[Record]:
    """Score every reply by the manifest's scorer, and store the new scores with the manifest: all, or nothing."""
    replies = [record for record in records.values() if record.is_scorable]
    for record in replies:
        scorers.of(record.task).check(record.answers, bool(record.needles))
    if not all(scorers.of(task).is_instant for task in manifest.tasks):
        replies = _with_questions(replies, manifest)
    rescored: list[Record] = []
    await scorers.score_each(replies, then=rescored.append)
    failed = [record for record in rescored if record.awaits_scorer]
    if failed and not any(record.score for record in rescored):
        raise MeasurementError(f"No score was changed. {failed[0].error}")
    if failed:
        log.warning("%d replies could not be scored. %s", len(failed), failed[0].error)
    folder.save_together(manifest, (record for record in rescored if record != records[record.id]))
    return rescored


def _with_questions(records: list[Record], manifest: Manifest) -> list[Record]:
    """Old records do not hold their question, so it is taken from the prompt, built again."""
    prompts = cache(lambda: Prompts.of_stored_run(manifest))

    def with_its_question(record: Record) -> Record:
        trial = prompts().build(record.point)
        if trial.sha256 != record.prompt_sha256:
            raise InputError(f"This scorer needs the question of {record.id}, and its prompt cannot be rebuilt.")
        return replace(record, question=trial.truth.question)

    return [record if record.answered_at or record.question else with_its_question(record) for record in records]

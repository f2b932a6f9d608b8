"""Scoring stored replies again, without asking the model."""

from dataclasses import replace
from functools import cache
from os import PathLike
from typing import Any

from harness.client.budget import Budget
from harness.core.errors import InputError, MeasurementError, log
from harness.core.record import Record
from harness.core.trial import AnswerKey
from harness.runner.forecast import forecast_of_scoring
from harness.runner.resuming import spec_to_carry_over
from harness.runner.run import Observer
from harness.runner.scoring import Clients, Scorers
from harness.scoring import Scorer, make_scorer
from harness.scoring.base import ScoringRun
from harness.spec import Spec, catalogue, refuse_unused_options
from harness.store import Manifest, RunFolder
from harness.store.manifest import fact_differences
from harness.tasks import Prompts

_OF_THE_RUN = ("max_cost", "max_input_tokens", "timeout", "concurrency")


async def rescore(run: str | PathLike[str], name: str | None, options: dict[str, Any], observer: Observer) -> int:
    """Score a run's stored replies again, and give the number of scores that changed."""
    folder = RunFolder(run)
    spec = _spec_of_the_scorer(folder, name, options)
    scorer = make_scorer(str(spec.scorer), spec)
    with folder.writing():
        manifest, records = folder.manifest(), folder.records()
        replies = [record for record in records.values() if record.is_scorable]
        if not scorer.is_instant:
            replies = _with_questions(replies, manifest)
            records |= {record.id: record for record in replies}
        keys = [AnswerKey(record.question or "", record.answers) for record in replies]
        observer.starting(folder.path, forecast_of_scoring(scorer, keys))

        revision = await scorer.revision()
        if fact_differences(manifest.judge_revision, revision) and "trust_judge" not in options:
            scorer = make_scorer(scorer.name, spec.without("trust_judge"))
        _name_the_scorer(manifest, scorer, revision)
        clients = Clients(Budget(spec, folder.open_spending(records.values()), observer.consent()))
        try:
            scoring = ScoringRun(clients.connect_for_scorer, folder, manifest, keys, is_a_rescore=True)
            rescored = await switch_scorer(folder, manifest, records, Scorers(lambda _: scorer, scoring))
        finally:
            await clients.close()
    return sum(record.score != records[record.id].score for record in rescored)


def _spec_of_the_scorer(folder: RunFolder, name: str | None, options: dict[str, Any]) -> Spec:
    """With the run's caps, and with the stored options of the scorer if it is the run's own."""
    manifest = folder.manifest()
    stored = spec_to_carry_over(manifest)
    in_use = {manifest.scorer_of(task) for task in manifest.tasks or [""]}
    if name is None and len(in_use) > 1:
        raise InputError(f"The tasks of {folder.path} have different scorers. Give --scorer, to score them all.")
    name = name or in_use.pop()
    Spec(model="", scorer=name)  # Only to check the name.
    own = catalogue.SCORER.find(name).declared_options() if stored["scorer"] == name else ()
    kept = {option: stored[option] for option in (*_OF_THE_RUN, *own) if option in stored}
    spec = Spec.from_stored(kept, model="", scorer=name, **options)
    refuse_unused_options(spec)
    return spec


def _name_the_scorer(manifest: Manifest, scorer: Scorer, revision: dict[str, str]) -> None:
    """Put this scorer, and its options, in the place of the last."""
    of_any_scorer = catalogue.options_of_parts(list(catalogue.SCORER.built_in_parts()))
    own = ("scorer", *scorer.declared_options())
    manifest.spec |= {name: option.default for name, option in of_any_scorer.items()}
    manifest.spec |= {name: value for name, value in scorer.spec.stored().items() if name in own}
    manifest.fingerprint["scorer"] = scorer.name
    manifest.scoring = scorer.identify()
    manifest.judge_check, manifest.judge_names = None, []
    manifest.judge_revision, manifest.judge_address = revision, scorer.address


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

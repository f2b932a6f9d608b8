"""Scoring a run's stored replies again. The model under test is not asked."""

import logging
from dataclasses import replace
from functools import cache
from os import PathLike
from typing import Any

from harness.client.budget import Budget
from harness.core.errors import InputError, MeasurementError
from harness.core.record import Record
from harness.core.trial import AnswerKey
from harness.runner.scorers import Clients, Scorers
from harness.scoring import make_scorer
from harness.scoring.base import ScoringRun
from harness.spec import Spec, catalogue
from harness.spec.unused import refuse_unused_options
from harness.store.folder import RunFolder
from harness.store.manifest import Manifest
from harness.tasks.prompts import Prompts

_OF_THE_RUN = ("max_cost", "max_input_tokens", "timeout", "concurrency")

log = logging.getLogger(__name__)


async def rescore(run: str | PathLike[str], name: str | None, options: dict[str, Any]) -> int:
    """Gives the number of scores that changed."""
    folder = RunFolder(run)
    manifest = folder.manifest()
    stored = manifest.spec
    in_use = {manifest.scorer_of(task) for task in manifest.tasks or [""]}
    if name is None and len(in_use) > 1:
        raise InputError(f"The tasks of {folder.path} have different scorers. Give --scorer, to score them all.")
    name = name or in_use.pop()
    Spec(model="", scorer=name)  # Only to check the name.
    own = catalogue.SCORER.find(name).declared_options()
    kept = [*_OF_THE_RUN, *(own if stored["scorer"] == name else ())]
    spec = Spec.from_stored(
        {option: stored[option] for option in kept if option in stored}, model="", scorer=name, **options
    )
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
            keys = [
                AnswerKey(record.question or "", record.answers) for record in records.values() if record.is_scorable
            ]
            scorers = Scorers(
                lambda _: scorer, ScoringRun(clients.connect_for_scorer, folder, manifest, keys, is_a_rescore=True)
            )
            rescored = await switch_scorer(folder, manifest, records, scorers)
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

    @cache
    def prompts() -> Prompts:
        return Prompts.of_stored_run(manifest)

    def question_of(record: Record) -> str:
        trial = prompts().build(record.point)
        if trial.sha256 != record.prompt_sha256:
            raise InputError(f"This scorer needs the question of {record.id}, and its prompt cannot be rebuilt.")
        return trial.truth.question

    return [
        record if record.answered_at or record.question else replace(record, question=question_of(record))
        for record in records
    ]

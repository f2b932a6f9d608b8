"""Joining runs or studies of one experiment, such as the shards of a job array."""

import json
from os import PathLike
from pathlib import Path

from harness.core.errors import InputError, log
from harness.core.record import Record
from harness.spec import Role
from harness.spec.study import identity_of
from harness.store.folder import RunFolder, runs_in
from harness.store.manifest import OF_THE_PROMPTS, Manifest
from harness.store.progress import Progress, unchecked_misses


def merge(*runs: str | PathLike[str], out: str | PathLike[str]) -> int:
    """Join runs, or studies model by model, into `out`, and give its number of records."""
    shards, whole = list(map(Path, runs)), Path(out)
    are_studies = any(map(runs_in, shards))
    parts_of = _runs_of_each_model(shards, whole) if are_studies else {whole: shards}
    joins = []
    for path, parts in parts_of.items():
        target = RunFolder(path)
        sources = [RunFolder(part) for part in parts if part.resolve() != path.resolve()]
        _merged_manifest(target, sources)  # A refusal of any one leaves nothing written.
        joins.append((target, sources))
    return sum(_join(target, sources) for target, sources in joins)


def _runs_of_each_model(studies: list[Path], out: Path) -> dict[Path, list[Path]]:
    """Give each model's folder in `out`, with the runs that go into it."""
    if single := next((path for path in [*studies, out] if RunFolder(path).exists()), None):
        raise InputError(f"{single} holds a single run, and cannot be merged with a study. Give one of its runs.")
    if empty := next((study for study in studies if not runs_in(study)), None):
        raise InputError(f"{empty} is neither a run nor a study: there is no run.json in it or in its folders.")

    folder_of: dict[str, Path] = {}
    runs_of: dict[Path, list[Path]] = {}
    for study in [out, *studies]:
        for run in runs_in(study):
            # A folder's name depends on the order of the models. Two models that come to share one are refused later.
            model = json.dumps(identity_of(RunFolder(run).manifest().spec), sort_keys=True)
            folder = folder_of.setdefault(model, out / run.name)
            runs_of.setdefault(folder, []).append(run)
    for folder, runs in runs_of.items():
        for study in studies:
            if not any(run.parent == study for run in runs):
                log.warning("%s has no run of the model in %s, so that lacks its trials.", study, folder)
    return runs_of


def _join(target: RunFolder, sources: list[RunFolder]) -> int:
    """Give the joined run's number of records. One with a reply wins, and pending batches are kept."""
    with target.writing():
        target.save(_merged_manifest(target, sources))
        records = target.records()
        spending = target.open_spending(records.values())
        for source in sources:
            theirs = source.records()
            taken = {key: record for key, record in theirs.items() if _worth(record) > _worth(records.get(key))}
            # A trial that both have is paid for once here, so that the merged run equals the single one.
            for charge in source.all_charges(theirs.values()):
                if charge.trial in taken or charge.trial not in theirs or charge.state == "reserved":
                    spending.adopt(charge)
            known = {verdict.key for verdict in target.verdicts}
            for verdict in source.verdicts:
                if verdict.key not in known:
                    target.verdicts.append(verdict)
            for record in taken.values():
                target.trials.append(record)
            records |= taken
    return len(records)


def _worth(record: Record | None) -> int:
    if record is None:
        return 0
    if record.score is not None:
        return 3
    return 2 if record.awaits_scorer else 1


def _merged_manifest(target: RunFolder, sources: list[RunFolder]) -> Manifest:
    folders = [target, *sources] if target.exists() or not sources else sources
    merged, *others = [folder.manifest() for folder in folders]
    for source in sources:
        if source.submitting.exists():
            raise InputError(f"{source.path} was stopped while it submitted a batch. Resume it, and then merge.")
    for folder, manifest in zip(folders[1:], others, strict=True):
        if differences := _differences(merged, manifest):
            raise InputError(f"{folders[0].path} and {folder.path} differ in {'; '.join(differences)}.")
        merged.digests |= manifest.digests
        merged.planned += manifest.planned
        merged.from_first_release |= manifest.from_first_release
        merged.learned = merged.learned.joined(manifest.learned)
        if manifest.revision:
            merged.revision = (merged.revision or {}) | manifest.revision
        merged.collected_batches = list(dict.fromkeys(merged.collected_batches + manifest.collected_batches))
        pending = {batch.batch_id: batch for batch in merged.submissions + manifest.submissions}
        merged.submissions = [batch for key, batch in pending.items() if key not in merged.collected_batches]
    fewest_first = sorted(merged.planned, key=lambda cell: cell.trials)
    merged.planned = list({cell.point: cell for cell in fewest_first}.values())
    merged.spec["shard"] = None
    merged.learned = merged.learned.model_copy(update={"rechecked_until": _rechecked_until(folders)})
    return merged


def _rechecked_until(folders: list[RunFolder]) -> str | None:
    """Misses that a shard has not checked stay unchecked in the whole."""
    checked, behind = [], []
    for folder in folders:
        learned, progress = folder.manifest().learned, Progress(folder.records().values())
        if learned.rechecked_until is not None and unchecked_misses(learned, progress.entries.values()):
            behind.append(learned.rechecked_until)
        checked.append(progress.last_answered)
    has_rechecks = any(folder.manifest().learned.rechecked_until is not None for folder in folders)
    return min(behind, default=max(checked)) if has_rechecks else None


def _differences(ours: Manifest, theirs: Manifest) -> list[str]:
    differences = list(ours.option_differences(theirs, [Role.MODEL, *OF_THE_PROMPTS]).values())
    differences += ours.revision_differences(theirs) + ours.input_differences(theirs) + ours.scorer_differences(theirs)
    differences += [f"their judges, by {difference}" for difference in ours.judge_differences(theirs)]
    served_by = ours.learned.served_by, theirs.learned.served_by
    if all(served_by) and served_by[0] != served_by[1]:
        differences.append(f"who served them ({served_by[0]} against {served_by[1]})")
    if ours.plan.name != theirs.plan.name:
        differences.append(f"their plans (a {ours.plan.name} against a {theirs.plan.name})")
    if ours.preflight.sizing != theirs.preflight.sizing:
        differences.append("the sizes that they learned from the server")
    return differences

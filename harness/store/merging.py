"""Joining runs of one experiment, such as the shards of a job array."""

from os import PathLike

from harness.core.errors import InputError
from harness.core.record import Record
from harness.spec import Role
from harness.store.folder import RunFolder
from harness.store.manifest import OF_THE_PROMPTS, Manifest


def merge(*runs: str | PathLike[str], out: str | PathLike[str]) -> int:
    """Join runs into `out`, and give its number of records. One with a reply wins, and pending batches are kept."""
    target = RunFolder(out)
    sources = [RunFolder(run) for run in runs if RunFolder(run).path.resolve() != target.path.resolve()]
    _merged_manifest(target, sources)  # A refusal leaves no new folder behind.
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
    return merged


def _differences(ours: Manifest, theirs: Manifest) -> list[str]:
    differences = list(ours.option_differences(theirs, [Role.MODEL, *OF_THE_PROMPTS]).values())
    differences += ours.revision_differences(theirs) + ours.input_differences(theirs) + ours.scorer_differences(theirs)
    differences += [f"their judges, by {difference}" for difference in ours.judge_differences(theirs)]
    if ours.plan.name != theirs.plan.name:
        differences.append(f"their plans (a {ours.plan.name} against a {theirs.plan.name})")
    if ours.preflight.sizing != theirs.preflight.sizing:
        differences.append("the sizes that they learned from the server")
    return differences

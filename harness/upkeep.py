"""Working on finished runs, with no model: showing a trial, scoring again, and joining shards."""

import difflib
import re
from dataclasses import dataclass, replace
from os import PathLike

from harness import scoring
from harness.core.errors import InputError
from harness.core.trial import Record, Trial, is_simulated
from harness.runner.experiment import Experiment
from harness.spec import Spec
from harness.store import RunFolder


@dataclass(frozen=True)
class Shown:
    record: Record
    trial: Trial | None
    """Built again from the spec. None unless it is exactly what was sent."""
    simulated: bool
    problem: str | None = None


def show(run: str | PathLike[str], trial_id: str) -> Shown:
    folder = RunFolder(run)
    manifest, records = folder.manifest(), folder.records()
    if trial_id not in records:
        close = difflib.get_close_matches(trial_id, list(records)[:5000], n=3, cutoff=0)
        raise InputError(f"{folder.path} has no trial {trial_id!r}. Its ids look like: {', '.join(close)}.")
    record, simulated = records[trial_id], is_simulated(manifest.spec["model"])
    try:
        # The grid may have shrunk since this trial was asked.
        experiment = Experiment(Spec(**manifest.spec | {"trials": max(manifest.spec["trials"] or 0, record.item + 1)}))
        experiment.apply_sizing(manifest)
        trial = experiment.build(record.point)
    except InputError as error:
        return Shown(record, None, simulated, f"The prompt cannot be rebuilt. {error}")
    if trial.sha256 == record.prompt_sha256:
        return Shown(record, trial, simulated)
    digests = experiment.tasks[record.task].digests
    changed = [name for name, digest in digests.items() if manifest.digests.get(name) != digest]
    cause = f"the {', '.join(changed)} has changed" if changed else "the tokenizer or the task has changed"
    return Shown(record, None, simulated, f"The rebuilt prompt does not match the stored hash: {cause} since the run.")


def rescore(run: str | PathLike[str], scorer: str) -> int:
    """Score the stored replies again, and give the number whose score changed. Unscored trials stay unscored."""
    folder = RunFolder(run)
    Spec(**folder.manifest().spec | {"scorer": scorer})
    with folder.writing():
        manifest = folder.manifest()
        before = [record for record in folder.records().values() if record.score is not None]
        try:
            after = [scoring.score(record, scorer) for record in before]
        except re.error as error:
            raise InputError(f"The answer {error.pattern!r} is not a regular expression: {error}.") from None
        for old, new in zip(before, after, strict=True):
            if new != old:
                folder.append(new)
        manifest.spec["scorer"] = manifest.fingerprint["scorer"] = scorer
        folder.save(manifest)
    return sum(old.score != new.score for old, new in zip(before, after, strict=True))


def merge(*runs: str | PathLike[str], out: str | PathLike[str]) -> int:
    """Join runs of one experiment, and give the number of records. A scored record wins over an unscored one."""
    target = RunFolder(out)
    folders = [*([target] if target.exists() else []), *map(RunFolder, runs)]
    merged, *others = manifests = [folder.manifest() for folder in folders]
    for folder, manifest in zip(folders[1:], others, strict=True):
        differences = list(merged.differences(manifest).values())
        if merged.preflight.get("sizing") != manifest.preflight.get("sizing"):
            differences.append("the sizes that they learned from the server")
        if differences:
            raise InputError(f"{folders[0].path} and {folder.path} differ in {'; '.join(differences)}.")
        merged.digests |= manifest.digests
    cells = sorted((cell for manifest in manifests for cell in manifest.planned), key=lambda cell: cell["trials"])
    planned = {(cell["task"], cell["condition"], cell["length"], cell["depth"]): cell for cell in cells}

    with target.writing():
        records = target.records()
        target.save(replace(merged, spec=merged.spec | {"shard": None}, planned=list(planned.values()), batches={}))
        for run in runs:
            for key, record in RunFolder(run).records().items():
                if key not in records or (records[key].score is None and record.score is not None):
                    records[key] = record
                    target.append(record)
    return len(records)

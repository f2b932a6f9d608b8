"""One stored trial, with its prompt built again."""

import difflib
from dataclasses import dataclass
from os import PathLike

from harness.core.errors import InputError
from harness.core.record import Record
from harness.core.trial import Trial
from harness.runner.prompts import Prompts
from harness.store.folder import RunFolder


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
    record = records[trial_id]
    try:
        prompts = Prompts.of_stored_run(manifest)
        trial = prompts.build(record.point)
    except (InputError, LookupError) as error:
        return Shown(record, None, manifest.simulated, f"The prompt cannot be rebuilt. {error}")
    if trial.sha256 == record.prompt_sha256:
        return Shown(record, trial, manifest.simulated)
    digests = prompts.tasks[record.task].digests
    changed = ", ".join(name for name, digest in digests.items() if manifest.digests.get(name) != digest)
    cause = f"the {changed or 'tokenizer or the task'} has changed since the run"
    return Shown(record, None, manifest.simulated, f"The rebuilt prompt does not match the stored hash: {cause}.")

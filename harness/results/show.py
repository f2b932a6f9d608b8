"""The trials of a stored run, with their prompts built again: to be read, or to be sent once more with curl."""

import difflib
import json
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import InputError, MeasurementError
from harness.core.record import FAILED_ANSWERS, Outcome, Record
from harness.core.trial import WITHOUT_THE_ANSWER, Trial
from harness.providers import Provider
from harness.providers.chat_form import chat_prompt
from harness.providers.remote import Remote
from harness.providers.wire import Json
from harness.spec import Spec, catalogue
from harness.store import Manifest, RunFolder
from harness.store.lines import writing_to
from harness.tasks import Prompts


@dataclass(frozen=True)
class Shown:
    """A stored trial with its prompt, or with the reason why that cannot be built again."""

    record: Record
    trial: Trial | None  # Built again from the spec. None unless it is exactly what was sent.
    simulated: bool
    problem: str | None = None


class StoredRun:
    """A run folder, opened to look at its trials."""

    def __init__(self, run: str | PathLike[str]) -> None:
        self.folder = RunFolder(run)
        self.manifest = self.folder.manifest()
        self._records = self.folder.records()

    def record(self, trial_id: str) -> Record:
        if trial_id not in self._records:
            close = difflib.get_close_matches(trial_id, list(self._records)[:5000], n=3, cutoff=0)
            raise InputError(f"{self.folder.path} has no trial {trial_id!r}. Its ids look like: {', '.join(close)}.")
        return self._records[trial_id]

    def records(self, outcomes: Collection[Outcome] = ()) -> list[Record]:
        """Give the records in the grid's order. Not giving an answer that the prompt lacks is no failure."""
        records = sorted(self._records.values(), key=lambda r: (r.task, r.length, r.depth or 0, r.item, r.id))
        if not outcomes:
            return records
        fair = [r for r in records if r.condition not in WITHOUT_THE_ANSWER or r.outcome not in FAILED_ANSWERS]
        return [record for record in fair if record.outcome in outcomes]

    def show(self, record: Record) -> Shown:
        simulated = self.manifest.simulated
        try:
            trial = self._prompts.as_sent(record)
        except (InputError, LookupError) as error:
            return Shown(record, None, simulated, f"The prompt cannot be rebuilt. {error}")
        if trial.sha256 == record.prompt_sha256:
            return Shown(record, trial, simulated)
        digests = self._prompts.tasks[record.task].digests
        changed = ", ".join(name for name, digest in digests.items() if self.manifest.digests.get(name) != digest)
        cause = f"the {changed or 'tokenizer or the task'} has changed since the run"
        return Shown(record, None, simulated, f"The rebuilt prompt does not match the stored hash: {cause}.")

    @cached_property
    def _prompts(self) -> Prompts:
        return Prompts.of_stored_run(self.manifest)


def show(run: str | PathLike[str], trial_id: str) -> Shown:
    """Give one trial of a run, with its exact prompt."""
    stored = StoredRun(run)
    return stored.show(stored.record(trial_id))


class Export(NamedTuple):
    """The files of the exported requests, and a command that sends one."""

    files: list[Path]
    command: str | None  # It sends the first file. None if the model was not asked over HTTP.


def export(run: StoredRun, records: Sequence[Record], folder: Path) -> Export:
    """Write each record's request into the folder, as the body that was sent."""
    provider = _provider_of(run.manifest)
    files, url = [], ""
    for record in records:
        shown = run.show(record)
        if shown.trial is None:
            raise MeasurementError(f"{record.id} was not exported. {shown.problem}")
        cap = record.output_cap or shown.trial.prescribed_cap or run.manifest.preflight.output_cap
        trial = replace(shown.trial, cache_marks=tuple(record.cache_marks), max_output_tokens=cap)
        trial = trial.conceding(run.manifest.learned.concessions)
        url, body = provider.request_as_sent(trial, record.sent) if provider else ("", _as_a_chat(run.manifest, trial))
        files.append(folder / (re.sub(r"[^\w.-]", "_", record.id) + ".json"))
        _write_anew(files[-1], json.dumps(body, indent=1))
    return Export(files, _curl(provider, url, files[0]) if provider and files else None)


def _provider_of(manifest: Manifest) -> Remote | None:
    """Neither the tasks nor the scorer are loaded for this, and nothing is contacted."""
    address = manifest.fingerprint.get("base_url")
    if not address:
        return None
    kind: type[Provider] = catalogue.PROVIDER.find(catalogue.provider_name(manifest.spec["model"]))
    if not issubclass(kind, Remote):
        return None
    names = [*kind.declared_options(), "model", "param", "batch"]
    stored = {name: value for name, value in manifest.spec.items() if name in names}
    if not stored["base_url"] and not stored["api_key_env"]:  # The vendor's own variables gave the address and key.
        stored["api_key_env"] = kind.key_variables[0]
    return kind(stored["model"].partition(":")[2], Spec.from_stored(stored | {"base_url": address}))


def _as_a_chat(manifest: Manifest, trial: Trial) -> Json:
    return {"model": manifest.spec["model"], "max_tokens": trial.max_output_tokens, **chat_prompt(trial)}


def _write_anew(path: Path, text: str) -> None:
    if path.exists() and path.read_bytes() != text.encode():
        raise InputError(f"{path} exists, and holds something else. Move it, or give another folder to --export.")
    with writing_to(path.parent):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


def _curl(provider: Remote, url: str, file: Path) -> str:
    """The shell fills in the keys, from the variables that the run read them from."""
    words = ["curl", shlex.quote(url), "-H 'Content-Type: application/json'"]
    words += [f"-H {shlex.quote(f'{name}: {value}')}" for name, value in provider.protocol_headers().items()]
    for start, variable in provider.secret_headers().items():
        words.append(f'-H {shlex.quote(start)}"${variable}"')
    return " ".join([*words, "--data-binary", shlex.quote(f"@{file}")])

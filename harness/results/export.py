"""Stored trials as the bodies of their requests, so that curl can send them again."""

import json
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.core.errors import InputError, MeasurementError
from harness.core.record import Record
from harness.core.trial import Trial
from harness.providers import Provider
from harness.providers.remote import Remote
from harness.providers.wire import Json
from harness.results.show import StoredRun
from harness.spec import Spec, catalogue
from harness.store.lines import writing_to
from harness.store.manifest import Manifest


class Export(NamedTuple):
    files: list[Path]
    command: str | None
    """It sends the first file. None if the model was not asked over HTTP."""


def export(run: StoredRun, records: Sequence[Record], folder: Path) -> Export:
    provider = _provider_of(run.manifest)
    files, url = [], ""
    for record in records:
        shown = run.show(record)
        if shown.trial is None:
            raise MeasurementError(f"{record.id} was not exported. {shown.problem}")
        cap = shown.trial.prescribed_cap or run.manifest.preflight.output_cap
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
    return kind(stored["model"].partition(":")[2], Spec.from_stored(stored, base_url=address))


def _as_a_chat(manifest: Manifest, trial: Trial) -> Json:
    messages = [{"role": message.role, "content": message.content} for message in trial.messages]
    return {"model": manifest.spec["model"], "max_tokens": trial.max_output_tokens, "messages": messages}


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

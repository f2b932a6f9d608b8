"""A study: an ordinary run for each model, one after the other, under one forecast and one budget."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.client.budget import Deadline
from harness.core.errors import InputError, MeasurementError
from harness.runner import measuring, resuming
from harness.runner.forecast import Forecast, total_of_forecasts
from harness.runner.run import Observer, Relay, Run
from harness.spec import Spec
from harness.spec.study import identity_of
from harness.store import OF_THE_PROMPTS, RunFolder, Total, numbered, runs_in, total_of
from harness.store.folder import locked


@dataclass(frozen=True)
class Study:
    """The runs of several models on the same prompts. It can be given wherever its folder's path can."""

    path: Path
    runs: list[Run]
    failures: dict[str, str]  # The cause, for each model that has no run.

    @property
    def complete(self) -> bool:
        return not self.failures and all(run.complete for run in self.runs)

    def __fspath__(self) -> str:
        return str(self.path)


async def forecast(specs: Sequence[Spec]) -> Forecast:
    """Forecast the runs of all the models together. Nothing is sent or written."""
    _, placed = placed_in_a_study(specs)
    return total_of_forecasts([await measuring.forecast(spec) for spec in placed])


async def measure(specs: Sequence[Spec], observer: Observer) -> Study:
    """Run each model in turn. Bad input for any stops all beforehand, and a later failure stops only its own."""
    deadline = Deadline(specs[0].max_time)
    path, placed = placed_in_a_study(specs)
    names = names_of(placed)
    forecasts, failures = {}, {}
    for name, spec in zip(names, placed, strict=True):
        try:
            forecasts[name] = await measuring.forecast(spec)
        except MeasurementError as error:
            failures[name] = str(error)
    with locked(path):  # The models share one budget, which a second process would spend again.
        observer.starting(path, total_of_forecasts(list(forecasts.values())))
        runs = await _in_turn(dict(zip(names, placed, strict=True)), forecasts, failures, observer, deadline)
    return Study(path, runs, failures)


async def _in_turn(
    specs: dict[str, Spec],
    forecasts: dict[str, Forecast],
    failures: dict[str, str],
    observer: Observer,
    deadline: Deadline,
) -> list[Run]:
    """Run the models that have a forecast. One that fails is added to `failures`."""
    folders = {name: RunFolder(str(spec.out)) for name, spec in specs.items()}
    if any(
        spec.fresh for spec in specs.values()
    ):  # All at once, so that an interruption does not leave old results among the new.
        _set_aside(folders.values())

    runs = []
    faulty_servers: dict[str, str] = {}  # Each address, with the model on which its fault showed.
    spent = {name: _spent_in(folder) for name, folder in folders.items()}
    for name, spec in specs.items():
        if forecasts.pop(name, None) is None:
            continue
        if spec.base_url in faulty_servers:
            failures[name] = f"It was not asked, since its server failed {faulty_servers[spec.base_url]}."
            continue
        relay = Relay(observer, name, list(forecasts.values()))
        elsewhere = Total.of(total for other, total in spent.items() if other != name)
        try:
            runs.append(await measuring.measure(spec.replace(fresh=False), relay, elsewhere, deadline))
        except (InputError, MeasurementError) as error:
            failures[name] = str(error)
        else:
            if runs[-1].server_is_at_fault and spec.base_url:
                faulty_servers[spec.base_url] = name
        if relay.called_off:  # A run that has scores ends without raising.
            raise relay.called_off
        spent[name] = _spent_in(folders[name])
    return runs


def placed_in_a_study(specs: Sequence[Spec], kind: str = "study") -> tuple[Path, list[Spec]]:
    """Give the study's folder, and each spec with its own folder in there."""
    path = specs[0].out or Path("runs", f"{kind}-{_digest_of_the_prompts(specs[0])}")
    if RunFolder(path).exists():
        raise InputError(f"{path} holds a single run. Give the study another --out.")
    for run in [] if specs[0].fresh else runs_in(path)[:1]:  # A model that is added gets the others' questions.
        specs = [resuming.with_the_stored_order(spec, RunFolder(run).manifest().spec) for spec in specs]
    folders: list[Path] = []
    for spec in specs:
        folders.append(_folder_for(spec, path, taken=folders))
    return path, [spec.replace(out=folder) for spec, folder in zip(specs, folders, strict=True)]


def _digest_of_the_prompts(spec: Spec) -> str:
    """The models are no part of it, so that adding one resumes the others."""
    stored, known = spec.stored(), spec.known_options()
    of_the_prompts = [name for name, option in known.items() if option.role in OF_THE_PROMPTS]
    chosen = {name: stored[name] for name in of_the_prompts if getattr(spec, name) != known[name].default}
    grid = stored["depths"] if spec.pack else None  # Packed prompts depend on it.
    identity = json.dumps([chosen, grid, spec.plan_class().name, stored["shard"]], sort_keys=True)
    return hashlib.sha256(identity.encode()).hexdigest()[:6]


def _folder_for(spec: Spec, study: Path, taken: list[Path]) -> Path:
    """The folder that already holds this model, or else a free one that is named after it."""
    is_measured_anew = spec.function and not spec.out
    for run in [] if is_measured_anew else runs_in(study):
        if identity_of(RunFolder(run).manifest().spec) == identity_of(spec.stored()):
            return run
    name = re.sub(r"[^\w.]+", "-", spec.label or spec.model).lower()[-60:].strip("-.") or "model"
    paths = numbered(study / name)
    return next(path for path in paths if path not in taken and not RunFolder(path).exists())


def names_of(specs: Sequence[Spec]) -> list[str]:
    """Give each model a name that tells it from the others."""
    plain = [spec.label or spec.model for spec in specs]
    named = zip(plain, specs, strict=True)
    return [name if plain.count(name) == 1 else f"{name} in {spec.out}" for name, spec in named]


def _set_aside(folders: Iterable[RunFolder]) -> None:
    for folder in filter(RunFolder.exists, folders):
        with folder.writing():
            resuming.set_aside(folder)


def _spent_in(folder: RunFolder) -> Total:
    return total_of(folder.all_charges(folder.records().values()))

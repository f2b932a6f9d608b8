"""Finding the folder in which an experiment belongs, and taking over what that folder already holds.

A run is its prompts and its model, and not its list of options.
"""

import shlex
from contextlib import suppress
from pathlib import Path
from random import Random
from typing import Any

from harness.core.errors import InputError, log
from harness.core.trial import REFERENCES
from harness.providers import make_provider
from harness.providers.remote import Remote
from harness.runner.experiment import Experiment
from harness.spec import Role, Spec, catalogue
from harness.spec.parties import JUDGE, MODEL, given_for_another, note_keys_left_behind
from harness.store import OF_THE_PROMPTS, Entry, Manifest, Progress, RunFolder, numbered, prompt_mark, released
from harness.tasks import Prompts

_RUNS = Path("runs")

# How many of the stored prompts are built again to see that they are still the same.
_MOST_PROMPTS = 100
_MOST_TOKENS = 1_000_000

READ_DIFFERENTLY = (
    "The release that made it sent PDFs, web pages and notebooks as their source, and sent git-ignored files and run "
    "folders too. They are now read as their text, or left out. Its results can still be read."
)


def folder_for(experiment: Experiment) -> RunFolder:
    """Give a run's folder. By default it is named after the experiment, so that the same command finds it again.

    What the name cannot tell apart, such as two revisions of one model, goes into NAME-2, NAME-3 and so on. So
    does each run of a function that was given as an object, since nothing shows that its state is still the same.
    """
    if experiment.spec.out:
        return RunFolder(experiment.spec.out)
    current = experiment.manifest
    names = _default_names(experiment)
    candidates = [] if experiment.spec.function else [folder for name in names for folder in _existing(name)]
    for folder in candidates:
        earlier = folder.manifest()
        if not _differences_in_kind(earlier, experiment) and not earlier.revision_differences(current):
            return folder
    _note_a_run_whose_files_were_misread(experiment)
    return next(folder for folder in map(RunFolder, numbered(_RUNS / names[0])) if not folder.exists())


def spec_to_carry_over(manifest: Manifest) -> dict[str, Any]:
    """Give a stored spec, less what was given for an address that came from the environment, and is now another."""
    stored = dict(manifest.spec)
    for party, address in ((MODEL, manifest.fingerprint.get("base_url")), (JUDGE, manifest.judge_address)):
        given = [name for name in (*party.credentials, *party.terms) if stored.get(name)]
        if given and not stored[party.address] and _leads_elsewhere(stored[party.model], address):
            note_keys_left_behind(party, stored, changes={})
            stored = {name: value for name, value in stored.items() if name not in given}
    return stored


def _leads_elsewhere(model: str, address: str | None) -> bool:
    """A folder that does not say where its judge was asked vouches only for the vendor's own address."""
    try:
        provider = make_provider(Spec(model=model))
    except InputError:
        return address is not None
    if not isinstance(provider, Remote):
        return False
    return provider.address != address if address else not provider.is_hosted


def spec_as_the_folder_has_it(spec: Spec, folder: RunFolder) -> Spec:
    """Give the spec with what a run keeps unless it is given anew: its scorer, and the order of its questions."""
    stored = spec_to_carry_over(folder.manifest()) if folder.exists() and not spec.fresh else {}
    return _with_the_stored_scorer(with_the_stored_order(spec, stored), stored)


def with_the_stored_order(spec: Spec, stored: dict[str, Any]) -> Spec:
    """Give the spec that picks the same questions as a stored one, unless it has an order of its own."""
    order = stored.get("question_order", spec.question_order)
    is_kept = spec.questions and order != spec.question_order and not spec.is_given("question_order")
    return spec.replace(question_order=order) if is_kept else spec


def _with_the_stored_scorer(spec: Spec, stored: dict[str, Any]) -> Spec:
    name = stored.get("scorer")
    if name is None or spec.scorer not in (None, name):
        return spec
    names = ["scorer", *catalogue.SCORER.find(name).declared_options()]
    given = {option: getattr(spec, option) for option in names if spec.is_given(option)}
    left_behind = given_for_another(stored, given)
    names = [option for option in names if option not in left_behind]
    kept = {option: stored[option] for option in names if stored.get(option) is not None}
    missing = {option: value for option, value in kept.items() if getattr(spec, option, None) != value}
    missing = {option: value for option, value in missing.items() if option == "scorer" or option not in given}
    return spec.replace(**given | missing) if missing else spec


def set_aside(folder: RunFolder) -> None:
    """Move a run out of the way for --fresh, and say where it is and what it still has at a batch service."""
    pending = []
    with suppress(InputError):  # A damaged run can be set aside too.
        pending = [str(batch.batch_id) for batch in folder.manifest().submissions]
    pending += ["one that was never confirmed"] if folder.submitting.exists() else []
    place = folder.set_aside()
    log.warning("The earlier results are now in %s.", place)
    if pending:
        log.warning(
            "That run has a pending batch, which is paid for and not collected: %s. To collect it: %s",
            ", ".join(pending),
            shlex.join(["ucurve", "run", "--like", str(place), "--out", str(place)]),
        )


def take_over(experiment: Experiment, folder: RunFolder, progress: Progress) -> Manifest | None:
    """Carry what the folder knows into the experiment's manifest. Gives the folder's own, if it binds the run."""
    if not folder.exists():
        return None
    earlier, current = folder.manifest(), experiment.manifest
    current.from_first_release = earlier.from_first_release and earlier.spec["param"] == current.spec["param"]
    unconfirmed = folder.unconfirmed_submission()
    if not (progress.entries or earlier.submissions or unconfirmed):  # A try that never got through binds nobody.
        return None
    if experiment.prompts.sized_by_server:
        experiment.prompts.size_by(earlier.preflight.sizing)
    pending = earlier.model_copy(update={"submissions": [unconfirmed]}) if unconfirmed else earlier
    _refuse_another_experiment(experiment, pending, progress, str(folder.path))

    current.digests = earlier.digests | current.digests
    own = current.preflight.model_dump(include={"output_cap", "advertised_window"})
    current.preflight = earlier.preflight.model_copy(update=own)
    current.learned = earlier.learned
    if earlier.learned.lacks_a_cache_for(experiment.longest_length):
        experiment.plan.do_without_a_cache()
    experiment.has_a_new_scorer = _needs_rescoring(earlier, current)
    if not experiment.has_a_new_scorer:
        current.judge_check, current.judge_names = earlier.judge_check, earlier.judge_names
        current.judge_revision = earlier.judge_revision | current.judge_revision
    current.submissions = earlier.submissions
    current.collected_batches = earlier.collected_batches
    if earlier.spec == current.spec:
        current.plan.conclusion = earlier.plan.conclusion
    says_if_it_finished = "finished_at" in earlier.plan.model_fields_set  # An older folder may have, for all we know.
    current.plan.finished_at = earlier.plan.finished_at if says_if_it_finished else progress.last_answered
    _keep_absent_tasks(earlier, current)
    return earlier


def _needs_rescoring(earlier: Manifest, current: Manifest) -> bool:
    """Say whether the stored scores are another scorer's, or another judge's."""
    return bool(earlier.scorer_differences(current) or earlier.judge_differences(current))


def adopt_revision(earlier: Manifest | None, current: Manifest, folder: RunFolder) -> bool:
    """Keep all that is known of the model. False if the folder knows something of it that could not be checked."""
    if earlier is None:
        return True
    if not earlier.revision and current.revision:
        log.warning(
            "%s does not say which revision of the model answered, so it is taken to be the one that is there now. "
            "If it was another, give --fresh.",
            folder.path,
        )
    is_confirmed = not earlier.revision or bool(current.revision)
    if earlier.revision is None and not current.revision:
        current.revision = None
    else:
        current.revision = (earlier.revision or {}) | (current.revision or {})
    return is_confirmed


def _keep_absent_tasks(earlier: Manifest, current: Manifest) -> None:
    """A task that this command leaves out still has its trials in the folder, which must go on describing them."""
    absent = earlier.tasks.keys() - current.tasks.keys()
    if not absent:
        return
    current.tasks = earlier.tasks | current.tasks
    current.planned += [cell for cell in earlier.planned if cell.task in absent]
    current.remarks = list(dict.fromkeys(earlier.remarks + current.remarks))
    references = [*earlier.spec["task"].split(","), *current.spec["task"].split(",")]
    current.spec["task"] = current.fingerprint["task"] = ",".join(dict.fromkeys(references))
    for name in earlier.roles.keys() - current.roles.keys():
        current.roles[name] = earlier.roles[name]
        if name in earlier.spec and name != "depths":
            current.spec[name], current.fingerprint[name] = earlier.spec[name], earlier.fingerprint[name]


def _note_a_run_whose_files_were_misread(experiment: Experiment) -> None:
    """Its folder is named after the text as it was then read, so it would otherwise be passed over with no word."""
    if not _reads_files_differently(experiment):
        return
    current = experiment.manifest
    title = released.folder_name(current, "", {}).rpartition("-")[0]
    inputs = [name for task in experiment.tasks.values() for name in task.inventories]
    for folder in filter(RunFolder.exists, map(RunFolder, _RUNS.glob(f"{title}-*"))):
        earlier = folder.manifest()
        if earlier.from_first_release and all(earlier.spec.get(name) == current.spec[name] for name in inputs):
            log.warning("%s cannot be resumed, so this is a new run. %s", folder.path, READ_DIFFERENTLY)


def _default_names(experiment: Experiment) -> list[str]:
    """The first release put the scorer into the name, so the run may lie under any of its scorers'."""
    manifest = experiment.manifest
    known = experiment.spec.known_options()
    novelties = {
        name: manifest.fingerprint[name]
        for name, role in manifest.roles.items()
        if name not in released.FINGERPRINTED and role is not Role.SETTING
        if getattr(experiment.spec, name) != known[name].default
    }
    default = next(iter(experiment.tasks.values())).scorer
    chosen = experiment.spec.scorer if experiment.spec.scorer in released.SCORERS else default
    scorers = dict.fromkeys([chosen, default, *released.SCORERS])
    return [released.folder_name(manifest, str(scorer), novelties) for scorer in scorers]


def _existing(name: str) -> list[RunFolder]:
    paths = [_RUNS / name, *sorted(path for path in _RUNS.glob(f"{name}-*") if path.name[len(name) + 1 :].isdigit())]
    return [folder for folder in map(RunFolder, paths) if folder.exists()]


def _differences_in_kind(earlier: Manifest, experiment: Experiment) -> list[str]:
    """Give what makes an earlier run another experiment, whatever its prompts turn out to be."""
    current = experiment.manifest
    causes = list(earlier.option_differences(current, [Role.MODEL]).values())
    causes += earlier.input_differences(current)
    of_the_prompts = earlier.option_differences(current, OF_THE_PROMPTS)
    if "tokenizer" in of_the_prompts:
        causes.append(of_the_prompts["tokenizer"])
    if not earlier.tasks.keys() & current.tasks.keys():
        causes.append(f"--task ({earlier.spec['task']!r} against {current.spec['task']!r})")
    if earlier.plan.name != current.plan.name:
        causes.append(f"its plan ({earlier.plan.name} against {current.plan.name})")
    else:
        causes += experiment.plan.differences_from(earlier.plan)
    return causes


def _refuse_another_experiment(experiment: Experiment, earlier: Manifest, progress: Progress, place: str) -> None:
    current = experiment.manifest
    causes = _differences_in_kind(earlier, experiment)
    if progress.has_replies or earlier.submissions:  # A model that never answered may be mended in place.
        causes += earlier.revision_differences(current)
    if current.preflight.output_cap < earlier.preflight.output_cap:
        causes.append(f"--max-output-tokens (it may rise from {earlier.preflight.output_cap}, not fall)")
    options = earlier.option_differences(current, OF_THE_PROMPTS)
    options.pop("task", None)
    if not causes and (changed := changed_prompt(experiment.prompts, progress)):
        causes = why_it_changed(changed, options)
    elif earlier.submissions:  # The prompts of a pending batch have no hashes yet to vouch for them.
        causes += options.values()
        if not earlier.tasks.keys() <= current.tasks.keys():
            causes.append("--task (a batch is pending, so no task can be left out)")
    if not causes and _changes_an_absent_task(experiment, earlier, progress):
        causes = [phrase for name, phrase in options.items() if name in current.roles]
    if causes:
        was_misread = earlier.from_first_release and earlier.input_differences(current)
        why = f" {READ_DIFFERENTLY}" if was_misread and _reads_files_differently(experiment) else ""
        raise InputError(
            f"{place} holds another experiment, which differs in {'; '.join(dict.fromkeys(causes))}.{why}\n"
            "Use the same options, another --out, or --fresh to set the earlier results aside."
        )


def _reads_files_differently(experiment: Experiment) -> bool:
    inventories = (inventory for task in experiment.tasks.values() for inventory in task.inventories.values())
    return any(inventory.was_once_read_differently for inventory in inventories)


def _changes_an_absent_task(experiment: Experiment, earlier: Manifest, progress: Progress) -> bool:
    """The folder will describe a task that this command leaves out by this command's options, so they must fit it."""
    current = experiment.manifest
    changed = earlier.option_differences(current, OF_THE_PROMPTS).keys() & current.roles.keys()
    if earlier.tasks.keys() <= current.tasks.keys() or changed <= {"task"}:
        return False
    kept = {name: earlier.spec[name] for name in earlier.roles.keys() - current.roles.keys() if earlier.spec.get(name)}
    try:
        prompts = Prompts(experiment.spec.replace(task=earlier.spec["task"], **kept), experiment.provider.tokenizer)
    except InputError:
        return True
    if prompts.sized_by_server:
        prompts.size_by(earlier.preflight.sizing)
    return changed_prompt(prompts, progress) is not None


def changed_prompt(prompts: Prompts, progress: Progress) -> str | None:
    """Give the id of a stored trial that would now be asked differently, if a sample of them has one."""
    entries = [entry for entry in progress.entries.values() if entry.point.task in prompts.tasks]
    entries = [entry for entry in entries if not entry.is_a_recheck]
    for entry in _sample(entries):
        try:
            trial = prompts.as_sent(entry)
        except (InputError, ValueError, LookupError, AssertionError):  # The task no longer has such a trial.
            return entry.point.id
        if prompt_mark(trial.sha256, trial.expected) != entry.prompt_mark:
            return entry.point.id
    return None


def _sample(entries: list[Entry]) -> list[Entry]:
    """The shortest trial of each task and condition, and then others at random."""
    longest_first = sorted(entries, key=lambda entry: -entry.prompt_tokens)
    sample = list({(entry.point.task, entry.point.condition): entry for entry in longest_first}.values())
    trials = [entry for entry in entries if entry.point.condition not in REFERENCES]
    tokens = 0
    for entry in Random(0).sample(trials, min(len(trials), _MOST_PROMPTS)):
        if tokens + entry.prompt_tokens <= _MOST_TOKENS:
            tokens += entry.prompt_tokens
            sample.append(entry)
    return sample


def why_it_changed(trial_id: str, options: dict[str, str]) -> list[str]:
    """Give the causes of a changed prompt: the options that differ, or else only that its hash does."""
    return list(options.values()) or [f"its prompts (that of {trial_id} no longer matches its stored hash)"]

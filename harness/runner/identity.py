"""Whether a folder holds this experiment. A run is its prompts and its model, and not its list of options."""

from random import Random

from harness.core.errors import InputError
from harness.core.trial import REFERENCES
from harness.runner.experiment import Experiment
from harness.spec import Role
from harness.store.manifest import OF_THE_PROMPTS, Manifest
from harness.store.progress import Entry, Progress, prompt_mark
from harness.tasks.prompts import Prompts

# How many of the stored prompts are built again to see that they are still the same.
_MOST_PROMPTS = 100
_MOST_TOKENS = 1_000_000

READ_DIFFERENTLY = (
    "The release that made it sent PDFs, web pages and notebooks as their source, and sent git-ignored files and run "
    "folders too. They are now read as their text, or left out. Its results can still be read."
)


def differences_in_kind(earlier: Manifest, experiment: Experiment) -> list[str]:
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


def refuse_another_experiment(experiment: Experiment, earlier: Manifest, progress: Progress, place: str) -> None:
    current = experiment.manifest
    causes = differences_in_kind(earlier, experiment)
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
        why = f" {READ_DIFFERENTLY}" if was_misread and reads_files_differently(experiment) else ""
        raise InputError(
            f"{place} holds another experiment, which differs in {'; '.join(dict.fromkeys(causes))}.{why}\n"
            "Use the same options, another --out, or --fresh to set the earlier results aside."
        )


def reads_files_differently(experiment: Experiment) -> bool:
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
    """The id of a stored trial that would now be asked differently, if a sample of them has one."""
    entries = [entry for entry in progress.entries.values() if entry.point.task in prompts.tasks]
    for entry in _sample(entries):
        try:
            trial = prompts.build(entry.point).with_tag(entry.tag)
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
    return list(options.values()) or [f"its prompts (that of {trial_id} no longer matches its stored hash)"]

"""One file a task. A task turns a point of the grid into a prompt and its answer key."""

from harness.core.errors import InputError
from harness.core.trial import Message, Point, Trial, Truth
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, catalogue, flag
from harness.tasks.base import GRID_OPTIONS, Task
from harness.tasks.draw import Draw
from harness.tasks.planted import Decoy, PlantedTask, Puzzle

__all__ = [
    "Decoy",
    "Draw",
    "Message",
    "PlantedTask",
    "Point",
    "Puzzle",
    "Task",
    "Trial",
    "Truth",
    "make_tasks",
]

MAX_TRIALS = 10_000_000


def make_tasks(spec: Spec, tokenizer: Tokenizer) -> dict[str, Task]:
    kinds: list[type[Task]] = [catalogue.TASK.find(name) for name in spec.tasks]
    _refuse_unused_options(spec, kinds)
    if len(kinds) > 1 and any(kind.runs_alone for kind in kinds):
        raise InputError("Tasks on questions and documents run one at a time. Give each a run of its own.")
    tasks = {kind.name: kind(spec, tokenizer) for kind in kinds}
    total = sum(task.size for task in tasks.values())
    if total > MAX_TRIALS:
        raise InputError(f"This grid has {total:,} trials, and the limit is {MAX_TRIALS:,} (10M). Make it smaller.")
    return tasks


def _refuse_unused_options(spec: Spec, kinds: list[type[Task]]) -> None:
    """An option that is silently ignored would make the run measure something other than the user thinks."""
    of_any_task = catalogue.options_of_parts(list(catalogue.TASK.built_in_parts()))
    used = {name for kind in kinds for name in kind.option_names}
    known = spec.known_options()
    for name in sorted({*GRID_OPTIONS, *of_any_task} - used):
        belongs_to_a_plug_in = name in of_any_task and known[name].owner is not of_any_task[name].owner
        if getattr(spec, name) != known[name].default and not belongs_to_a_plug_in:
            raise InputError(f"{flag(name)} does not apply to the task {spec.task}.")
    unpacked = [kind.name for kind in kinds if "pack" not in kind.option_names]
    if spec.pack and unpacked:
        raise InputError(f"--pack must apply to every task of a run, and it does not apply to {unpacked[0]}.")

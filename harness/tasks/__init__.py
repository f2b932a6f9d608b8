"""One file a task. A task turns a point of the grid into a prompt and its answer key."""

from harness.core.errors import InputError
from harness.core.trial import Message, Point, Trial, Truth
from harness.inputs.tokens import Tokenizer
from harness.spec import Spec, catalogue
from harness.tasks.base import Task
from harness.tasks.draw import Draw
from harness.tasks.planted import Decoy, PlantedTask, Puzzle

__all__ = ["Decoy", "Draw", "Message", "PlantedTask", "Point", "Puzzle", "Task", "Trial", "Truth"]


MAX_TRIALS = 10_000_000


def make_tasks(spec: Spec, tokenizer: Tokenizer) -> dict[str, Task]:
    kinds: list[type[Task]] = [catalogue.TASK.find(name) for name in spec.tasks]
    unpacked = [kind.name for kind in kinds if "pack" not in kind.declared_options()]
    if spec.pack and unpacked:
        raise InputError(f"--pack must apply to every task of a run, and it does not apply to {unpacked[0]}.")
    if len(kinds) > 1 and any(kind.runs_alone for kind in kinds):
        raise InputError("Tasks on questions and documents run one at a time. Give each a run of its own.")
    tasks = {kind.name: kind(spec, tokenizer) for kind in kinds}
    total = sum(task.size for task in tasks.values())
    if total > MAX_TRIALS:
        raise InputError(f"This grid has {total:,} trials, and the limit is {MAX_TRIALS:,} (10M). Make it smaller.")
    return tasks

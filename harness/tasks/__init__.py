"""One file a task. A task turns a point of the grid into a prompt and its answer key."""

import pkgutil

from harness.core.errors import InputError
from harness.core.plugins import load_callable
from harness.core.tokens import Tokenizer
from harness.spec import MAX_TRIALS, Spec, flag
from harness.tasks.base import Task
from harness.tasks.draw import Draw
from harness.tasks.planted import Decoy, PlantedTask, Puzzle

__all__ = ["TASKS", "Decoy", "Draw", "PlantedTask", "Puzzle", "Task", "make_tasks"]

TASKS = {
    "needle": "harness.tasks.synthetic.needle:Needle",
    "kv": "harness.tasks.synthetic.kv:KeyValue",
    "multi-needle": "harness.tasks.synthetic.multi_needle:MultiNeedle",
    "paraphrase": "harness.tasks.synthetic.paraphrase:Paraphrase",
    "chain": "harness.tasks.synthetic.chain:Chain",
    "aggregate": "harness.tasks.synthetic.aggregate:Aggregate",
    "chat": "harness.tasks.synthetic.chat:Chat",
    "qa": "harness.tasks.documents.qa:QuestionAnswering",
    "rag": "harness.tasks.documents.rag:Retrieval",
    "liu-qa": "harness.tasks.published.liu:LiuQuestionAnswering",
    "liu-kv": "harness.tasks.published.liu:LiuKeyValue",
}


def make_tasks(spec: Spec, tokenizer: Tokenizer) -> dict[str, Task]:
    kinds = [_task_class(name) for name in spec.tasks]
    _refuse_unused_options(spec, kinds)
    if len(kinds) > 1 and any(not issubclass(kind, PlantedTask) and kind.name != "kv" for kind in kinds):
        raise InputError("Tasks on questions and documents run one at a time. Give each a run of its own.")
    tasks = {kind.name: kind(spec, tokenizer) for kind in kinds}
    if (total := sum(task.size for task in tasks.values())) > MAX_TRIALS:
        raise InputError(f"This grid has {total:,} trials, and the limit is {MAX_TRIALS:,} (10M). Make it smaller.")
    return tasks


def _task_class(name: str) -> type[Task]:
    if name not in TASKS and not name.startswith("python:"):
        raise InputError(f"Unknown task {name!r}. Use {', '.join(TASKS)} or python:MODULE:CLASS.")
    kind = pkgutil.resolve_name(TASKS[name]) if name in TASKS else load_callable(name)
    if not (isinstance(kind, type) and issubclass(kind, Task)) or kind.__abstractmethods__:
        raise InputError(f"{name} should be a subclass of harness.tasks.PlantedTask that has a `puzzle` method.")
    return kind


def _refuse_unused_options(spec: Spec, kinds: list[type[Task]]) -> None:
    """An option that is silently ignored would make the run measure something other than the user thinks."""
    specific = {option for name in TASKS for option in _task_class(name).options}
    for option in sorted(specific.difference(*(kind.options for kind in kinds))):
        if getattr(spec, option) != Spec.model_fields[option].default:
            raise InputError(f"{flag(option)} does not apply to the task {spec.task}.")
    if spec.pack and not all("pack" in kind.options for kind in kinds):
        raise InputError("--pack applies only to the tasks needle and kv.")

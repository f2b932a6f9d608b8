"""One file a task. A task turns a point of the grid into a prompt and its answer key."""

from collections.abc import Mapping

from harness.client.count_scale import CountScale
from harness.core.errors import InputError
from harness.core.messages import Message
from harness.core.record import Record
from harness.core.trial import REFERENCES, Point, Trial, Truth
from harness.inputs.tokens import Tokenizer, load_tokenizer
from harness.spec import Spec, catalogue, known_options
from harness.store import Entry, Manifest, StoredScale
from harness.tasks.base import Task
from harness.tasks.planted import Decoy, Draw, PlantedTask, Puzzle

__all__ = ["Decoy", "Draw", "Message", "PlantedTask", "Point", "Puzzle", "Task", "Trial", "Truth"]


MAX_TRIALS = 10_000_000


def _make_tasks(spec: Spec, tokenizer: Tokenizer) -> dict[str, Task]:
    kinds: list[type[Task]] = [catalogue.TASK.find(name) for name in spec.tasks]
    unpacked = [kind.name for kind in kinds if "pack" not in kind.declared_options()]
    if spec.pack and unpacked:
        raise InputError(f"--pack must apply to every task of a run, and it does not apply to {unpacked[0]}.")
    sharing = [kind.name for kind in kinds if kind.shares_haystacks]
    if len(kinds) > 1 and sharing:
        raise InputError(f"{sharing[0]} is asked in an order of its own, for the cache. Give it a run of its own.")
    if len(kinds) > 1 and any(kind.runs_alone for kind in kinds):
        raise InputError("Tasks on questions and documents run one at a time. Give each a run of its own.")
    tasks = {kind.name: kind.make(spec, tokenizer) for kind in kinds}
    total = sum(task.size for task in tasks.values())
    if total > MAX_TRIALS:
        raise InputError(f"This grid has {total:,} trials, and the limit is {MAX_TRIALS:,} (10M). Make it smaller.")
    return tasks


class Prompts:
    """A run's tasks with their tokenizer, from which any of its prompts can be built."""

    def __init__(self, spec: Spec, default_tokenizer: str, draws_fresh_values: bool = False) -> None:
        self._draws_fresh_values = draws_fresh_values
        self.sized_by_server = spec.tokenizer == "server"
        chosen = None if self.sized_by_server else spec.tokenizer
        self.tokenizer = load_tokenizer(chosen or default_tokenizer)
        self.tasks = _make_tasks(spec, self.tokenizer)

    @classmethod
    def of_stored_run(cls, manifest: Manifest) -> "Prompts":
        """Make a stored run's prompts, without loading its model, or a scorer or plan of the user's."""
        known = known_options({"task": manifest.spec["task"]})
        stored = {name: value for name, value in manifest.spec.items() if name in known} | {"model": "", "plan": None}
        if stored["scorer"] not in catalogue.SCORERS:
            stored["scorer"] = None
        plan = catalogue.built_in_plan(manifest.plan.name)
        prompts = cls(Spec.from_stored(stored, manifest.given), manifest.default_tokenizer, plan.draws_fresh_values)
        prompts.size_by(manifest.preflight.sizing)
        return prompts

    def build(self, point: Point) -> Trial:
        task = self.tasks[point.task]
        is_fresh = self._draws_fresh_values and point.condition not in REFERENCES
        return task.with_fresh_values(point) if is_fresh else task.build(point)

    def as_sent(self, stored: Record | Entry) -> Trial:
        """Build a stored trial's prompt again."""
        trial = self.build(stored.origin).with_tag(stored.tag)
        return trial.in_two_turns(stored.first_reply, self.tokenizer.count)

    def size_by(self, scales: Mapping[str, StoredScale]) -> None:
        """Take each length to be in the server's tokens, as --tokenizer server asks."""
        for name in scales.keys() & self.tasks.keys():
            self.tasks[name].target_tokens = CountScale(**scales[name].model_dump()).ours_for

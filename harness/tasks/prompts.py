"""The prompts of a run: its tasks, with the tokenizer that sizes them."""

from collections.abc import Mapping

from harness.client.count_scale import CountScale
from harness.core.trial import REFERENCES, Point, Trial
from harness.inputs.tokens import load_tokenizer
from harness.spec import Spec, catalogue
from harness.spec.spec import known_options
from harness.store.manifest import Manifest, StoredScale
from harness.tasks import make_tasks


class Prompts:
    def __init__(self, spec: Spec, default_tokenizer: str, draws_fresh_values: bool = False) -> None:
        self._draws_fresh_values = draws_fresh_values
        self.sized_by_server = spec.tokenizer == "server"
        chosen = None if self.sized_by_server else spec.tokenizer
        self.tokenizer = load_tokenizer(chosen or default_tokenizer)
        self.tasks = make_tasks(spec, self.tokenizer)

    @classmethod
    def of_stored_run(cls, manifest: Manifest) -> "Prompts":
        """Neither the model nor a scorer or plan of the user's is needed for this, so none is loaded."""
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

    def size_by(self, scales: Mapping[str, StoredScale]) -> None:
        """With --tokenizer server, a length is in the server's tokens."""
        for name in scales.keys() & self.tasks.keys():
            self.tasks[name].target_tokens = CountScale(**scales[name].model_dump()).ours_for

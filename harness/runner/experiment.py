"""A spec made concrete: its four kinds of part, and the manifest that says what the run is. Nothing is sent."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

from harness.client.pricing import Prices
from harness.core.errors import InputError
from harness.core.trial import AnswerKey, Point, Trial
from harness.inputs.source_files import files_digest
from harness.providers import make_provider
from harness.providers.batch_services import batch_service_of
from harness.runner.plan import Plan
from harness.scoring import make_scorer
from harness.spec import Role, Spec, flag
from harness.store import Manifest, PlannedCell
from harness.store.manifest import Preflight
from harness.tasks import Prompts, Task
from haystacks.text import reading

PlanMaker = Callable[[Spec, list[Task]], Plan]


class Experiment:
    """The provider, tasks, scorers and plan that a spec names, and the manifest that describes them."""

    def __init__(self, spec: Spec, make_plan: PlanMaker | None = None) -> None:
        """`make_plan` is for a plan that needs more than a spec can say."""
        self.spec = spec
        self.provider = make_provider(spec)
        self.batch_service = batch_service_of(self.provider) if spec.is_batched else None
        self.prices = Prices(self.provider)
        self.prompts = Prompts(spec, self.provider.tokenizer, spec.plan_class().draws_fresh_values)
        self.tokenizer = self.prompts.tokenizer
        self.tasks = self.prompts.tasks
        self.plan: Plan = (make_plan or spec.plan_class())(spec, list(self.tasks.values()))
        if spec.is_batched:  # A batch's requests run in no set order, so nothing can count on the cache.
            self.plan.do_without_a_cache()
        self.controls = [point for task in self.tasks.values() for point in task.control_points]
        self.scorer = cache(partial(make_scorer, spec=spec))  # By its name.
        self.has_a_new_scorer = False  # Whether the replies in its folder must be scored again.

    def build(self, point: Point) -> Trial:
        trial = self.prompts.build(point)
        if not self.provider.reads_parts:
            return trial
        return replace(trial, parts=tuple(self.tasks[point.task].parts_of(trial)))

    @property
    def longest_length(self) -> int:
        return max(task.lengths[-1] for task in self.tasks.values())

    @property
    def rechecks_misses(self) -> bool:
        """Whether there is a server, or code of the user's, to rule out before the model is blamed."""
        return not (self.provider.is_in_plain_sight or self.plan.studies_the_server)

    def kind_of_text(self, point: Point) -> str:
        return self.tasks[point.task].kind_of_text(point)

    def output_cap(self, task: Task) -> int:
        return self.spec.max_output_tokens or task.max_output_tokens or self.provider.max_output_tokens

    async def identify_model(self) -> None:
        revision = await self.provider.identify()
        for name, option in self.provider.declared_options().items():
            path = getattr(self.spec, name)
            if option.role is Role.FILE and path:
                files = sorted(filter(Path.is_file, [Path(path), *Path(path).rglob("*")]))
                with reading(Path(path)):
                    revision[f"the content of {flag(name)}"] = files_digest(files)
        self.manifest.revision = revision

    async def identify_judge(self) -> None:
        """Note in the manifest what can be learned for free of the model that scores, if one does."""
        for task in self.tasks:
            self.manifest.judge_revision |= await self.scorer(self.manifest.scorer_of(task)).revision()

    @cached_property
    def manifest(self) -> Manifest:
        """The run's manifest. Making it checks that the prompts can be built, and their answers scored."""
        tasks = list(self.tasks.values())
        scoring: dict[str, Any] = {}
        for task in tasks:
            task.check()
            if self.provider.needs_whole_parts and task.part == "tenth":
                raise InputError(f"A cure works on documents or pairs, and {task.name} has none. Try kv, qa or liu.")
            if task.wants_calls and not self.provider.takes_tools:
                raise InputError(
                    f"{task.name} needs tool calls, and {self.spec.model} takes only text. "
                    "Serve the model, and give it as openai:NAME with --base-url."
                )
            scorer = self.scorer(self.spec.scorer or task.scorer)
            scoring |= scorer.identify()
            for key in task.answer_keys():
                scorer.check(key.answers, key.wants_all)
        return Manifest(
            spec=self.spec.stored(),
            given=sorted(self.spec.model_fields_set & self.spec.stored().keys()),
            fingerprint=self._fingerprint(),
            roles=self._roles(),
            digests={name: digest for task in tasks for name, digest in task.digests.items()},
            planned=PlannedCell.listed(self.plan.cells()),
            preflight=Preflight(output_cap=self.output_cap(tasks[0]), advertised_window=self.prices.window),
            remarks=list(dict.fromkeys(remark for task in tasks for remark in task.remarks())),
            simulated=self.provider.is_simulated,
            default_tokenizer=self.provider.tokenizer,
            tasks={task.name: task.traits() for task in tasks},
            plan=self.plan.traits(),
            scoring=scoring,
            judge_address=scorer.address,
        )

    def answer_keys(self) -> list[AnswerKey]:
        return [key for task in self.tasks.values() for key in task.answer_keys()]

    def _fingerprint(self) -> dict[str, Any]:
        """The options that may decide what is measured. Files count by their digests, so that they may move."""
        stored = self.spec.stored()
        fingerprint: dict[str, Any] = {}
        for name, option in self.spec.known_options().items():
            if option.role is Role.FILE and option.declaration.is_path(getattr(self.spec, name)):
                fingerprint[name] = "files" if option.default else "a file"
            elif option.role is not Role.SETTING:
                fingerprint[name] = stored[name]
        first = next(iter(self.tasks.values()))
        fingerprint |= {
            "base_url": self.provider.address or fingerprint["base_url"],
            "tokenizer": "server" if self.prompts.sized_by_server else self.tokenizer.digest,
            "depths": None,
            # The first release's folder names depend on these two.
            "scorer": self.spec.scorer or first.scorer,
            "max_length": self.spec.max_length is not None,
        }
        for task in self.tasks.values():
            fingerprint |= task.grid_in_prompts()
        return fingerprint

    def _roles(self) -> dict[str, Role]:
        """Of the options that the model and the tasks really use."""
        known = self.spec.known_options()
        tasks = self.tasks.values()
        of_tasks = [name for task in tasks for name in task.declared_options() if name not in task.unused_options]
        names = [*Spec.model_fields, *self.provider.declared_options(), *of_tasks]
        roles = {name: known[name].role for name in names if known[name].role is not Role.SETTING}
        return roles | {name: Role.PROMPT for task in self.tasks.values() for name in task.grid_in_prompts()}

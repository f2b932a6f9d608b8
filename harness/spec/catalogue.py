"""The parts that come with ucurve, by name, and how any part is found.

A new provider or scorer also goes into the help texts in common.py.
"""

import pkgutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import Any

from harness.core.errors import InputError
from harness.inputs import plugins
from harness.spec import values
from harness.spec.options import Option, Part

TASKS = {
    "needle": "harness.tasks.synthetic.needle:Needle",
    "facts": "harness.tasks.facts.task:Facts",
    "kv": "harness.tasks.synthetic.kv:KeyValue",
    "multi-needle": "harness.tasks.synthetic.multi_needle:MultiNeedle",
    "paraphrase": "harness.tasks.synthetic.paraphrase:Paraphrase",
    "chain": "harness.tasks.synthetic.chain:Chain",
    "aggregate": "harness.tasks.synthetic.aggregate:Aggregate",
    "chat": "harness.tasks.histories.chat:ChatOnTranscripts",
    "agent": "harness.tasks.histories.agent:Agent",
    "cloze": "harness.tasks.cloze.task:Cloze",
    "qa": "harness.tasks.documents.packed:PackableQuestions",
    "rag": "harness.tasks.documents.rag:Retrieval",
    "liu-qa": "harness.tasks.published.liu:LiuQuestionAnswering",
    "liu-kv": "harness.tasks.published.liu:LiuKeyValue",
    "mrcr": "harness.tasks.published.mrcr:Mrcr",
    "graphwalks": "harness.tasks.published.graphwalks:GraphWalks",
    "ruler": "harness.tasks.published.ruler:Ruler",
    "check": "harness.tasks.facts.check:CheckFacts",
}
PROVIDERS = {
    "openai": "harness.providers.openai_chat:OpenAIChat",
    "responses": "harness.providers.openai_responses:OpenAIResponses",
    "gemini": "harness.providers.openai_chat:Gemini",
    "azure": "harness.providers.azure:AzureChat",
    "completions": "harness.providers.openai_chat:Completions",
    "anthropic": "harness.providers.anthropic_messages:AnthropicMessages",
    "bedrock": "harness.providers.claude_clouds:Bedrock",
    "vertex": "harness.providers.claude_clouds:Vertex",
    "local": "harness.providers.checkpoint:Local",
    "transformers": "harness.providers.transformers.provider:Transformers",
    "sim": "harness.providers.sim:Simulator",
}
SCORERS = {
    "match": "harness.scoring.matchers:Match",
    "substring": "harness.scoring.matchers:Substring",
    "exact": "harness.scoring.matchers:Exact",
    "regex": "harness.scoring.matchers:Pattern",
    "judge": "harness.scoring.judge:Judge",
    "liu": "harness.scoring.matchers:LiuAnswer",
    "liu-kv": "harness.scoring.matchers:LiuValue",
    "mrcr": "harness.scoring.matchers:OpenAIMrcr",
    "mrcr-v2": "harness.scoring.matchers:DeepMindMrcr",
    "graphwalks": "harness.scoring.matchers:GraphWalksF1",
    "ruler": "harness.scoring.matchers:RulerMatch",
}
# With no --plan, the first that the options call for is used.
PLANS = {
    "search": "harness.plans.search.plan:Search",
    "audit": "harness.plans.audit.plan:Audit",
    "gate": "harness.plans.gate.plan:Gate",
    "check": "harness.plans.check.plan:Check",
    "grid": "harness.plans.grid:Grid",
}

_resolve = cache(pkgutil.resolve_name)


@dataclass(frozen=True)
class PartKind:
    """One of the four kinds of part, with those of it that are built in."""

    noun: str
    built_in: Mapping[str, str]
    base: str  # The class that a user's part subclasses.
    function_wrapper: str | None = None  # The part that stands for a user's plain function, where one may be given.

    def find(self, name: str) -> Any:
        """Give the class of a built-in part, or of python:MODULE:NAME."""
        if name.startswith(plugins.PREFIX):
            return self._plug_in(name)
        if name not in self.built_in:
            choices = ", ".join(self.built_in)
            hint = "".join(f"Did you mean {close}? " for close in get_close_matches(name, self.built_in, n=1))
            raise InputError(f"Unknown {self.noun} {name!r}. {hint}Use {choices} or python:MODULE:NAME.")
        return _resolve(self.built_in[name])

    def built_in_parts(self) -> Iterator[Any]:
        return map(_resolve, self.built_in.values())

    def _plug_in(self, reference: str) -> Any:
        found = plugins.load_callable(reference)
        is_part = isinstance(found, type) and issubclass(found, pkgutil.resolve_name(self.base))
        if not is_part and self.function_wrapper:
            return pkgutil.resolve_name(self.function_wrapper)
        if not is_part:
            raise plugins.PlugInError(f"{reference} should be a subclass of {self.base.replace(':', '.')}.")
        if missing := ", ".join(sorted(found.__abstractmethods__)):
            raise plugins.PlugInError(f"{reference} needs a method named {missing}.")
        return found


TASK = PartKind("task", TASKS, "harness.tasks:Task")
PROVIDER = PartKind("model", PROVIDERS, "harness.providers:Provider", "harness.providers.function:Function")
SCORER = PartKind("scorer", SCORERS, "harness.scoring:Scorer", "harness.scoring.base:Function")
PLAN = PartKind("plan", PLANS, "harness.plans:Plan")
KINDS = (PROVIDER, TASK, SCORER, PLAN)


def built_in_plan(name: str) -> Any:
    """Give the class of the plan that has this name in run.json. A plan of the user's is taken for a grid."""
    return PLAN.find(name if name in PLANS else "grid")


def provider_name(model: str) -> str:
    """Give the part of --model that names the provider."""
    return model if model.startswith(plugins.PREFIX) else model.partition(":")[0]


def options_of_parts(parts: list[type[Part]]) -> dict[str, Option]:
    """Give the parts' options by name. Where several share one, the first's declaration stands for all."""
    options: dict[str, Option] = {}
    for part in parts:
        for name, option in part.declared_options().items():
            options.setdefault(name, option)
    return options


def named_parts(options: Mapping[str, Any]) -> tuple[list[type[Part]], list[InputError]]:
    """Give the parts that the options name, and why the others among them cannot be had."""
    model = options.get("model")
    names = [(TASK, str(name)) for name in values.entries(options.get("task") or "")]
    names.append((PROVIDER, provider_name(model if isinstance(model, str) else "")))
    names += [(SCORER, str(options.get("scorer") or "")), (PLAN, str(options.get("plan") or ""))]
    parts, errors = [], []
    for kind, name in names:
        try:
            if name:
                parts.append(kind.find(name))
        except InputError as error:
            errors.append(error)
    return parts, errors


def options_left_behind(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> list[str]:
    """Give the stored options that belong only to parts which the changes replace."""
    before, _ = named_parts(stored)
    after, _ = named_parts({**stored, **changes})
    owned_before, owned_after = options_of_parts(before), options_of_parts(after)
    return [name for name in stored if name in owned_before and name not in owned_after]

"""Refusing an option that would have no effect, since the run would not measure what the user thinks."""

from harness.core.errors import InputError
from harness.spec import Spec, catalogue, flag

_OF_THE_GRID = ("lengths", "depths")
_READ_BY_THE_FIT = ("chunk_tokens",)
# Each has an effect only beside the other option, or only without it.
_NEEDS = {"keep": "reranker"}
_IS_OVERRIDDEN_BY = {"depths": "positions", "data_url": "data"}


def refuse_unused_options(spec: Spec) -> None:
    """Raise InputError for the first option that is set, and that none of the spec's parts would use."""
    for cause in unused_options(spec).values():
        raise InputError(cause)


def unused_options(spec: Spec) -> dict[str, str]:
    """Give each option that is set and would have no effect, with a sentence that says why."""
    parts, _ = catalogue.named_parts(spec.part_names())
    tasks, plan = [catalogue.TASK.find(name) for name in spec.tasks], spec.plan_class()
    used = {name for part in (*parts, plan) for name in part.declared_options() if name not in part.unused_options}
    used |= {name for name in _OF_THE_GRID for task in tasks if name not in task.unused_options}
    used |= set(Spec.model_fields).difference(_OF_THE_GRID).union(_READ_BY_THE_FIT)
    used -= {name for part in (*parts, plan) if part not in tasks for name in part.unused_options}

    causes = {}
    for name, option in spec.known_options().items():
        if getattr(spec, name) == option.default:
            continue
        if name not in used:
            model = f" with the model {spec.model}" if spec.model else ""
            causes[name] = (
                f"{flag(name)} does not apply to this {plan.name} of {spec.task}{model}.{_where_it_applies(name)}"
            )
        elif name in _NEEDS and not getattr(spec, _NEEDS[name]):
            causes[name] = f"{flag(name)} needs {flag(_NEEDS[name])}."
        elif name in _IS_OVERRIDDEN_BY and getattr(spec, _IS_OVERRIDDEN_BY[name]):
            causes[name] = f"Give either {flag(name)} or {flag(_IS_OVERRIDDEN_BY[name])}, and not both."
    return causes


def _where_it_applies(name: str) -> str:
    for kind in catalogue.KINDS:
        parts = zip(kind.built_in, kind.built_in_parts(), strict=True)
        if users := [key for key, part in parts if name in part.declared_options().keys() - part.unused_options]:
            return f" It is for the {kind.noun} {', '.join(users)}."
    return ""

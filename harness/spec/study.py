"""A study's specs: one for each model, all with the same prompts, scorer and budget."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.core.errors import InputError
from harness.core.headings import MODEL, PACE, SCORING
from harness.inputs.tokens import SHIPPED_TOKENIZER
from harness.spec.options import Role, flag
from harness.spec.spec import MODELS, Spec, overridden, read_toml, unused_options

ONE_FOR_EACH_MODEL = ("model", "label", "base_url", "api_key_env", "price", "window")  # Flags for each --model.
TELL_MODELS_APART = ("model", "label", "base_url", "param", "cure", "sort_rounds")

_SHARED_ALL_THE_SAME = ("shard",)


def specs_of(models: Sequence[Any], options: Mapping[str, Any]) -> list[Spec]:
    """Make a spec for each of `models`, which is a model's name, a function, a dict of its own options, or a Spec."""
    specs = []
    for model in models:
        if isinstance(model, Spec):
            specs.append(model.replace(**options))
        else:
            specs.append(Spec(**overridden(dict(options), model if isinstance(model, dict) else {"model": model})))
    return specs


def specs_in_file(path: Path, overrides: Mapping[str, Any]) -> list[Spec]:
    """Read a spec for each [[models]] table, or one if there are none. A model in the overrides replaces them."""
    written = read_toml(path)
    models = written.pop(MODELS, [{}])
    if "model" in overrides:
        models = [{}]
    return [Spec.from_written(overridden(written, own), path.parent, **overrides) for own in models]


def flags_of_each_model(flags: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Share the flags out among the models. One that is given once is for all. With one model, the last counts."""
    repeated = {name: flags[name] for name in ONE_FOR_EACH_MODEL if isinstance(flags.get(name), list)}
    count = len(repeated.get("model", [None]))
    for name, values in repeated.items():
        if count > 1 and len(values) not in (1, count):
            times = len(values)
            raise InputError(f"{flag(name)} is given {times} times for {count} models. Give it once, or for each.")
    each = {name: values if len(values) == count else values[-1:] * count for name, values in repeated.items()}
    return [{**flags, **{name: values[number] for name, values in each.items()}} for number in range(count)]


def as_a_study(specs: Sequence[Spec], usual_threshold: float) -> list[Spec]:
    """Refuse specs whose runs could not be ranked, and give them one tokenizer and one absolute threshold."""
    if not specs:
        raise InputError("A study needs at least one model.")
    first = specs[0]
    for spec in specs:
        _refuse_shared_options_that_differ(first, spec)
        if spec.uses_batch_files:
            raise InputError("A study cannot use batch files, since each is for one model. Use --batch, or a run each.")
    identities = [identity_of(spec.stored()) for spec in specs]
    for spec, identity in zip(specs, identities, strict=True):
        if identities.count(identity) > 1:
            raise InputError(f"{spec.model} is in the study twice. To tell the two apart, give each its own --label.")
    if first.tokenizer == "server":
        raise InputError("A study has one tokenizer, so that its models get the same prompts. It cannot be `server`.")
    shared: dict[str, Any] = {"tokenizer": first.tokenizer or SHIPPED_TOKENIZER}
    if first.plan_class().depends_on_the_threshold:
        shared["threshold"] = first.threshold or usual_threshold
    return [spec.without(*_meant_for_the_others(spec, specs)).replace(**shared) for spec in specs]


def identity_of(stored: Mapping[str, Any]) -> list[Any]:
    """Give the values of the options that tell a study's models apart."""
    return [stored.get(name) for name in TELL_MODELS_APART]


def _refuse_shared_options_that_differ(first: Spec, other: Spec) -> None:
    known = first.known_options()
    for name, option in other.known_options().items():
        heading = option.declaration.heading
        decides_who_answers = option.role is Role.MODEL and heading != SCORING
        is_of_the_model = decides_who_answers or heading in (MODEL, PACE) or name == "price"
        is_shared = not is_of_the_model or name in _SHARED_ALL_THE_SAME
        if is_shared and name in known and getattr(first, name) != getattr(other, name):
            raise InputError(f"Every model of a study has the same {flag(name)}. Give it once, outside [[models]].")


def _meant_for_the_others(spec: Spec, specs: Sequence[Spec]) -> list[str]:
    """An option that is given for all the models need only have an effect on some."""
    unused = unused_options(spec)
    for_all = [name for name in unused if all(getattr(other, name, None) == getattr(spec, name) for other in specs)]
    return [name for name in for_all if not all(name in unused_options(other) for other in specs)]

"""The Spec: it holds the common options, and routes each other one to the part that owns it."""

import pkgutil
import tomllib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, PrivateAttr, ValidationError
from pydantic_core import to_jsonable_python

from harness.core.errors import InputError
from harness.core.keywords import naming_keywords
from harness.inputs import plugins
from harness.spec import catalogue, values
from harness.spec.common import CommonOptions
from harness.spec.options import Option, Part, flag, options_of
from harness.spec.parties import given_for_another
from harness.spec.suggestions import probably_meant
from haystacks.text import read_text

OwnOptions = TypeVar("OwnOptions", bound=BaseModel)

MODELS = "models"  # The key under which a TOML spec lists a study's models.

# These belong to one command, and not to the run.
_NOT_STORED = ("out", "fresh", "max_time", "batch_requests", "batch_results")
_OF_THE_GRID = ("lengths", "depths")
_READ_BY_THE_FIT = ("chunk_tokens",)
# Each has an effect only beside the other option, or only without it.
_NEEDS = {"keep": "reranker"}
_IS_OVERRIDDEN_BY = {"depths": "positions", "data_url": "data", "trials": "haystacks", "haystacks": "trials"}


class Spec(CommonOptions):
    """What to measure. Every option is also a flag (`max_cost` is `--max-cost`) and a key of a TOML spec."""

    model_config = ConfigDict(extra="allow")

    _function: Callable[..., Any] | None = PrivateAttr(None)

    def __init__(self, /, **options: Any) -> None:
        function = options["model"] if callable(options.get("model")) else None
        if function:
            options["model"] = plugins.reference_to(function)
        with naming_keywords(lambda: {*options, *known_options({})}):
            with _explained(Spec):
                super().__init__(**options)
            self._function = function
            self._route_to_parts()
            self.plan_class().check_spec(self)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """The parts' options are attributes too."""

    @classmethod
    def from_toml(cls, path: str | Path, /, **overrides: Any) -> Self:
        """Read a TOML spec. Paths in it are relative to the file, and keywords override it."""
        written = read_toml(Path(path))
        if written.pop(MODELS, None) and "model" not in overrides:
            raise InputError(f"{path} lists its models in [[models]], so it is a study. Give it to harness.study.")
        return cls.from_written(written, Path(path).parent, **overrides)

    @classmethod
    def from_written(cls, written: dict[str, Any], folder: Path, /, **overrides: Any) -> Self:
        """Make a spec of a file's options. Paths in them are relative to the folder."""
        spec = cls(**overridden(written, overrides))
        paths = spec._paths(folder)
        return spec.replace(**{name: paths[name] for name in paths if name in written and name not in overrides})

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], were_given: Collection[str] = (), /, **overrides: Any) -> Self:
        """Make the spec of a run.json. What is at its default counts as not given, unless it is said to be."""
        known = known_options(stored)
        defaults = {name: to_jsonable_python(known[name].default) for name in known}
        given = {name: value for name, value in stored.items() if name not in known or value != defaults[name]}
        given |= {name: stored[name] for name in were_given if name in stored}
        return cls(**overridden(_as_typed(given), overrides))

    @property
    def tasks(self) -> list[str]:
        return self.task.split(",")

    @property
    def function(self) -> Callable[..., Any] | None:
        """The model, if it was given as a Python object."""
        return self._function

    @property
    def is_batched(self) -> bool:
        return self.batch or self.uses_batch_files

    @property
    def uses_batch_files(self) -> bool:
        return bool(self.batch_requests or self.batch_results)

    def is_given(self, name: str) -> bool:
        """Say whether an option was set, even if to its default."""
        return name in self.model_fields_set

    def replace(self, **changes: Any) -> Self:
        """Give a copy with some options changed. Another model or address does not get this one's key and price."""
        return type(self)(**_carried_over(self._given(), changes))

    def without(self, *names: str) -> Self:
        """Give a copy in which some options were never given."""
        return type(self)(**{name: value for name, value in self._given().items() if name not in names})

    def _given(self) -> dict[str, Any]:
        given = {name: getattr(self, name) for name in self.model_fields_set}
        return _as_typed(given) | {"model": self._function or self.model}

    def options_for(self, owner: type[OwnOptions]) -> OwnOptions:
        """Give a part's own options."""
        given = {name: getattr(self, name) for name in owner.model_fields if self.is_given(name)}
        return owner.model_construct(**given)

    def known_options(self) -> dict[str, Option]:
        return known_options(self.part_names())

    def provider_class(self) -> Any:
        if self._function:
            return pkgutil.resolve_name(str(catalogue.PROVIDER.function_wrapper))
        return catalogue.PROVIDER.find(catalogue.provider_name(self.model))

    def plan_class(self) -> Any:
        if self.plan:
            return catalogue.PLAN.find(self.plan)
        return next(plan for plan in catalogue.PLAN.built_in_parts() if plan.is_called_for(self))

    def stored(self) -> dict[str, Any]:
        """Give run.json's spec: full paths, and every value, so that a new default cannot change the run."""
        options = self.model_dump(mode="json") | self._paths(Path.cwd())
        return {name: value for name, value in options.items() if name not in _NOT_STORED}

    def part_names(self) -> dict[str, str | None]:
        model = None if self._function else self.model
        return {"task": self.task, "model": model, "scorer": self.scorer, "plan": self.plan}

    def _paths(self, folder: Path) -> dict[str, str]:
        """Each option that is a path, taken from `folder` if it is relative."""
        chosen = ((known, getattr(self, name)) for name, known in self.known_options().items())
        return {known.name: str(folder / value) for known, value in chosen if known.declaration.is_path(value)}

    def _route_to_parts(self) -> None:
        """Let each part parse its own options. Those that were not given take their defaults."""
        parsed = self.__pydantic_extra__
        assert parsed is not None
        given = dict(parsed)
        parts, errors = catalogue.named_parts(self.part_names())
        known = _options_beside_the_specs(parts)
        if unknown := [name for name in given if name not in known]:
            raise errors[0] if errors else _unknown_option(unknown[0], [*Spec.model_fields, *known])
        owners: list[type[BaseModel]] = [*(known[name].owner for name in given), *(part.Options for part in parts)]
        parsed |= {name: known[name].default for name in known}
        for owner in dict.fromkeys(owners):
            # A plug-in may take over the name of an option whose built-in owner is not in use.
            is_in_use = any(part.Options is owner for part in parts)
            names = [name for name in owner.model_fields if name in given and (is_in_use or known[name].owner is owner)]
            if names or any(field.is_required() for field in owner.model_fields.values()):
                with _explained(owner):
                    own = owner(**{name: given[name] for name in names})
                parsed |= {name: getattr(own, name) for name in names}


def known_options(options: Mapping[str, Any]) -> dict[str, Option]:
    """Give the options of the spec, of the built-in parts, and of the plug-ins that `options` names."""
    parts, _ = catalogue.named_parts(options)
    return {**options_of(Spec), **_options_beside_the_specs(parts)}


def read_toml(path: Path) -> dict[str, Any]:
    """Read the options in a TOML spec, with underscores in their names."""
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    options = _with_underscores(document)
    if MODELS in options:
        models = options[MODELS]
        if not models or not isinstance(models, list) or not all(isinstance(own, dict | str) for own in models):
            raise InputError(f"In {path}, models should be [[models]] tables, each with its own model.")
        options[MODELS] = [{"model": own} if isinstance(own, str) else _with_underscores(own) for own in models]
    return options


def _with_underscores(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def overridden(options: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    """Give the options with the overrides laid over them. Parameters are overridden one by one."""
    merged = _carried_over(options, overrides)
    if "param" in options and "param" in overrides:
        earlier, later = (values.parse(values.Parameters, side["param"], "--param") for side in (options, overrides))
        merged["param"] = earlier | later
    return merged


def _carried_over(options: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    left_behind = given_for_another(options, changes)
    return {name: value for name, value in options.items() if name not in left_behind} | changes


def _options_beside_the_specs(parts: list[type[Part]]) -> dict[str, Option]:
    chosen = catalogue.options_of_parts(parts)
    if taken := [name for name in chosen if name in Spec.model_fields]:
        raise InputError(f"A part declares the option {taken[0]!r}, which every run already has. Give it another name.")
    built_in = [part for kind in catalogue.KINDS for part in kind.built_in_parts()]
    return catalogue.options_of_parts(built_in) | chosen


def _as_typed(options: dict[str, Any]) -> dict[str, Any]:
    """Parsed values, in a form that parses to the same again. Depths of up to 1% need their sign for that."""
    if "depths" not in options:
        return options
    return options | {"depths": [f"{depth}%" for depth in options["depths"]]}


def _unknown_option(name: str, known: list[str]) -> InputError:
    meant = probably_meant(name, known)
    hint = f"Did you mean {meant!r}?" if meant else "`ucurve run --help-all` lists the options."
    return InputError(f"Unknown option {name!r}. {hint}")


@contextmanager
def _explained(owner: type[BaseModel]) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        explanations = (_explain(problem, owner) for problem in error.errors())
        raise InputError("\n".join(dict.fromkeys(explanations))) from None


def _explain(problem: Any, owner: type[BaseModel]) -> str:
    """One of pydantic's errors in the user's terms. It leaves out the value, which might be a key."""
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"{message}."
    name = str(problem["loc"][0])
    if problem["type"] == "missing":
        return f"{flag(name)} is needed: {owner.model_fields[name].description or 'it has no default'}."
    return f"{flag(name)}: {message}."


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
            this_run = f"this {plan.name} of {spec.task}{model}"
            causes[name] = f"{flag(name)} does not apply to {this_run}.{_where_it_applies(name)}"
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

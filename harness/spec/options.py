"""How an option is declared. One declaration makes a flag, a TOML key and a keyword of Spec."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, Field
from pydantic.fields import FieldInfo


class Role(StrEnum):
    """What an option is, which decides whether a run may go on when it changes."""

    PROMPT = "prompt"  # It decides what is asked.
    WORDING = "wording"  # It rewords the prompts, and leaves their items as they are.
    FILE = "file"  # It names input whose content counts, wherever it lies.
    MODEL = "model"  # It decides who answers.
    SETTING = "setting"  # It may change when a run resumes.


def _is_path(value: object) -> bool:
    return isinstance(value, Path)


@dataclass(frozen=True)
class Declaration:
    """What ucurve needs to know of an option, beyond what pydantic does."""

    role: Role | None = None
    heading: str | None = None
    metavar: str | None = None
    is_path: Callable[[Any], bool] = _is_path


def option(
    default: Any,
    text: str,
    *,
    role: Role | None = None,
    heading: str | None = None,
    metavar: str | None = None,
    is_path: Callable[[Any], bool] = _is_path,
    **limits: Any,
) -> Any:
    """Declare a field of an Options class. Its role and heading default to its part's. `limits` are pydantic's."""
    extra: dict[str, Any] = {"declaration": Declaration(role, heading, metavar, is_path)}
    return Field(default, description=text, json_schema_extra=extra, **limits)


def setting(default: Any, text: str, **details: Any) -> Any:
    """Declare an option that may change when a run resumes."""
    return option(default, text, role=Role.SETTING, **details)


def flag(name: str) -> str:
    """Give an option's name as the command line has it."""
    return "--" + name.replace("_", "-")


class OptionSet(BaseModel):
    """The base of the Spec, and of each part's own options."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


@dataclass(frozen=True)
class Option:
    """A declared option, with what its part supplies filled in."""

    name: str
    field: FieldInfo
    declaration: Declaration
    owner: type[BaseModel]

    @property
    def role(self) -> Role:
        return self.declaration.role or Role.SETTING

    @property
    def default(self) -> Any:
        return None if self.field.is_required() else self.field.get_default(call_default_factory=True)


@cache
def options_of(owner: type[BaseModel], role: Role | None = None, heading: str | None = None) -> Mapping[str, Option]:
    """Give the options that a class declares. The role and the heading are for those that name none."""
    options = {}
    for name, field in owner.model_fields.items():
        extra: Any = field.json_schema_extra or {}
        declared = extra.get("declaration", Declaration())
        declaration = replace(declared, role=declared.role or role, heading=declared.heading or heading)
        options[name] = Option(name, field, declaration, owner)
    return options


class Part:
    """A task, a provider, a scorer or a plan. It declares its options in a nested class named Options."""

    class Options(OptionSet):
        pass

    usual_role: ClassVar[Role] = Role.SETTING
    usual_heading: ClassVar[str]
    unused_options: ClassVar[tuple[str, ...]] = ()
    """Inherited options, and those of every run, that would have no effect on it and are therefore refused."""

    @classmethod
    def declared_options(cls) -> Mapping[str, Option]:
        return options_of(cls.Options, cls.usual_role, cls.usual_heading)

"""Flags made from the fields of Spec, so that each option is declared once."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Annotated, Any, get_type_hints

import typer

from harness.cli.switches import Measuring, Switches
from harness.spec import Spec, about, flag


def with_flags(command: Measuring) -> Callable[..., None]:
    names = [name for name in Spec.model_fields if about(name)["group"] in command.groups or name in command.also]
    names = [name for name in names if name not in command.without]
    hints = get_type_hints(Switches, include_extras=True)

    @wraps(command.function)
    def invoke(**given: Any) -> None:
        options = {name: value for name in names if (value := given.pop(name)) not in (None, False, [])}
        switches = Switches(**{name: given.pop(name) for name in hints})
        command.function(options=options, switches=switches, **given)

    parameters = [
        *(p for p in inspect.signature(command.function).parameters.values() if p.name not in ("options", "switches")),
        *map(_parameter, names),
        *(_keyword(switch.name, hints[switch.name], switch.default) for switch in fields(Switches)),
    ]
    vars(invoke)["__signature__"] = inspect.Signature(parameters)
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return invoke


def default_of(name: str) -> str:
    """A field's default as a user would type it, or nothing."""
    field = Spec.model_fields[name]
    if field.is_required() or not field.default:
        return ""
    values = field.default if isinstance(field.default, tuple) else [field.default]
    return ",".join(value if isinstance(value, str) else f"{value:g}" for value in values)


def _parameter(name: str) -> inspect.Parameter:
    """Values stay strings, and Spec reads them, so that a flag, a TOML key and a keyword behave alike."""
    field = Spec.model_fields[name]
    option = typer.Option(
        flag(name),
        help=field.description,
        metavar=about(name)["metavar"] or None,
        rich_help_panel=about(name)["group"],
        show_default=default_of(name) or False,
    )
    if field.annotation is bool:
        return _keyword(name, Annotated[bool, option], False)
    if name == "param":
        return _keyword(name, Annotated[list[str] | None, option], None)
    return _keyword(name, Annotated[str | None, option], None)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

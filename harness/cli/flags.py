"""Flags made from the options that the spec and its parts declare, so that each is declared once."""

import argparse
import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

import typer

from harness.cli.help import HELP_ALL
from harness.cli.switches import Switches, WithOptions
from harness.core.errors import InputError
from harness.inputs.plugins import PlugInError
from harness.spec import Option, catalogue, flag, known_options
from harness.spec.spec import MODELS, read_toml
from harness.spec.study import ONE_FOR_EACH_MODEL
from harness.store import RunFolder


def with_flags(command: WithOptions, arguments: list[str]) -> Callable[..., None]:
    """Give the command as a function whose parameters are its flags, for Typer to read."""
    options = _options_of(command, arguments)
    own = inspect.signature(command.function).parameters
    switches = [switch for switch in fields(Switches) if "switches" in own and switch.name not in command.without]
    switch_types = get_type_hints(Switches, include_extras=True)

    @wraps(command.function)
    def invoke(**flags: Any) -> None:
        chosen = {option.name: flags.pop(option.name) for option in options}
        flags["options"] = {name: value for name, value in chosen.items() if value is not None and value != []}
        if switches:
            flags["switches"] = Switches(**{switch.name: flags.pop(switch.name) for switch in switches})
        command.function(**flags)

    parameters = [parameter for parameter in own.values() if parameter.name not in ("options", "switches")]
    parameters += map(_parameter, options)
    parameters += (_keyword(switch.name, switch_types[switch.name], switch.default) for switch in switches)
    names = [parameter.name for parameter in parameters]
    if taken := [name for name in names if names.count(name) > 1]:
        raise InputError(f"A part declares the option {taken[0]!r}, which this command already has. Rename it.")
    vars(invoke)["__signature__"] = inspect.Signature(parameters)
    invoke.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return invoke


def _options_of(command: WithOptions, arguments: list[str]) -> list[Option]:
    built_in = known_options({})
    named = [catalogue.named_parts(names) for names in _parts_named_in(arguments)]
    parts = [part for found, _ in named for part in found]
    errors = [error for _, found in named for error in found]
    for error in errors:  # The flags of a plug-in that cannot be loaded would be called unknown.
        if isinstance(error, PlugInError) and {"--help", HELP_ALL}.isdisjoint(arguments):
            raise error
    listed = {
        name: option
        for name, option in built_in.items()
        if (option.declaration.heading in command.headings or name in command.also) and name not in command.without
    }
    of_parts = catalogue.options_of_parts(parts)
    own = {name: option for name, option in of_parts.items() if name in listed or name not in built_in}
    return list((listed | own).values())


def _parts_named_in(arguments: list[str]) -> list[dict[str, Any]]:
    """A first look at the command line, since a plug-in's flags exist only once it is known. One dict a model."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--model", nargs="?", action="append", dest="models", default=[])
    for name in ("task", "scorer", "plan", "like"):
        parser.add_argument(flag(name), nargs="?")
    flags, others = parser.parse_known_args(arguments)
    named: dict[str, Any] = {}
    with suppress(InputError):  # The command itself will say what is wrong with these.
        if flags.like:
            named |= RunFolder(flags.like).manifest().spec
        for file in (Path(other) for other in others if other.lower().endswith(".toml")):
            named |= read_toml(file)
    models = [{"model": model} for model in flags.models] or named.get(MODELS, [{}])
    return [named | own | {name: value for name, value in vars(flags).items() if value} for own in models]


def _parameter(option: Option) -> inspect.Parameter:
    """Values stay strings, and Spec reads them, so that a flag, a TOML key and a keyword behave alike."""
    annotation, declaration = option.field.annotation, option.declaration
    choices = "|".join(map(str, get_args(annotation))) if get_origin(annotation) is Literal else None
    is_switch = annotation is bool
    details = typer.Option(
        f"{flag(option.name)}/{flag('no_' + option.name)}" if is_switch else flag(option.name),
        help=option.field.description,
        metavar=None if is_switch else declaration.metavar or choices or "VALUE",
        rich_help_panel=declaration.heading,
        show_default=_as_typed(option.default) or False,
    )
    if is_switch:
        return _keyword(option.name, Annotated[bool | None, details], None)
    if get_origin(annotation) in (dict, list) or option.name in ONE_FOR_EACH_MODEL:
        return _keyword(option.name, Annotated[list[str] | None, details], None)
    return _keyword(option.name, Annotated[str | None, details], None)


def _as_typed(default: Any) -> str:
    if not default:
        return ""
    values = default if isinstance(default, tuple | list) else [default]
    return ",".join(f"{value:g}" if isinstance(value, float) else str(value) for value in values)


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

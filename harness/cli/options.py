"""The measuring commands' flags, made from the fields of Spec so that each is declared once."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer

from harness.spec import FOLDER, Spec, about, flag

Options = dict[str, Any]

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document", rich_help_panel=FOLDER)]
SpecFile = Annotated[Path | None, typer.Argument(metavar="[SPEC.toml]", help="Options by the same names. Flags win")]


def _switch(name: str, text: str) -> Any:
    return typer.Option(name, help=text, rich_help_panel=FOLDER)


@dataclass(frozen=True)
class Switches:
    """What to do around a run. None of these changes what is measured."""

    dry_run: Annotated[bool, _switch("--dry-run", "Print the trials, tokens and cost, and send nothing")] = False
    yes: Annotated[bool, _switch("--yes", "Do not ask before spending more than $5")] = False
    no_report: Annotated[bool, _switch("--no-report", "Skip the fit and the page")] = False
    min_accuracy: Annotated[str | None, _switch("--min-accuracy", "Exit 1 if any length scores below this")] = None
    as_json: AsJson = False


def measuring(*groups: str, also: Collection[str] = (), without: Collection[str] = ()) -> Callable[[Any], Any]:
    """Give a command the flags of these groups. It receives `options`, the ones that were given, and `switches`."""
    names = [n for n in Spec.model_fields if (about(n)["group"] in groups or n in also) and n not in without]
    hints = get_type_hints(Switches, include_extras=True)
    added = [*map(_parameter, names), *(_keyword(f.name, hints[f.name], f.default) for f in fields(Switches))]

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def with_flags(**given: Any) -> None:
            options = {name: value for name in names if (value := given.pop(name)) not in (None, False, [])}
            switches = Switches(**{name: given.pop(name) for name in hints})
            command(options=options, switches=switches, **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in ("options", "switches")]
        vars(with_flags)["__signature__"] = inspect.Signature([*own, *added])
        with_flags.__annotations__ = {parameter.name: parameter.annotation for parameter in [*own, *added]}
        return with_flags

    return decorate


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
    return _keyword(
        name, Annotated[list[str] | None, option] if name == "param" else Annotated[str | None, option], None
    )


def _keyword(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

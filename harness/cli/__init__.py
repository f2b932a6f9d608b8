"""Flags in, one API call, an exit code out. In --help, the few options that most people need come first."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from harness.cli import measure, results
from harness.cli.output import Exit, Notes, complain, survive_closed_pipes
from harness.cli.switches import WithOptions
from harness.core.errors import InputError, MeasurementError
from harness.inputs.secrets import Redactor, keys_in_environment

MEASURING = (
    measure.check,
    measure.demo,
    measure.run,
    measure.limit,
    measure.gate,
    measure.audit,
    measure.liu,
    measure.rag,
)
READING = (results.fit, results.compare, results.report, results.show, results.rescore, results.merge)
PANELS: dict[str, Sequence[Any]] = {"Measure": MEASURING, "Read the results": READING, "Explore": (results.simulate,)}
_OF_THE_MODEL = ("model", "base_url")
_OF_THE_RUN = ("dry_run", "max_cost", "out")
MOST_NEEDED = {
    "check": ("model", "api_key_env", "max_time", "window"),
    "demo": ("model", "out"),
    "run": (*_OF_THE_MODEL, "task", "lengths", "trials", *_OF_THE_RUN),
    "limit": (*_OF_THE_MODEL, "max_length", "task", "questions", "corpus", *_OF_THE_RUN),
    "gate": (*_OF_THE_MODEL, "label", "task", "lengths", "trials", *_OF_THE_RUN),
    "audit": (*_OF_THE_MODEL, "concurrency", "lengths", *_OF_THE_RUN),
    "liu": (*_OF_THE_MODEL, "documents", "pairs", "trials", *_OF_THE_RUN),
    "rag": (*_OF_THE_MODEL, "questions", "corpus", "documents", *_OF_THE_RUN),
    "rescore": ("scorer", "judge"),
}


def make_app(arguments: list[str]) -> typer.Typer:
    """Make the application. Only a command that is named gets its flags, since those double the time of `--help`."""
    app = typer.Typer(
        cls=_CommandGroup,
        help="How much of its context does this language model really use?",
        epilog=(
            "Start with `ucurve check URL`, or with `ucurve demo` if you have no server. "
            "`ucurve COMMAND --help` lists a command's options.\n\n"
            "Exit codes: 0 done or pass, 1 regression or fault, 2 bad input, 3 incomplete or inconclusive."
        ),
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    app.callback()(results.version)
    for panel, commands in PANELS.items():
        for command in commands:
            function = command.function if isinstance(command, WithOptions) else command
            register = app.command(function.__name__, cls=_Command, help=function.__doc__, rich_help_panel=panel)
            register(_with_flags(command, arguments) if isinstance(command, WithOptions) else function)
    return app


def _with_flags(command: WithOptions, arguments: list[str]) -> Callable[..., None]:
    if command.function.__name__ not in arguments:
        return lambda: None
    from harness.cli.flags import with_flags

    return with_flags(command, arguments)


def main() -> None:
    """Run the `ucurve` command, and exit with its code."""
    # The SDKs and pandas import a million lasting objects, which the collector would otherwise walk again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    survive_closed_pipes()
    for package in ("harness", "haystacks"):
        logging.getLogger(package).handlers = [Notes()]
    try:
        _run(sys.argv[1:])
    except SystemExit as stop:
        raise SystemExit(int(stop.code or 0)) from None


def _run(arguments: list[str]) -> None:
    """Whatever goes wrong becomes a line for the user, and an exit code that is not 1."""
    try:
        make_app(arguments)(prog_name="ucurve")
    except InputError as error:
        complain(str(error), Exit.BAD_INPUT)
    except MeasurementError as error:
        complain(str(error), Exit.INCOMPLETE)
    except KeyboardInterrupt:
        complain("Interrupted.", Exit.INTERRUPTED)
    except OSError as error:
        complain(f"{error.strerror}: {error.filename}" if error.filename else str(error), Exit.INCOMPLETE)
    except SystemExit as stop:
        if isinstance(stop.code, Exit) or stop.code in (None, Exit.DONE, Exit.BAD_INPUT, Exit.INTERRUPTED):
            raise
        complain(f"A library or a plug-in ended the program, with {stop.code!r}.", Exit.INCOMPLETE)
    except Exception as error:  # Python would exit with 1, which means a regression here.
        if os.environ.get("UCURVE_TRACEBACK"):
            logging.getLogger().exception("Unforeseen error")
        cause = Redactor(keys_in_environment()).error(f"{type(error).__name__}: {error}")
        complain(f"Unforeseen error. {cause}\nSet UCURVE_TRACEBACK=1 to see where it arose.", Exit.INCOMPLETE)


class _Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        by_name = {option.name: option for option in self.params if isinstance(option, TyperOption)}
        first = [by_name[name] for name in MOST_NEEDED.get(self.name or "", ())]
        for option in first:
            option.rich_help_panel = None  # The panel with no name is printed before the others.
        self.params = [*first, *(parameter for parameter in self.params if parameter not in first)]
        _show_no_type_for_switches(self.get_params(ctx))
        super().format_help(ctx, formatter)


class _CommandGroup(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _show_no_type_for_switches(self.get_params(ctx))
        super().format_help(ctx, formatter)


def _show_no_type_for_switches(parameters: list[Any]) -> None:
    for parameter in parameters:
        if isinstance(parameter, TyperOption) and parameter.is_flag:
            parameter.metavar = ""

"""Flags in, one API call, an exit code out."""

import atexit
import gc
import logging
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import typer

from harness.cli import measure, results
from harness.cli.help import CommandWithHelp, GroupWithHelp
from harness.cli.hints import refuse_an_unknown_command, refuse_unknown_words
from harness.cli.output import Exit, Notes, complain, survive_closed_pipes
from harness.cli.switches import WithOptions
from harness.core.errors import InputError, MeasurementError
from harness.core.keywords import naming_flags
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
PANELS: dict[str, Sequence[Any]] = {
    "Start here": (measure.check, measure.demo),
    "Measure": (measure.run, measure.limit, measure.gate, measure.audit, measure.rag),
    "Read the results": (results.fit, results.compare, results.report, results.show, results.rescore, results.merge),
    "Research": (measure.liu, results.simulate),
}


def make_app(arguments: list[str]) -> typer.Typer:
    """Make the application. Only a command that is named gets its flags, since those double the time of `--help`."""
    app = typer.Typer(
        cls=_CommandGroup,
        help="How much of its context does this language model really use?",
        epilog=(
            "Start with `ucurve check URL`, or with `ucurve demo` if you have no server. "
            "`ucurve COMMAND --help` lists a command's usual options, and --help-all every one.\n\n"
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
        with naming_flags():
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


class _Command(CommandWithHelp):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        refuse_unknown_words(self, args, every_command)
        return super().parse_args(ctx, args)


class _CommandGroup(GroupWithHelp):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        refuse_an_unknown_command(args[0], self.commands)
        return super().resolve_command(ctx, args)


def every_command() -> Mapping[str, Any]:
    """Give each command by its name, with all of its flags."""
    names = [command.function.__name__ for command in (*MEASURING, results.rescore)]
    return cast(_CommandGroup, typer.main.get_command(make_app(names))).commands

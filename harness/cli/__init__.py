"""Flags in, one API call, an exit code out."""

import atexit
import gc
import io
import logging
import sys

import typer

from harness.cli import measure, results
from harness.cli.output import Exit, Notes, complain
from harness.core.errors import InputError, MeasurementError

MEASURING = (measure.demo, measure.run, measure.limit, measure.liu, measure.rag)
READING = (results.fit, results.compare, results.report, results.show, results.rescore, results.merge)


def make_app(arguments: list[str]) -> typer.Typer:
    """Only a command that is named gets its flags, since loading the spec would double the time of `--help`."""
    app = typer.Typer(
        help="How much of its context does this language model really use?",
        epilog="Exit codes: 0 done or pass, 1 regression or gate missed, 2 bad input, 3 incomplete or inconclusive.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in MEASURING:
        register = app.command(command.function.__name__, help=command.function.__doc__, rich_help_panel="Measure")
        if command.function.__name__ in arguments:
            from harness.cli.flags import with_flags

            register(with_flags(command))
        else:
            register(lambda: None)
    for function in READING:
        app.command(rich_help_panel="Read the results")(function)
    app.command(rich_help_panel="Explore")(results.simulate)
    return app


def main() -> None:
    # The SDKs and pandas import a million lasting objects, which the collector would otherwise walk again and again.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Some consoles have no τ.
    for package in ("harness", "haystacks"):
        logging.getLogger(package).handlers = [Notes()]
    try:
        make_app(sys.argv[1:])(prog_name="ucurve")
    except InputError as error:
        complain(str(error), Exit.BAD_INPUT)
    except MeasurementError as error:
        complain(str(error), Exit.INCOMPLETE)
    except OSError as error:
        complain(f"{error.strerror}: {error.filename}" if error.filename else str(error), Exit.INCOMPLETE)

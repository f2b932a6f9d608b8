"""Flags in, one API call, an exit code out."""

import io
import logging
import sys

import typer

from harness.cli import measure, results
from harness.cli.output import Exit, Notes, complain
from harness.errors import InputError, MeasurementError

app = typer.Typer(
    help="How much of its context does this language model really use?",
    epilog="Exit codes: 0 done or pass, 1 regression or threshold missed, 2 bad input, 3 incomplete or inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (measure.demo, measure.run, measure.limit, measure.liu, measure.rag):
    app.command(rich_help_panel="Measure")(command)
for command in (results.fit, results.compare, results.report, results.show, results.rescore, results.merge):
    app.command(rich_help_panel="Read the results")(command)
app.command(rich_help_panel="Explore")(results.simulate)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Some consoles have no τ.
    for package in ("harness", "haystacks"):
        logging.getLogger(package).handlers = [Notes()]
    try:
        app(prog_name="ucurve")
    except InputError as error:
        complain(str(error), Exit.BAD_INPUT)
    except MeasurementError as error:
        complain(str(error), Exit.INCOMPLETE)
    except OSError as error:
        complain(f"{error.strerror}: {error.filename}" if error.filename else str(error), Exit.INCOMPLETE)

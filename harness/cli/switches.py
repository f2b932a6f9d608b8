"""What a command declares: which of the spec's options it takes, and the switches that measuring commands share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.core.headings import FOLDER

DETAILS = "Print the full tables of fits"
YES = "Do not ask before spending more than $5"
MIN_ACCURACY = "Exit 1 if any length scores below this"

Options = dict[str, Any]  # The options of the spec that the user gave as flags.

SpecFile = Annotated[Path | None, typer.Argument(metavar="[SPEC.toml]", help="Options by the same names. Flags win")]
AsMarkdown = Annotated[bool, typer.Option("--markdown", help="Print Markdown, for a pull request")]
_MARGIN = "The drop that counts as a regression"
Margin = Annotated[float | None, typer.Option(metavar="POINTS", help=_MARGIN, show_default="5")]
_SLICE_MARGIN = "The drop that a pass rules out at every length and depth"
SliceMargin = Annotated[float | None, typer.Option(metavar="POINTS", help=_SLICE_MARGIN, show_default="20")]


def _switch(name: str, text: str, metavar: str | None = None) -> Any:
    return typer.Option(name, help=text, metavar=metavar, rich_help_panel=FOLDER)


@dataclass(frozen=True)
class Switches:
    """The flags that say what to do around a run, and are no part of its spec."""

    like: Annotated[Path | None, _switch("--like", "Take the spec from a stored run. Flags win", "RUN")] = None
    dry_run: Annotated[bool, _switch("--dry-run", "Print the trials, tokens and cost, and send nothing")] = False
    yes: Annotated[bool, _switch("--yes", YES)] = False
    no_report: Annotated[bool, _switch("--no-report", "Skip the fit and the page")] = False
    details: Annotated[bool, _switch("--details", DETAILS)] = False
    min_accuracy: Annotated[str | None, _switch("--min-accuracy", MIN_ACCURACY, "P")] = None
    as_json: Annotated[bool, _switch("--json", "Print one JSON document")] = False


@dataclass(frozen=True)
class WithOptions:
    """A command, with the options of the spec that it takes as flags."""

    function: Callable[..., None]  # It takes `options`, perhaps `switches`, and may have arguments of its own.
    headings: Collection[str]
    also: Collection[str] = ()
    without: Collection[str] = ()  # Options, and switches too.


def with_options(
    *headings: str, also: Collection[str] = (), without: Collection[str] = ()
) -> Callable[[Callable[..., None]], WithOptions]:
    """Give a command a flag for each option under the headings, and for each option of a plug-in that it names."""
    return lambda function: WithOptions(function, headings, also, without)

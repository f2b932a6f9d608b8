"""The commands that need no model."""

import sys
import webbrowser
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import harness
from harness.cli.output import EXIT_OF_VERDICT, print_json, show_review, side_console, tell, tell_the_verdict
from harness.cli.switches import DETAILS, MIN_ACCURACY, YES, AsMarkdown, Margin, Options, SliceMargin, with_options
from harness.core.headings import SCORING
from harness.report.console import make_console, say

_SOURCE = "A run folder, a CSV table, or results of RULER or of Kamradt's tool"

_VARY = "With prompt, trials are paired by item"
_REPORT_FOLDER = "By default, a lone run's or study's own folder, or runs/report"
_OUTCOMES = "Only the trials with these outcomes, such as miss,decoy"
RunPath = Annotated[Path, Argument(help="A run folder")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document")]
_THRESHOLD = "Accuracy to keep, in place of 85% of the shortest length's"
Threshold = Annotated[str | None, Option(metavar="P", help=_THRESHOLD)]
PassMark = Annotated[float, Option(metavar="MARK", help="The least of a judge's marks out of 10 that is a hit")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="The encoding of a table")]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib import metadata

        print(f"ucurve {metadata.version('ucurve')}")
        raise typer.Exit


def version(
    _: Annotated[bool, Option("--version", help="Print the version", callback=_print_version, is_eager=True)] = False,
) -> None:
    """How much of its context does this language model really use?"""


def fit(
    source: Annotated[Path, Argument(help=_SOURCE)],
    threshold: Threshold = None,
    pass_mark: PassMark = 7,
    encoding: Encoding = None,
    details: Annotated[bool, Option("--details", help=DETAILS)] = False,
    min_accuracy: Annotated[str | None, Option(metavar="P", help=MIN_ACCURACY)] = None,
    markdown: AsMarkdown = False,
    as_json: AsJson = False,
) -> None:
    """Say what a run shows: how long a prompt may be, and where in it recall is lost.

    Example: ucurve fit runs/example-135m
    """
    from harness.results.premises import held_to
    from harness.spec import values

    least = values.parse(values.Share, min_accuracy, "--min-accuracy")
    result = harness.fit(source, threshold=threshold, pass_mark=pass_mark, encoding=encoding)
    held = least and held_to(least, result.lowest_accuracy, result.premises, source)
    if as_json:
        print_json(result.to_dict() | (held.verdict_to_dict() if held else {}))
    else:
        show_review(result.as_text(details=details), markdown)
    if held:
        tell_the_verdict(held)
        sys.exit(EXIT_OF_VERDICT[held.verdict])


def compare(
    base: Annotated[Path, Argument(help="The run to measure against")],
    new: Annotated[Path, Argument(help="The run that may be worse")],
    margin: Margin = None,
    slice_margin: SliceMargin = None,
    unpaired: Annotated[bool, Option("--unpaired", help="Compare runs whose prompts or scorers differ")] = False,
    vary: Annotated[Literal["model", "prompt"], Option(metavar="model|prompt", help=_VARY)] = "model",
    markdown: AsMarkdown = False,
    as_json: AsJson = False,
) -> None:
    """Compare two runs trial by trial. Exit 0 is a pass, 1 a regression and 3 inconclusive.

    Example: ucurve compare runs/example-360m runs/example-135m
    """
    margins = {"margin": margin, "slice_margin": slice_margin}
    result = harness.compare(base, new, **margins, unpaired=unpaired, vary_prompt=vary == "prompt")
    show_review(result, markdown, as_json)
    sys.exit(EXIT_OF_VERDICT[result.verdict])


def report(
    sources: Annotated[list[Path], Argument(help=f"{_SOURCE}, or a study's folder")],
    out: Annotated[Path | None, Option(metavar="DIR", help=_REPORT_FOLDER)] = None,
    threshold: Threshold = None,
    pass_mark: PassMark = 7,
    encoding: Encoding = None,
    markdown: AsMarkdown = False,
    as_json: AsJson = False,
) -> None:
    """Write one HTML page, PNG plots and cells.csv. Several models are ranked.

    Example: ucurve report runs/example-135m runs/example-360m --out runs/both
    """
    from harness.report.terminal import print_review

    ranking = harness.rank(*sources, threshold=threshold, pass_mark=pass_mark, encoding=encoding)
    has_a_folder = len(sources) == 1 and sources[0].is_dir() and ranking.fits[0].source.manifest
    page = harness.write_report(ranking, out=out or (sources[0] if has_a_folder else "runs/report"))
    if as_json:
        print_json(ranking.to_dict() | {"report": str(page)})
    elif markdown:
        is_one_run = len(ranking.fits) == len(ranking.models) == 1
        show_review(ranking.fits[0].as_text() if is_one_run else ranking, markdown)
    else:
        if ranking.has_rivals:  # Scripts read the page's path from standard output.
            print_review(side_console(), ranking)
        say(make_console(), str(page))


def show(
    run: RunPath,
    trial: Annotated[str | None, Argument(metavar="[ID]", help="A trial's id. Without one, trials are listed")] = None,
    outcome: Annotated[list[str] | None, Option(metavar="LIST", help=_OUTCOMES)] = None,
    export: Annotated[Path | None, Option(metavar="DIR", help="Write each request's body there, as ID.json")] = None,
    as_json: AsJson = False,
) -> None:
    """List a run's trials, or print one with its exact prompt, rebuilt and checked against its hash.

    Example: ucurve show runs/example-135m --outcome miss,decoy
    """
    from harness.cli.showing import show_trials

    show_trials(run, trial, outcome or [], export, as_json)


@with_options(SCORING, also=("max_cost", "max_input_tokens"))
def rescore(
    run: RunPath,
    options: Options,
    dry_run: Annotated[bool, Option("--dry-run", help="Print what a judge would cost, and send nothing")] = False,
    yes: Annotated[bool, Option("--yes", help=YES)] = False,
) -> None:
    """Score the stored replies again, without asking the model.

    Example: ucurve rescore runs/mine --scorer exact
    """
    from harness.cli.rescoring import RescoreObserver

    changed = harness.rescore(run, observer=RescoreObserver(may_ask=not yes, is_a_dry_run=dry_run), **options)
    say(make_console(), f"{changed:,} scores changed. `ucurve report` writes the page again.")


def merge(
    runs: Annotated[list[Path], Argument(help="The shards' folders: of runs, or of studies")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the joined run goes")],
) -> None:
    """Join the shards of a run or of a study.

    Example: ucurve merge runs/part-1 runs/part-2 --out runs/whole
    """
    say(make_console(), f"{out} holds {harness.merge(*runs, out=out):,} records.")


def simulate(
    out: Annotated[Path, Option(metavar="FILE", help="Where the page goes")] = Path("runs/simulator.html"),
    no_open: Annotated[bool, Option("--no-open", help="Write the page, but do not open a browser")] = False,
) -> None:
    """Open the interactive simulator.

    Example: ucurve simulate
    """
    from harness.report.page import write_simulator

    page = out if out.suffix else out / "simulator.html"
    write_simulator(page)
    say(make_console(), str(page))
    if not no_open and not (sys.stdout.isatty() and webbrowser.open(page.resolve().as_uri())):
        tell("Open that file in a browser.")

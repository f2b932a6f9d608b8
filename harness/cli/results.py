"""The commands that need no model."""

import sys
import webbrowser
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import harness
from harness.cli.output import Exit, complain, print_json, tell
from harness.cli.switches import Options, with_options
from harness.core.headings import SCORING
from harness.report.console import inert, make_console, say

_SOURCE = "A run folder, a CSV table, or results of Kamradt's tool"
_EXIT_OF_VERDICT = {"pass": Exit.DONE, "regression": Exit.MISSED, "inconclusive": Exit.INCOMPLETE}

RunPath = Annotated[Path, Argument(help="A run folder")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document")]
Threshold = Annotated[
    str | None, Option(metavar="P", help="Accuracy to keep, in place of 85% of the shortest length's")
]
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
    as_json: AsJson = False,
) -> None:
    """Fit the curves, and give the shape and the effective length.

    Example: ucurve fit runs/example-135m
    """
    from harness.report.terminal import print_fit

    result = harness.fit(source, threshold=threshold, pass_mark=pass_mark, encoding=encoding)
    if as_json:
        print_json(result.to_dict())
    else:
        print_fit(make_console(), result, all_models=True)


def compare(
    base: Annotated[Path, Argument(help="The run to measure against")],
    new: Annotated[Path, Argument(help="The run on trial")],
    margin: Annotated[float, Option(metavar="POINTS", help="The drop that counts as a regression")] = 5,
    slice_margin: Annotated[float, Option(metavar="POINTS", help="The drop that a pass rules out in every slice")] = 20,
    unpaired: Annotated[bool, Option("--unpaired", help="Compare runs whose prompts or scorers differ")] = False,
    vary: Annotated[
        Literal["model", "prompt"], Option(metavar="model|prompt", help="With prompt, trials are paired by item")
    ] = "model",
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown, for a pull request")] = False,
    as_json: AsJson = False,
) -> None:
    """Compare two runs trial by trial. Exit 0 is a pass, 1 a regression and 3 inconclusive.

    Example: ucurve compare runs/example-360m runs/example-135m
    """
    from harness.report.terminal import comparison_markdown, print_comparison

    result = harness.compare(
        base, new, margin=margin, slice_margin=slice_margin, unpaired=unpaired, vary_prompt=vary == "prompt"
    )
    if as_json:
        print_json(result.to_dict())
    elif markdown:
        print(comparison_markdown(result))
    else:
        print_comparison(make_console(), result)
    sys.exit(_EXIT_OF_VERDICT[result.verdict])


def report(
    sources: Annotated[list[Path], Argument(help=_SOURCE)],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="By default, a lone run's own folder, or runs/report")
    ] = None,
    threshold: Threshold = None,
    pass_mark: PassMark = 7,
    encoding: Encoding = None,
) -> None:
    """Write one HTML page, PNG plots and cells.csv. Several sources are drawn together.

    Example: ucurve report runs/example-135m runs/example-360m --out runs/both
    """
    fits = [harness.fit(source, threshold=threshold, pass_mark=pass_mark, encoding=encoding) for source in sources]
    is_lone_run = len(sources) == 1 and sources[0].is_dir() and fits[0].source.manifest
    page = harness.write_report(*fits, out=out or (sources[0] if is_lone_run else "runs/report"))
    say(make_console(), str(page))


def show(run: RunPath, trial: Annotated[str, Argument(metavar="ID", help="A trial's id, as in the report")]) -> None:
    """Print one trial's exact prompt, rebuilt and checked against its hash, and its reply.

    Example: ucurve show runs/example-135m kv-17-d50-0
    """
    shown = harness.show(run, trial)
    record = shown.record
    # Not through rich, which would turn tabs into spaces.
    for message in shown.trial.messages if shown.trial else ():
        speaker = f"{message.role}, tool" if message.tool else message.role
        print(inert(f"--- {speaker} ---\n{message.content}"))
    if record.reasoning:
        print(inert(f"--- reasoning ---\n{record.reasoning}"))
    heading = "reply, simulated" if shown.simulated else "reply"
    print(inert(f"--- {heading} ---\n{record.whole_reply}"))
    print(inert(f"--- {record.outcome}; expected {record.expected} ---\n{record.error or ''}".rstrip()))
    if shown.problem:
        complain(shown.problem, Exit.INCOMPLETE)


@with_options(SCORING, also=("max_cost", "max_input_tokens"))
def rescore(run: RunPath, options: Options) -> None:
    """Score the stored replies again, without asking the model.

    Example: ucurve rescore runs/mine --scorer exact
    """
    changed = harness.rescore(run, **options)
    say(make_console(), f"{changed:,} scores changed. `ucurve report` writes the page again.")


def merge(
    runs: Annotated[list[Path], Argument(help="The shards' run folders")],
    out: Annotated[Path, Option(metavar="DIR", help="Where the joined run goes")],
) -> None:
    """Join the shards of a run.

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

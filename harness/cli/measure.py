"""The commands that ask a model."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import harness
from harness.cli.switches import AsMarkdown, Margin, Options, SliceMargin, SpecFile, Switches, with_options
from harness.core import headings
from harness.core.errors import InputError

EVERY_RUN = (headings.MODEL, headings.INSIDE, headings.SCORING, headings.PACE, headings.BUDGET, headings.FOLDER)
_OF_PROMPTS = (headings.PROMPT, headings.TASKS)
_OF_A_GRID = (headings.GRID, *_OF_PROMPTS, headings.DOCUMENTS)
_OF_ANY_PROMPT = ("trials", "seed", "system", "repeat_instruction", "tokenizer")
_OF_THE_DEMO = ("model", "label", "base_url", "api_key_env", "trials", "seed", "max_output_tokens", "max_time")
_OF_QUESTIONS = ("questions", "question_order", "corpus", "documents", "min_oracle", "encoding")
_OF_ARRANGEMENTS = ("reranker", "keep", "compress", "keep_tokens", "compressor")
_OF_A_SEARCH = ("task", "depths", "trials", "seed", "questions", "question_order", "corpus", "min_oracle")
_OF_THE_PAPER = ("data", "data_url", "documents", "pairs", "positions", "question_at", "shuffle_distractors")
_OF_ANY_SERVER = (
    "model",
    "label",
    "base_url",
    "api_key_env",
    "header",
    "param",
    "max_output_tokens",
    "window",
    "stream",
)
_OF_A_CHECK = (*_OF_ANY_SERVER, "threshold", "seed", "timeout", "rpm", "tpm", "out")
_RUN_ELSEWHERE = ("batch_requests", "batch_results", "shard")
_NOT_OF_AN_AUDIT = ("plan", "pack", "pairs", "positions", "min_accuracy", "batch", *_RUN_ELSEWHERE)

_GATE_SOURCE = "The run to measure against, or a spec for two models"
_MAX_TRIALS = "The most trials at a length and depth. By default the base's, or three times --trials"
Address = Annotated[str | None, typer.Argument(metavar="[URL]", help="The server's address, with or without /v1")]
GateSource = Annotated[Path | None, typer.Argument(metavar="[BASE_RUN|SPEC.toml]", help=_GATE_SOURCE)]
MaxTrials = Annotated[str | None, typer.Option(metavar="N", help=_MAX_TRIALS)]

# Among facts that all look alike, this small model finds little but the first and the last.
DEMO: Options = {
    "model": "local:HuggingFaceTB/SmolLM2-135M-Instruct",
    "task": "facts",
    "fact_kinds": 1,
    "fact_spacing": 40,
    "lengths": 700,
    "depths": "0,6,13,25,50,75,87,94,100",
    "trials": 16,
    "max_output_tokens": 24,
}


def _specs(options: Options, switches: Switches, file: SpecFile = None) -> list["harness.Spec"]:
    """One for each model."""
    from harness.spec.study import flags_of_each_model, specs_in_file  # Not needed for --help.

    if file and switches.like:
        raise InputError("Give either a spec file or --like, and not both.")
    each_model = flags_of_each_model(options)
    if file:
        return [spec for flags in each_model for spec in specs_in_file(file, flags)]
    return [harness.like(switches.like, **flags) if switches.like else harness.Spec(**flags) for flags in each_model]


def _up_to_the_window(specs: list["harness.Spec"]) -> list["harness.Spec"]:
    """Several models are searched as far as all of them can go."""
    windows = []
    for spec in specs:
        window = harness.window_of(spec)
        if window is None:
            raise InputError(f"The window of {spec.model} is not known. Give --max-length, the longest length to try.")
        windows.append(window)
    return [spec.replace(max_length=min(windows)) for spec in specs]


def _carry_out(specs: list["harness.Spec"], switches: Switches) -> None:
    from harness.cli.running import carry_out

    carry_out(specs, switches)


@with_options(headings.FOLDER, also=_OF_THE_DEMO)
def demo(options: Options, switches: Switches) -> None:
    """A short run on a small real model, with no key and no server.

    Example: ucurve demo
    """
    is_local = all(model.startswith("local:") for model in options.get("model", []))
    preset = DEMO if is_local else DEMO | {"max_output_tokens": None}
    _carry_out(_specs(options if switches.like else preset | options, switches), switches)


@with_options(headings.BUDGET, also=_OF_A_CHECK, without=("like", "details", "min_accuracy"))
def check(options: Options, switches: Switches, address: Address = None, markdown: AsMarkdown = False) -> None:
    """Does this server's long context work, up to where, how fast, and if not, why?

    It needs only the address, and takes ten minutes at most, unless --max-time says otherwise.

    Every length must reach a recall of 85%, or of --threshold. Exit 0 is a pass, 1 a fault and 3 inconclusive.

    Example: ucurve check --model sim:floor=1 --window 32k
    """
    from harness.cli.checking import carry_out_a_check

    carry_out_a_check(address, options, switches, markdown)


@with_options(*EVERY_RUN, *_OF_A_GRID, also=("threshold",))
def run(options: Options, switches: Switches, file: SpecFile = None) -> None:
    """Measure, fit and report. The same command again resumes. Give --model several times to rank them.

    Example: ucurve run --model sim --lengths 8k,32k,96k --trials 20
    """
    _carry_out(_specs(options, switches, file), switches)


@with_options(*EVERY_RUN, headings.SEARCH, *_OF_PROMPTS, also=_OF_A_SEARCH, without=("pack", "batch", *_RUN_ELSEWHERE))
def limit(options: Options, switches: Switches, file: SpecFile = None) -> None:
    """Find the longest prompt that the model still handles well, on far fewer tokens than a full run.

    With no --max-length, it goes as far as the server's window.

    Example: ucurve limit --model sim --max-length 128k --threshold 0.6
    """
    specs = _specs(options, switches, file)
    if not specs[0].max_length:
        specs = _up_to_the_window(specs)
    _carry_out(specs, switches)


@with_options(*EVERY_RUN, *_OF_A_GRID, without=("plan", *_RUN_ELSEWHERE, "min_accuracy", "details"))
def gate(
    options: Options,
    switches: Switches,
    source: GateSource = None,
    margin: Margin = None,
    slice_margin: SliceMargin = None,
    max_trials: MaxTrials = None,
    markdown: AsMarkdown = False,
) -> None:
    """Ask until it is known whether the new model is worse. Exit 0 is a pass, 1 a regression and 3 inconclusive.

    Give a stored run and one --model, or two models. With --dry-run and no model, it says if the run is large enough.

    Example: ucurve gate --model sim:quality=0.9 --model sim:quality=0.1 --lengths 8k,32k
    """
    from harness.cli.gating import carry_out_a_gate, judge_a_base
    from harness.spec.study import flags_of_each_model

    has_a_base = source is not None and not source.is_file() and source.suffix.lower() != ".toml"
    if has_a_base and switches.like:
        raise InputError("The spec is the base's, so leave --like out.")
    if source and has_a_base and switches.dry_run and not (options or max_trials):
        judge_a_base(source, margin, slice_margin, switches)
    sides: list[Any] = [source, *flags_of_each_model(options)] if has_a_base else _specs(options, switches, source)
    if len(sides) != 2:
        raise InputError("Give a base run and one --model, or two models: the old one, and then the new one.")
    terms = {"margin": margin, "slice_margin": slice_margin, "max_trials": max_trials}
    carry_out_a_gate(*sides, terms=terms, switches=switches, markdown=markdown, fresh=bool(options.get("fresh")))


@with_options(*EVERY_RUN, headings.AUDIT, headings.GRID, *_OF_PROMPTS, without=_NOT_OF_AN_AUDIT)
def audit(options: Options, switches: Switches, file: SpecFile = None) -> None:
    """Tell the server's faults from the model's. Exit 0 is a pass, 1 a fault and 3 inconclusive.

    It asks the same items alone, on a warm cache, under load, among cancelled requests and in a second turn. Unless
    they are given, --lengths is 4k, --depths is 30,50,70,90, and --trials, the most items that it may ask, is 100.

    Example: ucurve audit --model sim:floor=1
    """
    from harness.plans.audit.plan import as_an_audit

    specs = _specs(options, switches, file)
    if len(specs) > 1:
        raise InputError("An audit is of one model on one server.")
    _carry_out([as_an_audit(specs[0])], switches)


@with_options(*EVERY_RUN, also=(*_OF_ANY_PROMPT, *_OF_THE_PAPER))
def liu(
    experiment: Annotated[Literal["qa", "kv"], typer.Argument(help="Multi-document questions, or key-value lookup")],
    options: Options,
    switches: Switches,
) -> None:
    """The experiments of Liu et al. (2023), with their data, prompts and scorers.

    Example: ucurve liu qa --model sim --documents 20 --trials 100
    """
    _carry_out(_specs(options | {"task": f"liu-{experiment}"}, switches), switches)


@with_options(*EVERY_RUN, also=(*_OF_ANY_PROMPT, *_OF_QUESTIONS, *_OF_ARRANGEMENTS))
def rag(options: Options, switches: Switches) -> None:
    """How many passages to retrieve, and in what order, measured on your questions.

    Example: ucurve rag --model sim --questions questions.jsonl --documents 5,10,20
    """
    _carry_out(_specs(options | {"task": "rag"}, switches), switches)

"""The commands that ask a model."""

from typing import Annotated, Literal

import typer

import harness
from harness.cli.switches import Options, SpecFile, Switches, with_options
from harness.core.errors import InputError
from harness.core.headings import BUDGET, DOCUMENTS, FOLDER, GRID, MODEL, PACE, PROMPT, SCORING, SEARCH, TASKS

EVERY_RUN = (MODEL, SCORING, PACE, BUDGET, FOLDER)
_OF_ANY_PROMPT = ("trials", "seed", "system", "repeat_instruction", "tokenizer")
_BATCHES = ("batch", "batch_requests", "batch_results", "shard")

# Key-value lookup is a task on which this small model is neither perfect nor hopeless.
DEMO: Options = {
    "model": "local:HuggingFaceTB/SmolLM2-135M-Instruct",
    "task": "kv",
    "kv_format": "short",
    "pairs": 17,
    "pack": True,
    "trials": 15,
    "max_output_tokens": 36,
}


def _spec(options: Options, switches: Switches, file: SpecFile = None) -> "harness.Spec":
    if file and switches.like:
        raise InputError("Give either a spec file or --like, and not both.")
    if switches.like:
        return harness.like(switches.like, **options)
    return harness.Spec.from_toml(file, **options) if file else harness.Spec(**options)


def _carry_out(spec: "harness.Spec", switches: Switches) -> None:
    from harness.cli.running import carry_out  # Not needed for --help.

    carry_out(spec, switches)


@with_options(FOLDER, also=("model", "label", "base_url", "api_key_env", "trials", "seed", "max_output_tokens"))
def demo(options: Options, switches: Switches) -> None:
    """A short run on a small real model, with no key and no server.

    Example: ucurve demo
    """
    is_local = options.get("model", "local:").startswith("local:")
    preset = DEMO if is_local else DEMO | {"max_output_tokens": None}
    _carry_out(_spec(options if switches.like else preset | options, switches), switches)


@with_options(*EVERY_RUN, GRID, PROMPT, TASKS, DOCUMENTS, also=("threshold",))
def run(options: Options, switches: Switches, file: SpecFile = None) -> None:
    """Measure, fit and report. The same command again resumes.

    Example: ucurve run --model sim --lengths 8k,32k,96k --trials 20
    """
    _carry_out(_spec(options, switches, file), switches)


@with_options(
    *EVERY_RUN,
    SEARCH,
    PROMPT,
    TASKS,
    also=("task", "depths", "trials", "seed", "questions", "corpus", "min_oracle"),
    without=("pack", *_BATCHES),
)
def limit(options: Options, switches: Switches, file: SpecFile = None) -> None:
    """Search for the effective length, on far fewer tokens than a grid.

    Example: ucurve limit --model sim --max-length 128k --threshold 0.6
    """
    spec = _spec(options, switches, file)
    if not spec.max_length:
        raise InputError("limit needs --max-length, the longest length to try.")
    _carry_out(spec, switches)


@with_options(
    *EVERY_RUN,
    also=(*_OF_ANY_PROMPT, "data", "data_url", "documents", "pairs", "positions", "question_at", "shuffle_distractors"),
)
def liu(
    experiment: Annotated[Literal["qa", "kv"], typer.Argument(help="Multi-document questions, or key-value lookup")],
    options: Options,
    switches: Switches,
) -> None:
    """The experiments of Liu et al. (2023), with their data, prompts and scorers.

    Example: ucurve liu qa --model sim --documents 20 --trials 100
    """
    _carry_out(_spec(options | {"task": f"liu-{experiment}"}, switches), switches)


@with_options(
    *EVERY_RUN, also=(*_OF_ANY_PROMPT, "questions", "corpus", "documents", "reranker", "keep", "min_oracle", "encoding")
)
def rag(options: Options, switches: Switches) -> None:
    """How many passages to retrieve, and in what order, measured on your questions.

    Example: ucurve rag --model sim --questions questions.jsonl --documents 5,10,20
    """
    _carry_out(_spec(options | {"task": "rag"}, switches), switches)

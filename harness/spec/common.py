"""The options that every run has, whatever its parts."""

from functools import partial
from typing import Literal, Self

from pydantic import field_validator, model_validator

from harness.core.headings import BUDGET, FOLDER, GRID, MODEL, PACE, PROMPT, SCORING, SEARCH
from harness.inputs import plugins
from harness.spec import catalogue, values
from harness.spec.options import OptionSet, Role, option, setting

DEFAULT_LENGTHS = (1000, 4000, 16000)
MODEL_FORMS = (
    "openai:NAME, anthropic:NAME, or the same with responses, gemini, azure, bedrock, vertex or completions; "
    "local:REPO, transformers:REPO, python:MOD:FN, sim"
)
SCORER_FORMS = (
    "match (the default), substring, exact, regex, judge, python:MOD:NAME, "
    "or a published one: liu, liu-kv, mrcr, mrcr-v2, graphwalks, ruler"
)
_model = partial(option, role=Role.MODEL, heading=MODEL)
_wording = partial(option, role=Role.WORDING, heading=PROMPT)
_grid, _pace, _money = (partial(setting, heading=heading) for heading in (GRID, PACE, BUDGET))


class CommonOptions(OptionSet):
    """The options that belong to no part."""

    model: str = _model(..., MODEL_FORMS, metavar="MODEL")
    label: values.Text | None = _model(None, "Names the run, and tells apart two builds of one model", metavar="TEXT")
    param: values.Parameters = _model({}, "Passed to the provider. May be repeated", metavar="KEY=JSON")
    max_output_tokens: values.Size | None = setting(
        None, "The most tokens in a reply, thinking included", heading=MODEL, metavar="N", ge=1
    )
    window: values.Length | None = setting(
        None, "The server's context window, in place of the one that it reports", heading=MODEL, metavar="N"
    )

    task: values.Names = option(
        "needle",
        "What to ask: needle, facts, agent, cloze, kv, qa, ruler, … Put commas between several",
        role=Role.PROMPT,
        heading=GRID,
        metavar="NAMES",
        min_length=1,
    )
    lengths: values.Lengths = _grid(DEFAULT_LENGTHS, "Prompt lengths in tokens, such as 1k,8k,128k", metavar="LIST")
    depths: values.Percents = _grid(
        (0.0, 25.0, 50.0, 75.0, 100.0), "Needle depths in percent, or curve for nine that determine τ", metavar="LIST"
    )
    trials: values.Size | None = _grid(
        None, "Trials at each length and depth. By default 10, or every question of a file", metavar="N", ge=1
    )
    seed: int = option(0, "Decides the filler, keys and values", role=Role.PROMPT, heading=GRID, metavar="N")
    plan: str | None = _grid(None, "Your own plan of what to ask", metavar="python:MOD:CLASS")

    system: values.Text | None = _wording(None, "A system message", metavar="TEXT")
    question_at: Literal["end", "both"] = _wording("end", "Ask after the text, or before it too")
    repeat_instruction: bool = _wording(False, "Give the instruction again after the text")
    tokenizer: values.NameOrPath | None = option(
        None,
        "A tiktoken name, hf:REPO, a tokenizer.json, or server",
        role=Role.PROMPT,
        heading=PROMPT,
        metavar="NAME",
        is_path=lambda name: str(name).lower().endswith(".json"),
    )
    encoding: values.Encoding | None = setting(None, "The encoding of your text files", heading=PROMPT, metavar="NAME")

    scorer: str | None = setting(None, SCORER_FORMS, heading=SCORING, metavar="NAME")
    threshold: values.Share | None = setting(
        None, "Accuracy to keep, in place of 85% of the shortest length's", heading=SEARCH, metavar="P"
    )

    concurrency: int | None = _pace(
        None, "Requests sent at once. By default 8, or as many as the server has slots", metavar="N", ge=1, le=4096
    )
    retries: int = _pace(
        5,
        "Further attempts after a transient failure. Unless it is given, two minutes of outage are ridden out too",
        metavar="N",
        ge=0,
    )
    timeout: float = _pace(1800.0, "For one request, from the moment it is sent", metavar="SECONDS", gt=0)
    rpm: float | None = _pace(None, "Requests a minute", metavar="N", gt=0)
    tpm: values.Size | None = _pace(None, "Input tokens a minute", metavar="N", gt=0)
    batch: bool = _pace(False, "Use the provider's batch service, at half price")
    batch_requests: values.Location | None = _pace(None, "Write an OpenAI batch file, and stop", metavar="FILE")
    batch_results: values.Location | None = _pace(None, "Read the replies from a batch output file", metavar="FILE")
    shard: values.Shard | None = _pace(None, "Ask only the I-th of N shares of the trials", metavar="I/N")

    max_cost: values.Dollars | None = _money(None, "A hard cap on the whole run's cost", metavar="USD")
    max_input_tokens: values.Size | None = _money(None, "A hard cap on the whole run's input tokens", metavar="N")
    max_time: values.Seconds | None = _money(
        None, "A cap on this command's time, such as 90s, 5m or 2h", metavar="TIME"
    )
    price: values.Price | None = _money(None, "USD a million tokens. Cache read and write may follow", metavar="IN,OUT")

    out: values.Location | None = setting(
        None, "Where the run is kept. By default, a folder under runs/", heading=FOLDER, metavar="DIR"
    )
    fresh: bool = setting(False, "Measure again. The earlier results move to a folder beside this one", heading=FOLDER)

    @field_validator("scorer")
    @classmethod
    def _check_scorer(cls, name: str | None) -> str | None:
        if name is not None and name not in catalogue.SCORERS and not name.startswith(plugins.PREFIX):
            raise ValueError(f"{name!r} is unknown. Use {SCORER_FORMS}")
        return name

    @model_validator(mode="after")
    def _check_batching(self) -> Self:
        if sum(map(bool, (self.batch, self.batch_requests, self.batch_results))) > 1:
            raise ValueError("Give only one of --batch, --batch-requests and --batch-results")
        return self

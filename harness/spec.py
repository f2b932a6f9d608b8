"""What to measure: the one model behind the flags, TOML files and the Python API."""

import codecs
import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from harness import parsing
from harness.core.errors import InputError
from harness.core.headings import BUDGET, DOCUMENTS, FOLDER, GRID, MODEL, PACE, PROMPT, SEARCH, TASKS
from harness.scoring import SCORERS
from haystacks.text import read_text

MAX_LENGTH = 10_000_000
MAX_TRIALS = 10_000_000
BUILT_IN_HAYSTACKS = ("prose", "noise")


def option(default: Any, group: str, metavar: str, text: str, *, identity: bool = True, **limits: Any) -> Any:
    """A field, and with it a flag. Runs that differ in an `identity` field cannot share a folder."""
    extra: dict[str, Any] = {"group": group, "metavar": metavar, "identity": identity}
    return Field(default, description=text, json_schema_extra=extra, **limits)


def setting(default: Any, group: str, metavar: str, text: str, **limits: Any) -> Any:
    """An option that may change when a run resumes."""
    return option(default, group, metavar, text, identity=False, **limits)


def _within_limit(length: int) -> int:
    if not 1 <= length <= MAX_LENGTH:
        raise ValueError(f"{length:,} is outside the limits of 1 and {MAX_LENGTH:,} (10M)")
    return length


def _scorer(name: str) -> str:
    if name not in SCORERS:
        raise ValueError(f"{name!r} is unknown. Use {', '.join(SCORERS)}")
    return name


def _encoding(name: str) -> str:
    try:
        return codecs.lookup(name).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(f"{name!r} is unknown. Use a name such as utf-8, cp1250 or shift_jis") from None


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w{0,63}", name):
        raise ValueError("give the name of an environment variable, not the key itself")
    return name


def _text(text: str) -> str:
    if not text.strip():
        raise ValueError("it is empty")
    text.encode()
    return text.replace("\r\n", "\n")


Size = Annotated[int, BeforeValidator(parsing.size)]
Length = Annotated[Size, AfterValidator(_within_limit)]
Lengths = Annotated[tuple[Length, ...], BeforeValidator(parsing.sizes), Field(min_length=1)]
Percents = Annotated[tuple[float, ...], BeforeValidator(parsing.percents), Field(min_length=1)]
Positions = Annotated[tuple[int, ...], BeforeValidator(parsing.sizes), Field(min_length=1)]
Share = Annotated[float, BeforeValidator(parsing.share), Field(gt=0, le=1)]
Text = Annotated[str, AfterValidator(_text)]
Name = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]
Names = Annotated[str, BeforeValidator(lambda value: ",".join(dict.fromkeys(map(str, parsing.entries(value)))))]
Dollars = Annotated[float, Field(ge=0)]
Rates = Annotated[tuple[Dollars, ...], BeforeValidator(parsing.entries), Field(min_length=2, max_length=4)]
Address = Annotated[str, AfterValidator(parsing.address)]
Parameters = Annotated[dict[str, Any], BeforeValidator(parsing.parameters)]
Shard = Annotated[tuple[int, int], BeforeValidator(parsing.shard)]
Scorer = Annotated[str, AfterValidator(_scorer)]
Encoding = Annotated[str, AfterValidator(_encoding)]
Variable = Annotated[str, AfterValidator(_variable)]


class Spec(BaseModel):
    """Every field is also a flag (`max_cost` is `--max-cost`) and a key of a TOML spec."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    model: str = option(
        ..., MODEL, "MODEL", "openai:NAME, anthropic:NAME, azure:NAME, completions:NAME, local:REPO, python:MOD:FN, sim"
    )
    base_url: Address | None = option(None, MODEL, "URL", "A compatible server. Your usual key is not sent to it")
    api_key_env: Variable | None = setting(None, MODEL, "NAME", "The environment variable that holds the key")
    param: Parameters = option({}, MODEL, "KEY=JSON", "Passed to the provider. May be repeated")
    max_output_tokens: Size | None = setting(None, MODEL, "N", "The cap on a reply, thinking included", ge=1)
    stream: bool = setting(False, MODEL, "", "Stream replies, so that proxies keep long calls open")
    cache_marks: Literal["auto", "on", "off"] = setting("auto", MODEL, "auto|on|off", "Mark shared prefixes")

    task: Names = option("needle", GRID, "NAMES", "One task or several, with commas", min_length=1)
    lengths: Lengths = setting((1000, 4000, 16000), GRID, "LIST", "Prompt lengths in tokens, such as 1k,8k,128k")
    depths: Percents = setting((0.0, 25.0, 50.0, 75.0, 100.0), GRID, "LIST", "Needle depths in percent")
    documents: Lengths | None = setting(None, GRID, "LIST", "Lengths in documents")
    pairs: Lengths | None = setting(None, GRID, "LIST", "Lengths in key-value pairs")
    positions: Positions | None = setting(None, GRID, "LIST", "Indices from 0, in place of depths")
    trials: Size | None = setting(None, GRID, "N", "Items in each cell: 10, or all of a file's questions", ge=1)
    seed: int = option(0, GRID, "N", "Decides the filler, keys and values")
    chunk_tokens: Size = option(1000, GRID, "N", "Tokens in one of the simulator's chunks", ge=1)

    haystack: Name = option("prose", PROMPT, "prose|noise|PATH", "The filler", min_length=1)
    needle: Text | None = option(None, PROMPT, "TEXT", "Your own needle, with {key} and {value}")
    question: Text | None = option(None, PROMPT, "TEXT", "Your own question, with {key}")
    answer: Text | None = option(None, PROMPT, "TEXT", "The answer to a needle that has no {value}")
    needles: Path | None = option(None, PROMPT, "FILE", "JSONL or CSV with needle, question and answers")
    decoys: int | None = option(None, PROMPT, "N", "Look-alike needles with wrong values", ge=0, le=1000)
    pack: bool = option(False, PROMPT, "", "Plant all depths in one haystack, so that it is read once")
    system: Text | None = option(None, PROMPT, "TEXT", "A system message")
    question_at: Literal["end", "both"] = option("end", PROMPT, "end|both", "Ask after the text, or before it too")
    repeat_instruction: bool = option(False, PROMPT, "", "Give the instruction again after the text")
    tokenizer: Name | None = option(None, PROMPT, "NAME", "A tiktoken name, hf:REPO, a tokenizer.json, or server")
    scorer: Scorer | None = option(None, PROMPT, "NAME", "match (the default), substring, exact, regex, liu or liu-kv")
    encoding: Encoding | None = setting(None, PROMPT, "NAME", "The encoding of your text files")

    kv_format: Literal["uuid", "short"] = option("uuid", TASKS, "uuid|short", "kv: UUIDs, or 8 hex digits to 7 digits")
    needle_count: int = option(4, TASKS, "N", "multi-needle: how many values are asked for", ge=2, le=50)
    multi: Literal["keys", "values"] = option("keys", TASKS, "keys|values", "multi-needle: several keys, or one key's")
    links: int = option(3, TASKS, "N", "chain: its length, from 2 to 5", ge=2, le=5)
    moved_link: int = option(1, TASKS, "N", "chain: the link that depth moves, from 1", ge=1)
    history: Literal["talk", "tools"] = option("talk", TASKS, "talk|tools", "chat: a conversation, or tool results")

    questions: Path | None = option(None, DOCUMENTS, "FILE", "JSONL or CSV with question, answers and passage")
    corpus: Path | None = option(None, DOCUMENTS, "PATH", "More passages to retrieve from")
    reranker: str | None = option(None, DOCUMENTS, "MODULE:FUNCTION", "Scores passages for a question")
    keep: int = option(3, DOCUMENTS, "N", "Passages that the reranker keeps", ge=1)
    data: Path | None = option(None, DOCUMENTS, "DIR", "A clone of Liu et al.'s repository. Else files are fetched")
    data_url: Address | None = setting(None, DOCUMENTS, "URL", "A mirror from which to fetch Liu et al.'s files")
    shuffle_distractors: bool = option(False, DOCUMENTS, "", "Shuffle the distractors, and say so in the prompt")

    max_length: Length | None = setting(None, SEARCH, "N", "The longest length to try")
    min_length: Length = setting(1000, SEARCH, "N", "The shortest length, against which others are judged")
    precision: Share = setting(0.15, SEARCH, "P", "Stop when the interval is within this share of its centre")
    threshold: Share | None = setting(None, SEARCH, "P", "Accuracy to keep, in place of 85% of the shortest length's")

    concurrency: int | None = setting(None, PACE, "N", "Requests in flight: 8, or the server's slots", ge=1, le=4096)
    retries: int = setting(5, PACE, "N", "Further attempts after a passing failure", ge=0)
    timeout: float = setting(1800.0, PACE, "SECONDS", "For one request, from the moment it is sent", gt=0)
    rpm: float | None = setting(None, PACE, "N", "Requests a minute", gt=0)
    tpm: Size | None = setting(None, PACE, "N", "Input tokens a minute", gt=0)
    batch: bool = setting(False, PACE, "", "Use the provider's batch service, at half price")
    batch_requests: Path | None = setting(None, PACE, "FILE", "Write the requests in OpenAI's batch format, and stop")
    batch_results: Path | None = setting(None, PACE, "FILE", "Read the replies from a batch output file")
    shard: Shard | None = setting(None, PACE, "I/N", "Ask only the I-th of N shares of the trials")

    max_cost: Dollars | None = setting(None, BUDGET, "USD", "A hard cap on the whole run's cost")
    max_input_tokens: Size | None = setting(None, BUDGET, "N", "A hard cap on the whole run's input tokens")
    price: Rates | None = setting(None, BUDGET, "IN,OUT", "USD a million tokens. Cache read and write may follow")

    out: Path | None = setting(None, FOLDER, "DIR", "Where the run is kept. By default, a folder under runs/")

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            raise InputError("\n".join(dict.fromkeys(map(_explain, error.errors())))) from None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.moved_link > self.links:
            raise ValueError(f"--moved-link {self.moved_link} is past the last of the {self.links} links")
        if self.max_length and self.max_length <= self.min_length:
            raise ValueError(f"--max-length must be above --min-length, which is {self.min_length:,}")
        if self.max_length and (self.shard or self.pack or self.is_batched or len(self.tasks) > 1):
            raise ValueError("A search takes one task, and cannot be sharded, packed or batched")
        if sum(map(bool, (self.batch, self.batch_requests, self.batch_results))) > 1:
            raise ValueError("Give only one of --batch, --batch-requests and --batch-results")
        return self

    @property
    def tasks(self) -> list[str]:
        return self.task.split(",")

    @property
    def is_batched(self) -> bool:
        return bool(self.batch or self.batch_requests or self.batch_results)

    @classmethod
    def from_toml(cls, path: str | Path, /, **overrides: Any) -> Self:
        """Paths in the file are relative to the file."""
        path = Path(path)
        try:
            options = {key.replace("-", "_"): value for key, value in tomllib.loads(read_text(path)).items()}
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path} is not valid TOML: {error}.") from None
        if isinstance(options.get("param"), dict) and "param" in overrides:
            overrides["param"] = options["param"] | cls(model="", param=overrides["param"]).param
        return cls(**_anchored(options, path.parent) | overrides)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.model_dump(exclude_unset=True) | changes)

    def stored(self) -> dict[str, Any]:
        """For run.json: every value, so that a later change of default cannot change the run, and full paths."""
        options = self.model_dump(mode="json", exclude={"out", "batch_requests", "batch_results"})
        return _anchored(options, Path.cwd())


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def about(name: str) -> dict[str, Any]:
    """A field's group, metavar and identity."""
    extra = Spec.model_fields[name].json_schema_extra
    assert isinstance(extra, dict)
    return extra


def input_paths(options: dict[str, Any]) -> list[str]:
    """The options that name files to read."""
    names = [name for name in ("needles", "questions", "corpus", "data") if options.get(name)]
    if options.get("haystack", "prose") not in BUILT_IN_HAYSTACKS:
        names.append("haystack")
    if str(options.get("tokenizer")).lower().endswith(".json"):
        names.append("tokenizer")
    return names


def _anchored(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    return options | {name: str(folder / Path(str(options[name])).expanduser()) for name in input_paths(options)}


def _explain(error: Any) -> str:
    """One of pydantic's errors in the user's terms. It leaves out the value, which might be a key."""
    message = error["msg"].removeprefix("Value error, ")
    if not error["loc"]:
        return f"{message}."
    name = str(error["loc"][0])
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, Spec.model_fields, n=1)
        return f"Unknown option {name!r}." + (f" Did you mean {close[0]!r}?" if close else " See `ucurve run --help`.")
    if error["type"] == "missing":
        return f"{flag(name)} is needed: {Spec.model_fields[name].description}."
    return f"{flag(name)}: {message}."

"""Length and depth, checked against a full count of the finished prompt."""

import json
import re
from pathlib import Path
from random import Random

import pytest

import harness
from harness import Spec
from harness.runner.experiment import Experiment
from tests.conftest import SHARED, measure, needs_shared_data

rng = Random(0)
FILLERS = {
    "logs": "".join(f"2026-01-{n % 28 + 1:02} INFO worker[{n}] took {rng.random():.4f}s\n" for n in range(900)),
    "chinese": "鸬鹚掠过湖面。" * 400,
    "chinese with no stops": "".join(rng.choices("鸬鹚掠过湖面山水云天", k=9000)),
    "one line of words": " ".join(rng.choices(["alpha", "beta", "{braces}", "<|endoftext|>", "{key}"], k=9000)),
    "one word of a million characters": "x" * 1_000_000,
    "digits": "".join(rng.choices("0123456789", k=20000)),
    "emoji": "".join(rng.choices("😀🦜🧭🇨🇿 ", k=5000)),
    "code": Path(json.decoder.__file__).read_text(),
    "two words": "Hello there",
}


def check(experiment, length, depth, item):
    (task,) = experiment.tasks.values()
    trial = task.build(task.point(None, length, depth, item))
    count, text, needle = experiment.tokenizer.count, trial.text, trial.truth.evidence
    assert trial.prompt_tokens == count(text)
    assert 0 <= length - count(text) <= max(8, length // 1000)
    assert text.count(needle) == 1
    assert "\ufffd" not in text
    haystack = text[text.index("\n\n") + 2 : text.rindex("\n\nQuestion:")]
    before, after = (count(part.strip()) for part in haystack.split(needle))
    assert abs(before - depth * (before + after)) <= 32
    assert abs(before - trial.actual_depth * (before + after)) <= 4 + task.decoys
    return trial


@pytest.mark.parametrize("filler", ["prose", "noise", *FILLERS])
@pytest.mark.slow
def test_length_and_depth_hold(filler):
    if filler in FILLERS:
        Path(filler).write_text(FILLERS[filler], "utf-8")
    draw = Random(filler)
    for decoys in (0, 4):
        experiment = Experiment(Spec(model="sim", haystack=filler, decoys=decoys, seed=decoys))
        for length in [*range(1001, 1011), *(int(10 ** draw.uniform(2.3, 4.5)) for _ in range(15))]:
            check(experiment, length, draw.choice([0, 1, draw.random(), draw.random()]), draw.randrange(50))


@pytest.mark.slow
def test_a_million_tokens():
    check(Experiment(Spec(model="sim")), 1_000_000, 0.37, 0)


def test_a_tokenizer_that_adds_a_start_token_and_a_leading_space():
    merges = [("▁", "t"), ("h", "e"), ("▁t", "he"), ("▁", "T"), ("i", "n"), (".", "\n"), ("\n", "\n"), ("▁", "a")]
    symbols = ["<s>", "<unk>", "▁", "\n", *map(chr, range(33, 127)), *map("".join, merges)]
    template = [{"SpecialToken": {"id": "<s>", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}]
    second = {"Sequence": {"id": "B", "type_id": 1}}
    start = {"<s>": {"id": "<s>", "ids": [0], "tokens": ["<s>"]}}
    definition = {
        "version": "1.0",
        "added_tokens": [],
        "model": {
            "type": "BPE",
            "vocab": {s: n for n, s in enumerate(symbols)},
            "merges": merges,
            "unk_token": "<unk>",
        },
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": template,
            "pair": [*template, second],
            "special_tokens": start,
        },
    }
    Path("tokenizer.json").write_text(json.dumps(definition))
    experiment = Experiment(Spec(model="sim", tokenizer="tokenizer.json"))
    assert experiment.tokenizer.count("the") == 1
    for length in range(400, 9000, 430):
        check(experiment, length, Random(length).random(), length % 7)


@needs_shared_data
def test_another_tiktoken_encoding(monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(SHARED / "tiktoken"))
    shipped, named = (Experiment(Spec(model="sim", tokenizer=name)) for name in ("o200k_base", "cl100k_base"))
    check(named, 5000, 0.4, 0)
    import tiktoken

    text = "".join(filler[:3000] for filler in FILLERS.values()) + " DON'T I'll a/b\r\n"
    assert shipped.tokenizer.count(text) == len(tiktoken.get_encoding("o200k_base").encode_ordinary(text))


def test_an_item_is_the_same_at_every_depth_and_shares_its_prefix():
    experiment = Experiment(Spec(model="sim", decoys=3))
    family = [check(experiment, 3000, depth / 10, 4) for depth in range(11)]
    assert len({tuple(trial.text.replace(trial.truth.evidence, "").split()) for trial in family}) == 1
    for trial in family:
        assert family[-1].text.startswith(trial.text[: trial.shared_prefix])
        assert trial.text[trial.shared_prefix :].lstrip().startswith(trial.truth.evidence)
    assert re.search(r"\.\s+The berth number of the vessel", family[5].text)


def test_filler_is_counted_once(monkeypatch):
    experiment = Experiment(Spec(model="sim", lengths="100k"))
    task, tokenizer, counted = experiment.tasks["needle"], experiment.tokenizer, []
    count = tokenizer.count
    monkeypatch.setattr(tokenizer, "count", lambda text: counted.append(len(text)) or count(text))
    prompts = [task.build(point).text for item in range(4) for family in task.families(item) for point in family]
    assert sum(counted) < 2 * len(prompts[0])


@pytest.mark.parametrize("task", ["needle", "kv", "chain"])
def test_too_short_a_length_names_the_least_that_works(task):
    with pytest.raises(harness.InputError, match="least length") as refusal:
        measure(task=task, lengths=20, trials=30)
    least = int(re.search(r"works is (\d+)", str(refusal.value))[1])
    assert measure(task=task, lengths=least, trials=30).complete
    with pytest.raises(harness.InputError):
        measure(task=task, lengths=least - 1, trials=30)

"""rag --compress."""

import json
from pathlib import Path

import pytest

import harness
from harness.inputs.tokens import load_tokenizer
from tests.conftest import records

QUESTIONS = 12


@pytest.fixture
def rag(cli):
    """The answer to an odd question lies in a sentence that shares no word with it, and is too long to be spared."""
    rows = []
    for n in range(QUESTIONS):
        aside = f"Ask about lighthouse L{n}x. Keeper{n} knows, {'and has long known, ' * 4}but seldom says."
        fact = aside if n % 2 else f"Keeper{n} runs lighthouse L{n}x."
        others = " ".join(f"Boat {n} leaves lighthouse pier {pier} at dawn." for pier in range(5))
        rows.append({"question": f"Who runs lighthouse L{n}x?", "answer": f"Keeper{n}", "passage": f"{others} {fact}"})
    Path("q.jsonl").write_text("\n".join(map(json.dumps, rows)))
    Path("reader.py").write_text(
        "import re\n"
        "def read(prompt):\n"
        "    name = 'Keeper' + re.findall(r'L(\\d+)x', prompt)[-1]\n"
        "    return name if re.search(name + r'\\b', prompt) else 'Nobody'\n"
        "def last_words(question, passages):\n"
        "    return [passage[-130:] for passage in passages]\n"
        "def broken(question, passages):\n"
        "    return 7\n"
    )
    line = "rag --model python:reader:read --questions q.jsonl --documents 4 --out run --no-report"
    return lambda flags: cli(f"{line} {flags}")


def passages_of(trial_id):
    text = harness.show("run", trial_id).trial.text
    return [line.partition("] ")[2] for line in text.splitlines() if line.startswith("Document [")]


def test_it_reports_the_tokens_saved_the_answers_that_survived_and_the_paired_difference(cli, rag):
    rag("--compress")
    [found] = cli("fit run --json").json["retrieval"]["compression"]
    tokens = {
        name: sum(record["prompt_tokens"] for record in records().values() if record["condition"] == name)
        for name in ("relevance", "compressed")
    }
    assert found["tokens_saved"] == pytest.approx(1 - tokens["compressed"] / tokens["relevance"])
    assert 0.5 < found["tokens_saved"] < 0.75
    assert (found["survived"]["estimate"], found["difference"]["estimate"]) == (0.5, -0.5)
    assert found["by_depth"] == {"first": found["difference"]}
    assert "The answer survived, word for word, in 50%" in cli("fit run").out


@pytest.mark.parametrize("budget", [12, 40])
def test_it_keeps_whole_sentences_in_their_order_within_the_budget(rag, budget):
    assert rag(f"--keep-tokens {budget}").code == 0
    kept, whole = passages_of("rag-compressed-4-0"), " ".join(passages_of("rag-relevance-4-0"))
    sentences = [f"{sentence.removesuffix('.')}." for passage in kept for sentence in passage.split(". ")]
    assert "Keeper0 runs lighthouse L0x." in sentences
    assert sorted(sentences, key=whole.index) == sentences
    count = load_tokenizer("o200k_base").count
    assert budget - 12 < sum(count(f" {sentence}") for sentence in sentences) <= budget


def test_it_can_be_added_to_a_finished_run(rag):
    rag("")
    before = records().keys()
    rag("--compress")
    added = [record for key, record in records().items() if key not in before and not record["prompt_of"]]
    assert [record["condition"] for record in added] == ["compressed"] * QUESTIONS


def test_the_users_compressor_takes_its_place(cli, rag):
    rag("--compressor reader:last_words")
    assert "survived, word for word, in 100%" in cli("fit run").out
    assert passages_of("rag-compressed-4-0") == [text[-130:].strip() for text in passages_of("rag-relevance-4-0")]


def test_a_broken_compressor_is_named_before_anything_is_asked(rag):
    result = rag("--compressor reader:broken")
    assert result.code == 2 and "The compressor failed with TypeError" in result.err
    assert not Path("run").exists()

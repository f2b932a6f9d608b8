import csv
import json
from pathlib import Path

import pytest

import harness
from tests.conftest import records, trials

ROWS = [
    {
        "question": f"Who keeps lighthouse {n}?",
        "answers": [f"Keeper{n}"],
        "passage": f"Lighthouse {n} is run by Keeper{n}.",
    }
    for n in range(80)
]


def write(rows, name="questions.jsonl"):
    Path(name).write_text("\n".join(map(json.dumps, rows)))


def test_edges_first():
    assert harness.edges_first(range(1, 11)) == [1, 3, 5, 7, 9, 10, 8, 6, 4, 2]
    assert harness.edges_first("abc") == ["a", "c", "b"]


def test_distractors_rank_high_and_lack_the_answer(cli):
    write(ROWS)
    write(
        [{"text": "Who keeps lighthouse 0? Nobody says."}, {"text": "Who keeps lighthouse 0? Keeper0 does."}],
        "more.jsonl",
    )
    cli(
        "run --model sim --task qa --questions questions.jsonl --corpus more.jsonl --documents 5,9 --trials 2"
        " --question-order file --out run --no-report"
    )
    prompt = harness.show("run", "qa-5-d50-0").trial.text
    assert "Document [1] Who keeps lighthouse 0? Nobody says." in prompt
    assert "Document [3] Lighthouse 0 is run by Keeper0." in prompt
    assert prompt.count("Keeper0") == 1
    assert (len(trials()), len(records())) == (20, 24)


def test_a_spreadsheet_of_questions_equals_jsonl(cli):
    write(ROWS)
    with Path("Q.CSV").open("w", encoding="utf-16", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(
            [
                ["Question", "Answer", "Gold passage"],
                *([r["question"], r["answers"][0], r["passage"]] for r in ROWS),
                [],
            ]
        )
    for name in ("questions.jsonl", "Q.CSV"):
        cli(f"run --model sim --task qa --questions {name} --trials 3 --no-report --out {name}-run")
    assert [r["prompt_sha256"] for r in trials("Q.CSV-run")] == [
        r["prompt_sha256"] for r in trials("questions.jsonl-run")
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"question": "Q?", "passage": "P"}], "no answers"),
        ([{"question": "Q?", "answer": 1}], "no gold"),
        (ROWS[:3], "--corpus"),
    ],
)
def test_unusable_questions_are_refused(cli, rows, cause):
    write(rows)
    result = cli("run --model sim --task qa --questions questions.jsonl")
    assert (result.code, cause in result.err) == (2, True)


@pytest.mark.slow
def test_rag_finds_that_order_matters(cli):
    write(ROWS)
    result = cli("rag --model sim --questions questions.jsonl --documents 5,20 --out run --json")
    arms = {(arm["documents"], arm["arrangement"]): arm for arm in result.json["retrieval"]["arms"]}
    assert len(arms) == 10
    assert arms[20, "edges-first"]["against_shuffled"]["low"] > 0
    assert any("within noise" in found["text"] for found in result.json["findings"])
    assert Path("run/rag.png").exists()
    assert harness.compare("run", "run").verdict == "pass"


def test_rag_with_the_users_ranking_and_reranker(cli):
    write([row | {"passages": ["Gulls.", "Fog.", "Rocks.", row["passage"]]} for row in ROWS[:6]])
    Path("my_reranker.py").write_text("def score(question, passages): return [len(p) for p in passages]")
    result = cli(
        "rag --model sim --questions questions.jsonl --documents 2,4 --reranker my_reranker:score --keep 1"
        " --out run --json"
    )
    recall = {
        (arm["documents"], arm["arrangement"]): arm["recall"]["estimate"] for arm in result.json["retrieval"]["arms"]
    }
    assert (recall[2, "relevance"], recall[4, "relevance"], recall[4, "reranked"]) == (0, 1, 1)
    assert harness.show("run", "rag-reranked-4-0").trial.text.count("Document [") == 1
    assert harness.show("run", "rag-query-aware-4-0").trial.text.count("Who keeps") == 2
